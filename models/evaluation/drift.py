"""A profile of the training rows, and how far new rows have moved from it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NotRequired

import numpy as np
from typing_extensions import TypedDict

from bpserve.models.arrays import Floats, Ints
from bpserve.models.evaluation.metrics import figure
from bpserve.models.fields.field import FIRST_CATEGORY, MISSING, OTHER, Field, Kind
from bpserve.models.fields.schema import Schema, Values
from bpserve.models.table.cells import Scalar, category_key, plain
from bpserve.models.table.columns import Column, coded

_COMMONEST = 20
_DRIFTED = 0.2


@dataclass(frozen=True)
class Profile:
    """One field's histogram. Its first bin holds the missing values."""

    edges: list[float]
    shares: list[float]

    def fits(self, field: Field) -> bool:
        return len(self.shares) == _bin_count(field, self.edges) and min(self.shares) >= 0


class Drift(TypedDict):
    field: str
    kind: Kind
    psi: float
    drifted: bool
    missing_rate: float
    training_missing_rate: float
    new_categories: NotRequired[list[Scalar]]
    new_category_rate: NotRequired[float]


def profile(schema: Schema, values: Values) -> list[Profile]:
    """A profile for each used field."""
    profiles = []
    for field, column in _summaries(
        schema, values.take(slice(None, None, 1 + len(values) // 50_000))
    ):
        known = np.sort(column[~np.isnan(column)])
        edges = []
        if field.kind != "categorical" and len(known):
            edges = np.unique(known[np.arange(1, 10) * len(known) // 10]).tolist()
        profiles.append(Profile(edges, _shares(field, column, edges).tolist()))
    return profiles


def drift(
    schema: Schema, profiles: list[Profile], values: Values, columns: Sequence[Column]
) -> list[Drift]:
    """Each used field's population stability index, missing rate and new categories."""
    report = []
    parts = zip(_summaries(schema, values), profiles, columns, strict=True)
    for (field, column), before, cells in parts:
        old, new = np.array(before.shares), _shares(field, column, before.edges)
        floor = 0.5 / min(len(values), 5_000)
        psi = (new - old) @ np.log((new + floor) / (old + floor))
        by_chance = 3 * np.count_nonzero(old) / len(values)
        entry: Drift = {
            "field": field.name,
            "kind": field.kind,
            "psi": figure(psi),
            "drifted": bool(psi > _DRIFTED + by_chance),
            "missing_rate": figure(new[0]),
            "training_missing_rate": figure(old[0]),
        }
        if field.kind == "categorical":
            entry["new_categories"] = _new_categories(field, cells)
            entry["new_category_rate"] = figure(np.mean(column == OTHER))
        report.append(entry)
    return report


def _summaries(schema: Schema, values: Values) -> Iterator[tuple[Field, Floats | Ints]]:
    """One number a row for each used field; for a vector, its mean."""
    means = [block.mean(axis=1, dtype=np.float64) for block in values.vectors]
    return zip(schema.used_fields, [*values.numbers.T, *values.codes.T, *means], strict=True)


def _bin_count(field: Field, edges: list[float]) -> int:
    return FIRST_CATEGORY + _COMMONEST + 1 if field.kind == "categorical" else 2 * len(edges) + 2


def _shares(field: Field, column: Floats | Ints, edges: list[float]) -> Floats:
    count = _bin_count(field, edges)
    if field.kind == "categorical":
        bins = np.minimum(column, count - 1).astype(np.intp)
    else:
        # A value on an edge gets a bin of its own, so that a field of few values is told apart.
        place = np.searchsorted(edges, column) + np.searchsorted(edges, column, "right")
        bins = np.where(np.isnan(column), MISSING, 1 + place)
    return np.bincount(bins, minlength=count) / len(column)


def _new_categories(field: Field, column: Column) -> list[Scalar]:
    distinct = coded(column)
    new: dict[str | None, Scalar] = {}
    for code in np.argsort(-distinct.counts(), kind="stable").tolist():
        key = category_key(distinct.values[code], field.fold_case)
        if key not in field.code_of_key:
            new.setdefault(key, plain(distinct.values[code]))
            if len(new) == _COMMONEST:
                break
    return list(new.values())
