"""Choosing the rows that each member holds out."""

import math

import numpy as np

from bpserve.models.arrays import Ints
from bpserve.models.errors import Findings, InputError, quote
from bpserve.models.fields.field import Field, Kind
from bpserve.models.fields.numeric import interpret, read_numbers
from bpserve.models.fields.schema import Values
from bpserve.models.table.cells import category_key
from bpserve.models.training.dataset import Dataset

_FEWEST_DISTINCT_ROWS = 20


def hold_out(data: Dataset, members: int, share: float, rng: np.random.Generator) -> list[Ints]:
    """Each member's held-out rows, in random order; none where the table is too small."""
    nothing: list[Ints] = [np.zeros(0, np.intp)] * members
    split = data.options.split
    if not share:
        return nothing
    groups = _copies(data.values)
    if split is not None and split.time is not None:
        return [rng.permutation(_latest_rows(data, split.time, groups, share))] * members
    if split is not None and split.group is not None:
        groups = _joined(groups, _named_groups(data, split.group))
        if len(np.unique(groups)) < 4:
            raise InputError("invalid_option", "split.group needs at least four separate groups.")
    elif groups.max() + 1 < _FEWEST_DISTINCT_ROWS:
        return nothing
    fold_count = max(2, round(1 / share))
    folds = _deal(np.unique(groups, return_inverse=True)[1], data.labels, fold_count, rng)
    used = np.unique(folds[folds >= 0])
    if len(used) < 2:
        return nothing
    return [rng.permutation(np.flatnonzero(folds == used[at % len(used)])) for at in range(members)]


def _copies(values: Values) -> Ints:
    """A number for each row, shared by rows whose used fields are all the same."""
    rows = len(values)
    multipliers = np.random.default_rng(0)
    digest = np.zeros(rows, np.uint64)
    combinations = math.inf if values.vectors else 1.0
    for column in [*values.numbers.T, *values.codes.T]:
        bits = np.nan_to_num(column + 0.0, nan=math.pi).view(np.uint64)
        digest += (bits ^ (bits >> 32)) * (multipliers.integers(2**64, dtype=np.uint64) | 1)
        digest ^= digest >> 29
        if combinations <= rows:
            measured = np.nansum(column % 1) > 0
            combinations *= math.inf if measured else len(np.unique(column))
    for block in values.vectors:
        factors = multipliers.integers(2**64, size=block.shape[1], dtype=np.uint64) | 1
        digest += np.einsum("ij,j->i", block.view(np.uint32), factors)
    # Where the fields allow few combinations, equal rows are separate cases, and new rows will
    # repeat them too. Holding out whole combinations would hide them from a member for no reason.
    if combinations <= rows / 4:
        return np.arange(rows)
    return np.unique(digest, return_inverse=True)[1]


def _named_groups(data: Dataset, name: str) -> Ints:
    numbers: dict[str, int] = {}

    def group(cell: object) -> int:
        key = category_key(cell, data.options.letter_case != "keep")
        return -1 if key is None else numbers.setdefault(key, len(numbers))

    findings = Findings()
    groups = np.asarray(interpret(name, data.table.columns[name], group, -1, findings))
    findings.raise_errors()
    return np.where(groups < 0, len(numbers) + np.arange(len(groups)), groups)


def _joined(first: Ints, second: Ints) -> Ints:
    """Groups that keep together whatever either grouping does."""
    joined = np.arange(len(first))
    while True:
        before = joined
        for groups in (first, second):
            lowest = np.full(groups.max() + 1, len(first))
            np.minimum.at(lowest, groups, joined)
            joined = lowest[groups]
        joined = joined[joined]
        if np.array_equal(joined, before):
            return joined


def _latest_rows(data: Dataset, name: str, copies: Ints, share: float) -> Ints:
    field = next(field for field in data.schema.fields if field.name == name)
    # An ignored field may hold either.
    kinds: list[Kind] = ["date"] if field.kind == "date" else ["numeric", "date"]
    for kind in kinds:
        findings = Findings()
        reader = Field(name, kind, date_order=field.date_order or data.options.date_order)
        times = read_numbers([reader], [data.table.columns[name]], data.table.rows, findings)[:, 0]
        if not findings.errors:
            break
    findings.raise_errors()
    known = np.unique(times[~np.isnan(times)])
    if len(known) < 2:
        raise InputError("invalid_option", f"split.time needs differing times in {quote(name)}.")
    latest = times >= max(np.nanquantile(times, 1 - share, method="higher"), known[1])
    return np.flatnonzero(np.isin(copies, copies[latest]) & ~np.isin(copies, copies[~latest]))


def _deal(groups: Ints, labels: Ints, fold_count: int, rng: np.random.Generator) -> Ints:
    """Deal each class's groups round the folds. A class's only group always trains (fold -1)."""
    group_labels = np.zeros(groups.max() + 1, labels.dtype)
    group_labels[groups] = labels
    shuffled = rng.permutation(len(group_labels))
    order = shuffled[np.argsort(group_labels[shuffled], kind="stable")]
    folds = np.empty(len(order), np.intp)
    folds[order] = np.arange(len(order)) % fold_count
    folds[np.bincount(group_labels)[group_labels] == 1] = -1
    return folds[groups]
