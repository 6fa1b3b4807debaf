"""Finding the rows that are not separate cases: copies, and rows of one customer or the like."""

import math

import numpy as np

from bpserve.models.arrays import Ints
from bpserve.models.encoding.values import Values
from bpserve.models.errors import Diagnostics
from bpserve.models.fields.schema import Schema
from bpserve.models.table import name_hints
from bpserve.models.table.cells import category_key
from bpserve.models.table.columns import interpret
from bpserve.models.targets.target import Target
from bpserve.models.training.dataset import Dataset

_FEWEST_ENTITIES = 20
_SAMPLE_ROWS = 100_000


def numbered(keys: Ints) -> Ints:
    """The same groups, numbered from 0 without holes."""
    return np.unique(keys, return_inverse=True)[1]


def distinct_rows(duplicates: Ints, most: int) -> Ints:
    """A fixed sample of rows, none a copy of another."""
    return np.random.default_rng(0).permutation(np.unique(duplicates, return_index=True)[1])[:most]


def copies(schema: Schema, values: Values, labels: Ints) -> Ints:
    """A number for each row, shared by rows whose used fields are all the same."""
    rows = len(values)
    combinations = math.inf if values.arrays else 1.0
    for feature, column in zip(schema.features, [*values.numbers.T, *values.codes.T], strict=False):
        is_computed = feature.terms or (feature.form == "code" and feature.field.kind == "numeric")
        if combinations <= rows and not is_computed:
            measured = np.nansum(column % 1) > 0
            combinations *= math.inf if measured else len(np.unique(column))
    alike = numbered(values.digests())
    return alike if combinations > rows / 4 else _whole_table_copies(alike, labels)


def _whole_table_copies(alike: Ints, labels: Ints) -> Ints:
    """Where the fields allow few combinations, equal rows are separate cases that new rows will
    repeat too. They are copies only if every count is a multiple of one number, as after a join."""
    cases = numbered(alike * (labels.max() + 1) + labels)
    counts = np.bincount(cases)
    times = int(np.gcd.reduce(counts))
    if times == 1 or len(cases) < 2 * times * (alike.max() + 1):
        return np.arange(len(cases))
    groups = np.empty(len(cases), np.intp)
    groups[np.argsort(cases, kind="stable")] = np.arange(len(cases)) // times
    return groups


def groups_by(data: Dataset, name: str, diagnostics: Diagnostics) -> Ints:
    """A number for each value of a column. A row with none is a group by itself."""
    numbers: dict[str, int] = {}

    def group(cell: object) -> int:
        key = category_key(cell, data.options.letter_case != "keep")
        return -1 if key is None else numbers.setdefault(key, len(numbers))

    groups = np.asarray(interpret(name, data.table.columns[name], group, -1, diagnostics))
    return numbered(np.where(groups < 0, len(numbers) + np.arange(len(groups)), groups))


def joined(first: Ints, second: Ints) -> Ints:
    """Groups that keep together whatever either grouping does."""
    lowest_rows = np.arange(len(first))
    while True:
        before = lowest_rows
        for groups in (first, second):
            lowest = np.full(groups.max() + 1, len(first))
            np.minimum.at(lowest, groups, lowest_rows)
            lowest_rows = lowest[groups]
        lowest_rows = lowest_rows[lowest_rows]
        if np.array_equal(lowest_rows, before):
            return numbered(lowest_rows)


def excess_agreement(first: Ints, second: Ints, target: Target) -> float:
    """How much more often than chance these pairs of rows share a class: 0 for no more, 1 for
    always. Four standard errors are taken off, so that luck counts for nothing."""
    chance = target.chance_agreement
    if not len(first) or chance == 1:
        return 0.0
    excess = (target.agree(first, second).mean() - chance) / (1 - chance)
    return float(excess - 4 / math.sqrt(len(first)))


def find_entity(data: Dataset, duplicates: Ints) -> tuple[str, Ints] | None:
    """The field, such as a customer's id, whose repeated values say most about the class, if any
    says much. It may be an ignored one: the other fields can give a customer away."""
    rows, best, strongest = len(data), None, 0.0
    sample = distinct_rows(duplicates, _SAMPLE_ROWS)
    large = {
        feature.field.name
        for feature in data.schema.features
        if feature.field.kind == "categorical" and feature.size >= max(30, rows / 100)
    }
    for field in data.schema.fields:
        is_named = bool(name_hints.ENTITY.search(field.name))
        if not is_named and field.name not in large:
            continue
        groups = groups_by(data, field.name, Diagnostics())
        if _FEWEST_ENTITIES <= groups.max() + 1 <= rows / 1.5:
            order = sample[np.argsort(groups[sample], kind="stable")]
            is_pair = np.diff(groups[order]) == 0
            excess = excess_agreement(order[:-1][is_pair], order[1:][is_pair], data.target)
            if excess > max(strongest, 0.05 if is_named else 0.25):
                best, strongest = (field.name, groups), excess
    return best
