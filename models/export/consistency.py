"""Checking that the parts of a model from outside fit each other and the limits."""

import dataclasses
import math
from collections.abc import Iterator

import msgspec
import numpy as np

from bpserve.models.encoding.categories import LARGEST_INPUT
from bpserve.models.encoding.values import FORMS
from bpserve.models.errors import Diagnostics, require
from bpserve.models.fields.drift import drift
from bpserve.models.limits import Limits
from bpserve.models.model import Model
from bpserve.models.options import Remember
from bpserve.models.table.columns import Table

_FLOAT32_ROOM = 1e36


def check_model(model: Model, limits: Limits) -> None:
    """Raises ValueError or InputError."""
    limits.check("classes", len(model.classes), "classes")
    limits.check("fields", len(model.schema.fields), "fields")
    sparse = model.network.sparse_weights
    limits.check("weights", model.network.size + (0 if sparse is None else sparse.size), "weights")
    for field in model.schema.fields:
        limits.check("vector_length", field.width, "numbers in a vector")
        field.check()
    for cross in model.schema.crosses:
        require(cross.keys.dtype == np.uint32 and cross.keys.ndim == 1, "a cross has no keys")
    require(all(map(math.isfinite, _floats(model))), "it holds a number that is not finite")
    _check_encoder(model)
    _check_network(model)
    _check_description(model)
    record = {
        field.name: None if field.kind == "text" else model.schema.defaults.get(field.name)
        for field in model.schema.fields
    }
    diagnostics = Diagnostics()
    table = Table.from_records([record], limits)
    values = model.schema.read(table, diagnostics, limits)
    require(not diagnostics.errors, "its defaults do not fit its fields")
    with np.errstate(all="raise", under="ignore"):
        model.probabilities(values)
        model.range_check.unusual(values, diagnostics)
        model.has_seen(values)
        drift(model.schema, model.profiles, values, model.schema.bind(table, diagnostics, limits))
    if model.rules is not None:
        model.rules.check(model.schema, model.network, len(model.classes), values)


def _floats(part: object) -> Iterator[float]:
    if isinstance(part, float):
        yield part
    elif isinstance(part, list | tuple | dict):
        for item in part.values() if isinstance(part, dict) else part:
            yield from _floats(item)
    elif dataclasses.is_dataclass(part):
        yield from _floats([getattr(part, field.name) for field in dataclasses.fields(part)])


def _check_encoder(model: Model) -> None:
    features, encoder = model.schema.features, model.encoder
    forms = [feature.form for feature in features]
    counts = [
        len(encoder.numbers),
        len(encoder.categories),
        len(encoder.vectors),
        len(encoder.tags),
        len(encoder.texts),
    ]
    require(counts == list(map(forms.count, FORMS)), "its encoder does not fit its fields")
    for feature, encoding in zip(features, encoder.encodings, strict=True):
        encoding.check(feature.size)


def _check_network(model: Model) -> None:
    network, misfit = model.network, "its network's shapes do not fit"
    require(0 < len(network.weights) == len(network.biases) <= 17, misfit)
    sparse, sparse_width = network.sparse_weights, model.encoder.sparse_width
    require((sparse is None) == (not sparse_width), misfit)
    if sparse is not None:
        first, last = (network.weights[at].shape[-1] for at in (0, -1))
        require(
            sparse.shape[:2] == (sparse_width, network.members) and sparse.dtype == np.float16,
            misfit,
        )
        require(
            sparse.shape[2:] in ((first,), (first + last * (len(network.weights) > 1),)), misfit
        )
    width, reach = model.encoder.width, LARGEST_INPUT
    require(len(model.baseline) == width and max(map(abs, model.baseline)) <= reach, misfit)
    for weights, biases in zip(network.weights, network.biases, strict=True):
        require(weights.ndim == 3 and weights.size and weights.dtype.kind == "f", misfit)
        require(weights.shape[:2] == (network.members, width), misfit)
        width = weights.shape[2]
        require(biases.shape == (network.members, 1, width), misfit)
        gain = float(np.abs(weights).sum(axis=1, dtype=np.float64).max())
        reach = reach * gain + float(np.abs(biases).max())
        require(reach < _FLOAT32_ROOM, "its weights are large enough to overflow")
    classes = len(model.classes)
    require(width == (1 if network.output == "logistic" and classes == 2 else classes), misfit)


def _check_description(model: Model) -> None:
    schema, report, classes = model.schema, model.report, model.classes
    require(len(set(model.class_names)) == len(classes) > 1, "its classes are not distinct")
    require(len({field.name for field in schema.fields}) == len(schema.fields), "a field repeats")
    require(model.cutoff.positive in (0, 1), "its positive class is not a class")
    require(model.cutoff.threshold is None or len(classes) == 2, "its threshold needs two classes")
    require(all(min(one.shares) >= 0 for one in model.profiles), "a profile has a negative share")
    remember = msgspec.convert(report.get("options", {}).get("remember", False), bool | Remember)
    require(isinstance(remember, bool) or remember == model.remember, "it remembers wrongly")
    require(isinstance(remember, bool) or 0 < remember.days <= 36_500, "it remembers too long")
    metrics = report["metrics"]
    require(
        (report["classes"], report["target"]) == (classes, model.target)
        and report["fields"] == schema.describe()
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
