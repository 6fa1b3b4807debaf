"""Choosing the crosses that a table needs: pairs of large categories, and rows that recur."""

import math
from dataclasses import replace
from itertools import chain, combinations

import numpy as np

from bpserve.models.arrays import Floats, Ints
from bpserve.models.encoding.target import leave_one_out_means
from bpserve.models.fields.crosses import Cross, Source
from bpserve.models.training.dataset import Dataset
from bpserve.models.training.groups import distinct_rows, numbered
from bpserve.models.training.linear_probe import BAR

_FEWEST_ROWS = 300
_MOST_ROWS = 50_000
_LARGE = 30  # categories; the network crosses smaller fields by itself
_MOST_FIELDS, _PAIRS_A_FIELD = 10, 2
_LEAST_GAIN = 0.005  # of the error that the two fields leave
_RECURRING = (0.25, 0.9)  # of the rows; more were copied by a join, and new ones will not recur
_CLEAR_LEAD = 0.08  # of a row's copies over its neighbours, in telling its class
_COMPARED_ROWS, _NEIGHBOURS = 1_500, 9


def with_crosses(data: Dataset, duplicates: Ints) -> Dataset:
    options = data.options
    if options.portable or options.is_pruned or options.recipe in ("classic", "fast"):
        return data
    if len(data) < _FEWEST_ROWS:
        return data
    pairs = zip(data.schema.features, data.values.columns(), strict=True)
    columns: dict[Source, Ints] = {}
    for feature, column in pairs:
        if feature.form in ("number", "code") and not feature.terms:
            columns.setdefault((feature.field.name, feature.form), column)
    crosses = [
        Cross.fit(list(pair), [columns[one] for one in pair])
        for pair in _telling_pairs(data, columns, duplicates)
    ]
    if not data.values.arrays and _rows_recur(data, duplicates):
        crosses.append(Cross.fit(list(columns), list(columns.values()), is_whole_row=True))
    if not crosses:
        return data
    schema, earlier = replace(data.schema, crosses=crosses), iter(data.values.columns())
    parts = [
        next(earlier)
        if one.cross is None
        else one.cross.codes([columns[source] for source in one.cross.sources])
        for one in schema.features
    ]
    return replace(data, schema=schema, values=schema.values_of(parts, len(data)))


def _rows_recur(data: Dataset, duplicates: Ints) -> bool:
    """Whether a row's copies know its class clearly better than the rows most like it do."""
    labels, counts = data.target.labels, np.bincount(duplicates)
    if not _RECURRING[0] <= np.mean(counts[duplicates] > 1) <= _RECURRING[1]:
        return False
    order = np.argsort(duplicates, kind="stable")
    agreement = np.mean(np.diff(labels[order])[np.diff(duplicates[order]) == 0] == 0)
    rows = distinct_rows(duplicates, _COMPARED_ROWS)
    distances = np.diag(np.full(len(rows), np.inf))
    for column in np.nan_to_num(data.values.numbers[rows]).T:
        ranks = np.sort(column).searchsorted(column) / len(rows)
        distances += np.abs(ranks[:, None] - ranks)
    for codes in data.values.codes[rows].T:
        distances += (codes[:, None] != codes) / 2
    nearest = labels[rows][np.argsort(distances, axis=1)[:, :_NEIGHBOURS]]
    guesses = np.array([np.bincount(votes).argmax() for votes in nearest])
    by_neighbours = np.average(guesses == labels[rows], weights=counts[duplicates[rows]])
    return bool(agreement > by_neighbours + _CLEAR_LEAD)


def _telling_pairs(
    data: Dataset, columns: dict[Source, Ints], duplicates: Ints
) -> list[tuple[Source, ...]]:
    """Those whose other rows tell a row's class clearly better than each field's own do."""
    large = [
        source for source, codes in columns.items() if source[1] == "code" and codes.max() > _LARGE
    ]
    if not large:
        return []
    # Beside codes, other whole numbers may be codes that say little until they are paired.
    coded = {name for name, form in columns if form == "code"}
    large += [
        (name, form)
        for (name, form), column in columns.items()
        if name not in coded
        and not (column % 1).any()
        and _LARGE < len(np.unique(column)) < len(column) / 2
    ]
    rows = distinct_rows(duplicates, _MOST_ROWS)
    targets = data.target.take(rows).indicators()
    codes = {source: numbered(columns[source][rows]) for source in large[:_MOST_FIELDS]}
    alone = {source: leave_one_out_means(column, targets) for source, column in codes.items()}
    gains = {}
    for first, second in combinations(codes, 2):
        together = numbered(codes[first] << 32 | codes[second])
        guesses = [alone[first], alone[second], leave_one_out_means(together, targets)]
        before, after = (_squared_errors(guesses[:count], targets) for count in (2, 3))
        gain = before - after
        if gain.sum() > max(BAR * math.sqrt(len(gain)) * gain.std(), _LEAST_GAIN * before.sum()):
            gains[first, second] = after.sum()
    ranked = sorted(gains, key=gains.__getitem__)
    # Each field's best, or one strong field would take every place.
    own = ([pair for pair in ranked if source in pair][:_PAIRS_A_FIELD] for source in codes)
    pairs = list(dict.fromkeys(chain.from_iterable(own)))
    numbers = sorted({source for pair in pairs for source in pair if source[1] == "number"})
    return [*pairs, *((source,) for source in numbers)]


def _squared_errors(guesses: list[Floats], targets: Floats) -> Floats:
    """For each row, under the best weighted sum of the guesses."""
    design = np.column_stack([guess.ravel() for guess in guesses])
    weights = np.linalg.lstsq(design, targets.ravel())[0].clip(0)
    errors: Floats = np.square(targets - (design @ weights).reshape(targets.shape)).sum(axis=1)
    return errors
