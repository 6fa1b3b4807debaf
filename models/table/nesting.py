"""Objects and lists inside cells, and keys that come and go."""

from collections import defaultdict
from collections.abc import Container, Iterable, Iterator
from dataclasses import replace
from itertools import accumulate
from typing import Any

import msgspec
import numpy as np

from bpserve.models.limits import Limits
from bpserve.models.table.cells import ABSENT, is_missing, loose_name
from bpserve.models.table.columns import Coded, Column, Scattered, Table, cells_of, present_cells

OTHER_KEYS = "*"
"""The name of the field that holds a record's own keys that come and go."""

_DEEPEST = 32
_SPARSE_SHARE = 0.2  # a key in fewer records than this comes and goes
_FEWEST_IN_AN_OBJECT = 20  # fewer such keys do better as fields of their own
_FEWEST_IN_A_RECORD = 50


def parents(name: str) -> list[str]:
    """The objects that a dotted name lies in: a.b.c lies in a and in a.b."""
    return list(accumulate(name.split(".", _DEEPEST)[:-1], lambda path, key: f"{path}.{key}"))


def parsed_cell(cell: object) -> object:
    """A list or an object that a file holds as JSON text; any other cell as it is."""
    if isinstance(cell, str) and cell.lstrip()[:1] in ("[", "{"):
        try:
            return msgspec.json.decode(cell)
        except (ValueError, RecursionError):
            pass
    return cell


def with_objects_parsed(table: Table, names: Iterable[str]) -> Table:
    """The JSON text in these columns as objects, for `Table.flattened` to take apart."""
    parsed = {
        name: tuple([None if cell == "" else parsed_cell(cell) for cell in cells_of(column)])
        for name in names
        if not isinstance(column := table.columns[name], np.ndarray)
    }
    return replace(table, columns=table.columns | parsed) if parsed else table


def _is_json_objects(column: Column) -> bool:
    """One cell of other text makes it a column of text, such as log lines."""
    if isinstance(column, np.ndarray):
        return False
    if isinstance(column, Scattered):
        cells: Iterable[Any] = column.cells
    else:
        cells = column.values if isinstance(column, Coded) else column
    has_text = False
    for cell in cells:
        if not is_missing(cell):
            if not isinstance(parsed_cell(cell), dict):
                return False
            has_text |= isinstance(cell, str)
    return has_text


def flattened_for_training(
    table: Table, target: str, named: Iterable[str], limits: Limits
) -> Table:
    """The `named` columns have been given a kind, and stay whole."""
    whole = set(map(loose_name, named))
    names = [
        name
        for name, column in table.columns.items()
        if loose_name(name) not in whole
        and loose_name(name) != loose_name(target)
        and _is_json_objects(column)
    ]
    return with_objects_parsed(table, names).flattened(limits, whole)


def entries(cell: dict[str, Any], path: str = "", depth: int = 0) -> Iterator[tuple[str, Any]]:
    """An object's values under dotted keys."""
    for key, value in cell.items():
        if not isinstance(value, dict):
            yield path + key, value
        elif depth < _DEEPEST:
            yield from entries(value, f"{path}{key}.", depth + 1)


def gathered(columns: dict[str, Column], names: Iterable[str], rows: int, into: str) -> Column:
    """These columns as one of objects, keyed by what follows `into` in their names."""
    objects: list[dict[str, Any]] = [{} for _ in range(rows)]
    depth = 0 if into == OTHER_KEYS else into.count(".") + 1
    for name in names:
        key = name.split(".", depth)[-1]
        for row, cell in present_cells(columns[name]):
            if not is_missing(cell):
                objects[row][key] = cell
    return tuple(objects)


def with_sparse_keys_gathered(table: Table, named: Container[str]) -> Table:
    """Where many keys each occur in few records, they become one column of objects.
    `named` holds the loose names of the columns that must stay."""
    under: dict[str, list[str]] = defaultdict(list)
    for name, column in table.columns.items():
        present = len(column.cells) if isinstance(column, Scattered) else table.rows
        present -= column.count(ABSENT) if isinstance(column, tuple) else 0
        if present < _SPARSE_SHARE * table.rows and loose_name(name) not in named:
            for parent in (OTHER_KEYS, *parents(name)):
                under[parent].append(name)
    columns = dict(table.columns)
    for parent in sorted(under, key=lambda name: (name == OTHER_KEYS, -name.count("."))):
        names = [name for name in under[parent] if name in columns]
        fewest = _FEWEST_IN_A_RECORD if parent == OTHER_KEYS else _FEWEST_IN_AN_OBJECT
        is_object = parent == OTHER_KEYS or parent in table.objects
        if len(names) >= fewest and is_object and parent not in columns:
            columns[parent] = gathered(columns, names, table.rows, parent)
            for name in names:
                del columns[name]
    return replace(table, columns=columns)
