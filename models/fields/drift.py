"""How far new rows have moved from the training rows."""

from collections.abc import Sequence
from typing import NotRequired, cast

import numpy as np
from typing_extensions import TypedDict

from bpserve.models.arrays import Floats
from bpserve.models.encoding.values import Values
from bpserve.models.fields.kinds import KINDS
from bpserve.models.fields.profile import Profile
from bpserve.models.fields.schema import Schema
from bpserve.models.rounding import round_metric
from bpserve.models.table.cells import Scalar
from bpserve.models.table.columns import Column

_DRIFTED = 0.2  # the usual bar for a population stability index
_PROFILED_ROWS = 50_000


class Drift(TypedDict):
    field: str
    kind: str
    psi: float
    drifted: bool
    missing_rate: float
    training_missing_rate: float
    new_categories: NotRequired[list[Scalar]]
    new_category_rate: NotRequired[float]


def profile(schema: Schema, values: Values) -> list[Profile]:
    """A profile for each used field."""
    sample = values.take(slice(None, None, 1 + len(values) // _PROFILED_ROWS))
    pairs = zip(schema.used_fields, schema.by_field(sample.columns()), strict=True)
    return [field.profile(columns) for field, columns in pairs]


def drift(
    schema: Schema, profiles: list[Profile], values: Values, cells: Sequence[Column]
) -> list[Drift]:
    """Each used field's population stability index, missing rate and new categories."""
    report = []
    parts = zip(schema.used_fields, profiles, schema.by_field(values.columns()), cells, strict=True)
    for field, before, columns, own_cells in parts:
        shift = field.shift(before, columns, own_cells)
        entry = drift_of(field.name, field.kind, before.shares, shift.shares, len(values))
        report.append(cast(Drift, {**entry, **shift.details}))
    return report


def drift_of(name: str, kind: str, trained: list[float], shares: Floats, rows: int) -> Drift:
    old = np.array(trained)
    new, floor = KINDS[kind].allowing_for_time(old, shares), 0.5 / min(rows, 5_000)
    psi = (new - old) @ np.log((new + floor) / (old + floor))
    return {
        "field": name,
        "kind": kind,
        "psi": round_metric(psi),
        "drifted": psi_beyond_chance(float(psi), trained, rows) > _DRIFTED,
        "missing_rate": round_metric(new[0]),
        "training_missing_rate": round_metric(old[0]),
    }


def psi_beyond_chance(psi: float, trained: list[float], rows: int) -> float:
    """With no drift, the index is about the number of bins over the number of rows."""
    return max(round_metric(psi - 3 * np.count_nonzero(trained) / rows), 0.0)
