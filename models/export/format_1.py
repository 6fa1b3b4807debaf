"""Turning the document in a format 1 bundle into today's. Nothing else knows that format."""

from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from bpserve.models.encoding.encoder import Encoder
from bpserve.models.fields.ranges import Ranges
from bpserve.models.fields.schema import Schema
from bpserve.models.model import Model

Document = dict[str, Any]

_LAST_YEAR = 2076  # format 1 put two-digit years within fifty years of today, and came out in 2027
_GUESSED_SPANS = 10  # its encodings show only the bulk of the values
_SHOWN_OPTIONS = ("target", "recipe", "decision", "class_weight")
_KEPT_KEYS = {
    "numeric": (),
    "date": ("date_order",),
    "categorical": ("categories", "spellings", "fold_case"),
    "vector": ("length",),
    "ignored": ("reason",),
}


def upgrade(old: Document) -> Document:
    encoder, report = old["encoder"], old["report"]
    fields = list(map(_field, old["schema"]["fields"]))
    for field, described in zip(fields, report["fields"], strict=True):
        if field["kind"] == "date":
            described["two_digit_years"] = [_LAST_YEAR - 99, _LAST_YEAR]
            described |= {"date_order": field["date_order"]} if field["date_order"] else {}
    return old | {
        "schema": old["schema"] | {"fields": fields},
        "encoder": {
            "numbers": list(map(_number_encoding, encoder["numbers"])),
            "categories": [
                {"one_hot": one["slots"], "target": one["rates"]} for one in encoder["categories"]
            ],
            "vectors": encoder["vectors"],
        },
        "cutoff": {"positive": old["positive"], "threshold": old["threshold"]},
    }


def _field(old: Document) -> Document:
    field = {key: old[key] for key in ("name", "kind", *_KEPT_KEYS[old["kind"]])}
    century = {"last_year": _LAST_YEAR} if old["kind"] == "date" else {}
    return field | century | {"has_missing": old["has_gaps"]}


def _number_encoding(old: Document) -> Document:
    return {
        **{key: old[key] for key in ("centre", "scale", "periods")},
        "flags_missing": old["flags_gaps"],
        "pieces": list(pairwise(old["knots"])),
    }


def completed(model: Model) -> Model:
    """With the options and ranges that 0.1.0 did not record, as far as the rest shows them.

    0.2.0 exported such models in format 2, so this goes by what is missing and not by the format.
    """
    report: Any = model.report
    if "options" not in report:
        shown = {key: report[key] for key in _SHOWN_OPTIONS if key in report}
        asked = {
            "defaults": model.schema.defaults,
            "prune": "pruning" in report,
            "rules": "rules" in report,
        }
        report = report | {"options": shown | {key: one for key, one in asked.items() if one}}
    ranges = _guessed_ranges(model.schema, model.encoder) if model.ranges is None else model.ranges
    return replace(model, report=report, ranges=ranges)


def _guessed_ranges(schema: Schema, encoder: Encoder) -> Ranges:
    ranges = {}
    for feature, encoding in zip(schema.features, encoder.numbers, strict=False):
        if feature.field.kind == "numeric":
            reach = _GUESSED_SPANS * encoding.scale * float(np.abs(encoding.pieces).max(initial=2))
            ranges[feature.field.name] = encoding.centre - reach / 3, encoding.centre + reach / 3
    return ranges
