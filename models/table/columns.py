"""The one columnar table that every input format becomes."""

import struct
from collections.abc import Callable, Collection, Container, Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, compress
from operator import itemgetter
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from bpserve.models.arrays import Ints
from bpserve.models.errors import Diagnostics
from bpserve.models.limits import Limits
from bpserve.models.table.cells import ABSENT, loose_name

_FIRST: Any = itemgetter(0)
_FEW_ROWS = 16  # up to here, finding the distinct cells costs more than reading them all
_DENSE_SHARE = 0.2  # of the cells filled; under it, holding only those is smaller and faster

NUMBER_TYPES = {int, float, type(None)}
DecimalMark = Literal["point", "comma"]


@dataclass(frozen=True, slots=True)
class Coded:
    """A column as its distinct cells, so that each is interpreted once however often it occurs."""

    values: Sequence[Any]
    codes: Ints

    def counts(self) -> Ints:
        return np.bincount(self.codes, minlength=len(self.values))

    def without_unused(self) -> "Coded":
        used = self.counts() > 0
        return Coded(list(compress(self.values, used)), (used.cumsum() - 1)[self.codes])


@dataclass(frozen=True, slots=True)
class Scattered:
    """A key that few records have, so that memory follows the filled cells."""

    length: int
    rows: list[int]
    cells: list[Any]


Column = tuple[Any, ...] | NDArray[Any] | Coded | Scattered
"""JSON cells; an array of numbers with NaN where missing (2-D for vectors); or one of the above."""


@dataclass(frozen=True, slots=True)
class Conventions:
    """What a request says or shows about how its numbers are written."""

    given: DecimalMark | None = None
    """The option `decimal`."""
    is_sheet: bool = False
    """The rows of one CSV or xlsx file are written alike. Separate JSON records need not be."""
    shown: DecimalMark | None = None
    """The only decimal mark that the sheet's numbers show."""
    has_semicolons: bool = False
    """Such files often come from places where a dot groups thousands."""


_NO_CONVENTIONS = Conventions()


@dataclass(slots=True)
class Table:
    rows: int
    columns: dict[str, Column]
    ragged: bool = False
    """Whether some cell may be ABSENT. Only tuples and scattered columns hold such cells."""
    strays: tuple[int, ...] = ()
    """The rows whose record was not an object. They have no cells."""
    conventions: Conventions = _NO_CONVENTIONS
    objects: dict[str, tuple[Any, ...]] = field(default_factory=dict)
    """The columns that `flattened` has taken apart, as they were."""

    @classmethod
    def from_records(cls, records: Sequence[Any], limits: Limits) -> "Table":
        """Turn parsed JSON objects into columns. Nested objects stay cells until `flattened`."""
        if len(records) == 1 and type(record := records[0]) is dict:  # the usual request
            limits.check("fields", len(record), "fields")
            return cls(1, dict(zip(record, zip(record.values()), strict=True)))
        limits.check("records", len(records), "records")
        if not set(map(type, records)) <= {dict}:
            strays = tuple(row for row, record in enumerate(records) if type(record) is not dict)
            objects = [record if type(record) is dict else {} for record in records]
            return replace(cls.from_records(objects, limits), strays=strays)
        names = list(records[0]) if records else []
        if all(map(names.__eq__, map(list, records))):
            limits.check("fields", len(names), "fields")
            cells = zip(*map(dict.values, records), strict=True)
            return cls(len(records), dict(zip(names, cells, strict=True)))
        names = list(dict.fromkeys(chain.from_iterable(records)))
        limits.check_keys(len(names))
        if sum(map(len, records)) >= _DENSE_SHARE * len(names) * len(records):
            limits.check("fields", len(names), "fields")
            columns: dict[str, Column] = {
                name: tuple([record.get(name, ABSENT) for record in records]) for name in names
            }
            return cls(len(records), columns, ragged=True)
        scattered = {name: Scattered(len(records), [], []) for name in names}
        for row, record in enumerate(records):
            for name, cell in record.items():
                column = scattered[name]
                column.rows.append(row)
                column.cells.append(cell)
        return cls(len(records), dict(scattered), ragged=True)

    @classmethod
    def joined(cls, tables: Sequence["Table"]) -> "Table | None":
        """The rows of several, if they are plain JSON cells under the same names."""
        names = list(tables[0].columns)
        for table in tables:
            is_plain = not (table.ragged or table.strays) and table.conventions is _NO_CONVENTIONS
            if not is_plain or list(table.columns) != names:
                return None
        parts = [table.columns.values() for table in tables]
        if set(map(type, chain.from_iterable(parts))) != {tuple}:
            return None
        rows = sum(table.rows for table in tables)
        cells: Any
        if rows == len(tables) and all(table.rows for table in tables):
            cells = zip(*[map(_FIRST, part) for part in parts], strict=True)
        else:
            cells = (tuple(chain(*column)) for column in zip(*parts, strict=True))
        return cls(rows, dict(zip(names, cells, strict=True)))

    def flattened(self, limits: Limits, whole: Container[str] = (), path: str = "") -> "Table":
        """Give each key of a nested object its own column, under a dotted name. The columns
        whose loose names are in `whole` stay as they are."""
        columns: dict[str, Column] = {}
        objects = dict(self.objects)
        for key, column in self.columns.items():
            name = path + key
            parts = {name: column}
            if _holds_objects(column) and loose_name(name) not in whole:
                limits.check(
                    "cells", (len(objects) + 1) * self.rows, "cells (records times objects)"
                )
                objects[name] = cells = tuple(cells_of(column))
                limits.check("nesting", name.count(".") + 2, "levels of nesting")
                records = [cell if type(cell) is dict else {} for cell in cells]
                inner = Table.from_records(records, limits).flattened(limits, whole, f"{name}.")
                parts, objects = inner.columns, objects | inner.objects
                rest = tuple([ABSENT if type(cell) is dict else cell for cell in cells])
                if any(cell is not None and cell is not ABSENT for cell in rest):
                    parts[name] = rest
            for name, part in parts.items():
                columns[name] = fill_absent(columns[name], part) if name in columns else part
            limits.check_keys(len(columns))
        return replace(self, columns=columns, ragged=self.ragged or bool(objects), objects=objects)

    def reject_strays(self, diagnostics: Diagnostics) -> None:
        diagnostics.reject(None, ((row, "a record must be a JSON object.") for row in self.strays))

    def take(self, rows: Ints) -> "Table":
        columns = {name: _take(column, rows) for name, column in self.columns.items()}
        return Table(len(rows), columns, self.ragged, conventions=self.conventions)


