"""Checking that the parts of a model from outside fit each other and the limits."""

import dataclasses
import math
from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from bpserve.models.encoding.encoder import NO_SLOT
from bpserve.models.errors import Findings
from bpserve.models.fields.field import FIRST_CATEGORY
from bpserve.models.limits import Limits
from bpserve.models.model import Model
from bpserve.models.report import describe_field
from bpserve.models.table.columns import Table

_LARGEST_INPUT = 100.0
_FLOAT32_ROOM = 1e36


def check_model(model: Model, limits: Limits) -> None:
    """Raises ValueError or InputError."""
    limits.check("classes", len(model.classes), "classes")
    limits.check("fields", len(model.schema.fields), "fields")
    limits.check("weights", model.network.size, "weights")
    for field in model.schema.vector_fields:
        limits.check("vector_length", field.length, "numbers in a vector")
    _require(all(map(math.isfinite, _floats(model))), "it holds a number that is not finite")
    _check_encoder(model)
    _check_network(model)
    _check_description(model)
    record = {field.name: model.schema.defaults.get(field.name) for field in model.schema.fields}
    findings = Findings()
    values = model.schema.read(Table.from_records([record], limits), findings, limits)
    _require(not findings.errors, "its defaults do not fit its fields")
    with np.errstate(all="raise", under="ignore"):
        model.probabilities(values)
    if model.rules is not None:
        model.rules.check(model.schema, len(model.classes))


def _require(condition: object, fault: str) -> None:
    if not condition:
        raise ValueError(fault)


def _floats(part: object) -> Iterator[float]:
    if isinstance(part, float):
        yield part
    elif isinstance(part, list | dict):
        for item in part.values() if isinstance(part, dict) else part:
            yield from _floats(item)
    elif dataclasses.is_dataclass(part):
        yield from _floats([getattr(part, field.name) for field in dataclasses.fields(part)])


def _check_encoder(model: Model) -> None:
    schema, encoder, misfit = model.schema, model.encoder, "its encoder does not fit its fields"
    codings = len(encoder.numbers), len(encoder.categories), len(encoder.vectors)
    fields = len(schema.number_fields), len(schema.category_fields), len(schema.vector_fields)
    _require(codings == fields, misfit)
    for number in encoder.numbers:
        _require(1e-150 <= number.scale <= 1e151 and abs(number.centre) <= 1e151, misfit)
        _require(all(high - low > 1e-9 for low, high in pairwise(number.knots)), misfit)
        _require(all(abs(knot) <= 1e7 for knot in number.knots), misfit)
        _require(all(period >= 1 for period in number.periods), misfit)
    for field, category in zip(schema.category_fields, encoder.categories, strict=True):
        codes, slots, rates = FIRST_CATEGORY + len(field.categories), category.slots, category.rates
        _require(slots.dtype == np.int32 and slots.shape == (codes,), misfit)
        _require(slots.min() >= NO_SLOT and slots.max() < codes, misfit)
        _require(rates.ndim == 2 and len(rates) == codes, misfit)
        _require(np.abs(rates).max(initial=0) <= _LARGEST_INPUT, misfit)
        _require(all(FIRST_CATEGORY <= code < codes for code in field.spellings.values()), misfit)
    for field, vector in zip(schema.vector_fields, encoder.vectors, strict=True):
        _require(vector.centre.shape == vector.scale.shape == (field.length,), misfit)
        _require(field.length and vector.scale.min() > 0, misfit)


def _check_network(model: Model) -> None:
    network, misfit = model.network, "its network's shapes do not fit"
    _require(0 < len(network.weights) == len(network.biases) <= 17, misfit)
    width, reach = model.encoder.width, _LARGEST_INPUT
    _require(len(model.baseline) == width and max(map(abs, model.baseline)) <= reach, misfit)
    for weights, biases in zip(network.weights, network.biases, strict=True):
        _require(weights.ndim == 3 and weights.size and weights.dtype.kind == "f", misfit)
        _require(weights.shape[:2] == (network.members, width), misfit)
        width = weights.shape[2]
        _require(biases.shape == (network.members, 1, width), misfit)
        gain = float(np.abs(weights).sum(axis=1, dtype=np.float64).max())
        reach = reach * gain + float(np.abs(biases).max())
        _require(reach < _FLOAT32_ROOM, "its weights are large enough to overflow")
    classes = len(model.classes)
    _require(width == (1 if network.output == "logistic" and classes == 2 else classes), misfit)


def _check_description(model: Model) -> None:
    schema, report, classes = model.schema, model.report, model.classes
    _require(len(set(model.class_names)) == len(classes) > 1, "its classes are not distinct")
    _require(len({field.name for field in schema.fields}) == len(schema.fields), "a field repeats")
    _require(model.positive in (0, 1), "its positive class is not a class")
    _require(model.threshold is None or len(classes) == 2, "its threshold needs two classes")
    _require(len(model.profiles) == len(schema.used_fields), "its profiles do not fit its fields")
    for field, profile in zip(schema.used_fields, model.profiles, strict=True):
        _require(profile.fits(field), "its profiles do not fit its fields")
    metrics = report["metrics"]
    _require(
        (report["classes"], report["target"]) == (classes, model.target)
        and report["fields"] == [describe_field(field, schema) for field in schema.fields]
        and ("rules" in report) == (model.rules is not None)
        and [entry["label"] for entry in metrics["per_class"]] == classes
        and np.shape(metrics["confusion"]) == (len(classes), len(classes))
        and min(metrics["rows"], report["rows"]) > 0
        and 0 <= metrics["accuracy"] <= 1
        and 0 <= metrics["macro_f1"] <= 1
        and 0 <= metrics.get("roc_auc", 0) <= 1
        and ("roc_auc" not in metrics or all(e["support"] > 0 for e in metrics["per_class"])),
        "its report does not describe its model",
    )
