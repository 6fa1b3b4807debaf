"""Turning the document in a format 1 bundle into today's. Nothing else knows that format."""

from itertools import pairwise
from typing import Any

Document = dict[str, Any]

_LAST_YEAR = 2076  # format 1 put two-digit years within fifty years of today, and came out in 2027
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
