"""Choosing the rows that each member holds out, so that they stand for rows still to come."""

from dataclasses import dataclass, replace

import numpy as np

from bpserve.models.arrays import Bools, Floats, Ints
from bpserve.models.errors import Diagnostics, invalid_option, quote
from bpserve.models.fields.column_stats import ColumnStats
from bpserve.models.fields.date import DateField
from bpserve.models.fields.numeric import NumericField
from bpserve.models.limits import Limits
from bpserve.models.table.order import rises_and_falls
from bpserve.models.training.dataset import Dataset
from bpserve.models.training.examples import Fold
from bpserve.models.training.groups import copies, find_entity, groups_by, joined, numbered
from bpserve.models.training.runs import Runs, find_runs

NOT_HELD_OUT = "No rows were held out."

_FEWEST_DISTINCT_ROWS = 20  # under this, the rows are all needed to learn from
_FEWEST_FAIR_ROWS = 50  # with fewer, a figure from rows that were chosen is better than none
_FILE = "the file"
_FEWEST_DATES = 24  # fewer are periods that new rows share, more than a line of time
_LATEST_SHARE = 0.2
_TIME_BLOCKS = 50
_ENOUGH_BLOCKS = 60  # held out, for a figure that does not hang on a few stretches


@dataclass(frozen=True)
class Splitter:
    description: str
    groups: Ints
    """Rows that share a number are not separate cases, and stay on one side."""
    duplicates: Ints
    strata: Ints
    """Each gets its share of every fold."""
    runs: Runs | None = None
    times: Floats | None = None
    """For holding out the latest rows."""
    entity: tuple[str, Ints] | None = None
    """A field that lies on both sides, although new rows may bring new values of it."""
    is_judged: Bools | None = None
    """The rows that may be scored when they are held out. None is all."""

    def usual_share(self, share: float, members: int) -> float:
        """What each member holds out, where `share` would do for independent rows."""
        if self.times is not None:
            return _LATEST_SHARE
        if self.runs is None or self.runs.is_sorted_by_class:
            return share
        return max(share, min(_ENOUGH_BLOCKS / (self.groups.max() + 1) / members, 0.25))

    def folds(self, members: int, share: float, rng: np.random.Generator) -> list[Fold]:
        """At most one for each member. Nothing is held out of a table that is too small."""
        rows = len(self.strata)
        held_out = self._held_out(members, share, rng) if share else []
        is_judged = np.ones(rows, bool) if self.is_judged is None else self.is_judged
        is_judged = is_judged if self.runs is None else is_judged & self.runs.is_inner
        folds = [
            Fold(np.flatnonzero(~is_out), rng.permutation(np.flatnonzero(is_out & is_judged)))
            for is_out in held_out
        ]
        folds = [fold for fold in folds if len(fold.training) and len(fold.held_out)]
        return folds or [Fold.whole(rows)]

    def _held_out(self, members: int, share: float, rng: np.random.Generator) -> list[Bools]:
        if self.times is not None:
            return [_latest(self.times, self.duplicates, share)]
        count = max(2, round(1 / share))
        if self.runs is None:
            folds = _dealt(self.groups, self.strata, count, rng)
        else:
            folds = self.groups % count
        used = np.unique(folds[folds >= 0])
        if len(used) < 2:
            return []
        # Spread out, so that the members' blocks come from all over the file.
        chosen = np.unique(used[np.arange(members) * len(used) // members])
        return [folds == fold for fold in chosen]

    def for_new_entities(self) -> "Splitter":
        assert self.entity is not None
        groups = joined(self.duplicates, self.entity[1])
        return replace(self, groups=groups, runs=None, entity=None)


def choose_splitter(data: Dataset, limits: Limits) -> Splitter:
    splitter, are_fair = _by_order_and_groups(data, limits), data.are_fair
    return (
        replace(splitter, is_judged=are_fair) if are_fair.sum() >= _FEWEST_FAIR_ROWS else splitter
    )


def _by_order_and_groups(data: Dataset, limits: Limits) -> Splitter:
    labels, split = data.target.labels, data.options.split
    duplicates = copies(data.schema, data.values, labels)
    if split is not None and split.time is not None:
        times = _times(data, split.time, limits)
        blocks = _kept_together(
            np.argsort(np.argsort(times)) * _TIME_BLOCKS // len(times), duplicates
        )
        description = f"The latest rows by {quote(split.time)}."
        return Splitter(description, blocks, duplicates, labels, times=times)
    if split is not None and split.group is not None:
        groups = joined(duplicates, groups_by(data, split.group, diagnostics := Diagnostics()))
        diagnostics.raise_errors()
        if groups.max() < 3:
            raise invalid_option("split.group", "needs at least four separate groups.")
        return Splitter(f"Whole groups by {quote(split.group)}.", groups, duplicates, labels)
    if duplicates.max() + 1 < _FEWEST_DISTINCT_ROWS:
        return Splitter(NOT_HELD_OUT, np.zeros(len(labels), np.intp), duplicates, labels)
    entity = find_entity(data, duplicates)
    return _contiguous(data, duplicates, entity) or Splitter(
        "Random rows, stratified by class; copies of a row stay on one side.",
        duplicates,
        duplicates,
        labels,
        entity=entity,
    )


def _contiguous(
    data: Dataset, duplicates: Ints, entity: tuple[str, Ints] | None
) -> Splitter | None:
    """Copies are left out of the search for runs: they already stay together."""
    originals = np.sort(np.unique(duplicates, return_index=True)[1])
    target, values = data.target.take(originals), data.values
    values = values if len(originals) == len(values) else values.take(originals)
    place = np.empty(len(originals), np.intp)
    place[duplicates[originals]] = np.arange(len(originals))
    orders: dict[str, Ints] = {_FILE: np.arange(len(originals))}
    if entity is not None and _is_sorted_by(entity[1]) and not _has_clock(data):
        orders.clear()  # that explains the runs, and the entity gets a figure of its own
    for field in data.schema.used_fields:
        if isinstance(field, DateField):
            moments = _moments(data, field)[originals]
            if len(np.unique(moments)) >= _FEWEST_DATES:
                orders[quote(field.name)] = np.argsort(moments, kind="stable")
    for name, order in orders.items():
        runs = find_runs(order, target, values)
        # A class that is simply all that lies before some date is no run.
        if runs is None or (runs.is_sorted_by_class and name != _FILE):
            continue
        rows = place[duplicates]
        runs = replace(runs, blocks=runs.blocks[rows], is_inner=runs.is_inner[rows])
        if runs.is_sorted_by_class:
            description = "Contiguous runs of each class, because the file is sorted by class."
            return Splitter(
                description, runs.blocks, duplicates, data.target.labels, runs, entity=entity
            )
        cause = f"neighbours in the order of {name} share a class far beyond chance"
        return Splitter(
            f"Contiguous runs of rows, because {cause}.",
            runs.blocks,
            duplicates,
            data.target.labels,
            runs,
        )
    return None


def _moments(data: Dataset, field: DateField) -> Floats:
    """With the time of day, where another field holds it."""
    names = filter(None, (field.name, field.clock))
    places = [data.schema.places_by_rule_name[name]["number"] for name in names]
    numbers = data.values.numbers[:, places]
    moments: Floats = numbers[:, 0] + np.nansum(numbers[:, 1:], axis=1)
    return moments


def _is_sorted_by(groups: Ints) -> bool:
    return bool(np.count_nonzero(np.diff(groups)) < 1.1 * (groups.max() + 1))


def _has_clock(data: Dataset) -> bool:
    """Whether some input keeps rising with the row, as time does."""
    moves = map(rises_and_falls, data.values.numbers.T)
    return any(not falls and rises > len(data) / 2 for rises, falls in moves)


def _kept_together(blocks: Ints, duplicates: Ints) -> Ints:
    """Each copy joins the block of the first."""
    return numbered(blocks[np.unique(duplicates, return_index=True)[1]][duplicates])


def _times(data: Dataset, name: str, limits: Limits) -> Floats:
    field = data.schema.field_named(name)
    times = (
        _moments(data, field) if isinstance(field, DateField) else _read_anew(data, name, limits)
    )
    if len(np.unique(times[~np.isnan(times)])) < 2:
        raise invalid_option("split.time", f"needs differing times in {quote(name)}.")
    return times


def _read_anew(data: Dataset, name: str, limits: Limits) -> Floats:
    """A field of another kind, or an ignored one, may hold numbers or dates."""
    for kind in (NumericField, DateField):
        diagnostics, numbers = Diagnostics(), dict[str, Floats]()
        shared = data.table.conventions, True, data.options.date_order, limits, diagnostics, numbers
        kind.fit(ColumnStats(name, data.table.columns[name], True, *shared))
        if not diagnostics.errors and not diagnostics.warnings:
            break
    diagnostics.raise_errors()
    return numbers[name]


def _latest(times: Floats, duplicates: Ints, share: float) -> Bools:
    second = np.unique(times)[1]
    latest = times >= max(np.nanquantile(times, 1 - share, method="higher"), second)
    return np.isin(duplicates, duplicates[latest]) & ~np.isin(duplicates, duplicates[~latest])


def _dealt(groups: Ints, labels: Ints, fold_count: int, rng: np.random.Generator) -> Ints:
    """Deal each class's groups round the folds. A class's only group always trains (fold -1)."""
    group_labels = np.zeros(groups.max() + 1, labels.dtype)
    group_labels[groups] = labels
    shuffled = rng.permutation(len(group_labels))
    order = shuffled[np.argsort(group_labels[shuffled], kind="stable")]
    folds = np.empty(len(order), np.intp)
    folds[order] = np.arange(len(order)) % fold_count
    folds[np.bincount(group_labels)[group_labels] == 1] = -1
    return folds[groups]