def _holds_objects(column: Column) -> bool:
    cells = column.cells if isinstance(column, Scattered) else column
    return isinstance(cells, tuple | list) and dict in set(map(type, cells))


def _take(column: Column, rows: Ints) -> Column:
    if isinstance(column, tuple | Scattered):
        return tuple(map(cells_of(column).__getitem__, rows.tolist()))
    if isinstance(column, Coded):
        return Coded(column.values, column.codes[rows]).without_unused()
    return column[rows]


def row_count(column: Column) -> int:
    if isinstance(column, Scattered):
        return column.length
    return len(column.codes if isinstance(column, Coded) else column)


def cells_of(column: Column) -> Sequence[Any]:
    """A column as one Python value a row."""
    if isinstance(column, Coded):
        return list(map(column.values.__getitem__, column.codes.tolist()))
    if isinstance(column, Scattered):
        cells = [ABSENT] * column.length
        for row, cell in present_cells(column):
            cells[row] = cell
        return tuple(cells)
    return column if isinstance(column, tuple) else list(column.tolist())


def dense(column: Column) -> Column:
    return tuple(cells_of(column)) if isinstance(column, Scattered) else column


def present_cells(column: Column) -> Iterable[tuple[int, Any]]:
    """Each row that has the key, with its cell."""
    if isinstance(column, Scattered):
        return zip(column.rows, column.cells, strict=True)
    return ((row, cell) for row, cell in enumerate(cells_of(column)) if cell is not ABSENT)


def as_numbers(column: Column) -> NDArray[Any] | None:
    """The same column as an array, if it holds nothing but numbers and nulls."""
    if not isinstance(column, tuple):
        return column if isinstance(column, np.ndarray) else None
    try:  # four times as fast as np.array on Python floats
        return np.frombuffer(struct.Struct(f"{len(column)}d").pack(*column))
    except struct.error:
        pass
    try:
        return np.array(column, np.float64) if set(map(type, column)) <= NUMBER_TYPES else None
    except OverflowError:
        return None


def has_absent(column: Column) -> bool:
    return isinstance(column, Scattered) or (isinstance(column, tuple) and ABSENT in column)


def fill_absent(column: Column, other: Column) -> Column:
    """`column`, with its absent cells taken from `other`."""
    if not has_absent(column):
        return column
    pairs = zip(cells_of(column), cells_of(other), strict=True)
    return tuple([spare if cell is ABSENT else cell for cell, spare in pairs])


def coded(column: Column) -> Coded:
    if isinstance(column, Coded):
        return column
    if isinstance(column, np.ndarray) and column.ndim == 1:
        distinct, codes = np.unique(column, return_inverse=True)
        return Coded(distinct.tolist(), codes)
    cells = keys = cells_of(column)
    kinds = set(map(type, cells))
    # Lists and objects have no hash, and True would share a key with 1.
    if kinds & {list, dict} or (bool in kinds and kinds & {int, float}):
        keys = list(map(repr, cells))
    firsts = dict(zip(keys, cells, strict=True))
    code_of = dict(zip(firsts, range(len(firsts)), strict=True))
    codes = np.fromiter(map(code_of.__getitem__, keys), np.int32, len(keys))
    return Coded(list(firsts.values()), codes)


def find_column(name: str, names: Collection[str]) -> str | None:
    """The column called `name`, or else the only one that differs just in case and spaces."""
    return name if name in names else column_finder(names)(name)


def column_finder(names: Collection[str]) -> Callable[[str], str | None]:
    """`find_column`, for many names."""
    by_loose_name: dict[str, str | None] = {}
    for name in names:
        loose = loose_name(name)
        by_loose_name[loose] = None if loose in by_loose_name else name
    return lambda name: name if name in names else by_loose_name.get(loose_name(name))


def interpret(
    name: str,
    column: Column,
    meaning: Callable[[Any], Any],
    missing: Any,
    diagnostics: Diagnostics,
    dtype: type | None = None,
) -> Any:
    """Apply `meaning` to each distinct cell. One that it refuses is reported, and is `missing`."""
    if isinstance(column, tuple) and len(column) <= _FEW_ROWS:
        try:
            return list(map(meaning, column))
        except ValueError:
            pass
    distinct = coded(column)
    meanings, refused = [], {}
    for code, cell in enumerate(distinct.values):
        try:
            meanings.append(meaning(cell))
        except ValueError as error:
            meanings.append(missing)
            refused[code] = str(error)
    if refused:
        rows = np.flatnonzero(np.isin(distinct.codes, list(refused)))
        diagnostics.reject(name, ((row, refused[distinct.codes[row]]) for row in rows))
    return np.array(meanings, dtype)[distinct.codes]
