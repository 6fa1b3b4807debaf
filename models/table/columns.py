"""The one columnar table that every input format becomes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import Enum
from itertools import chain, compress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from bpserve.models.arrays import Ints
from bpserve.models.errors import Findings
from bpserve.models.limits import Limits


class _Absent(Enum):
    ABSENT = "absent"


ABSENT = _Absent.ABSENT
"""The cell of a record that lacks the key, which is not the same as a null."""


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


Column = tuple[Any, ...] | NDArray[Any] | Coded
"""JSON cells; an array of numbers with NaN for gaps (2-D for a vector field); or coded cells."""


@dataclass(frozen=True, slots=True)
class Table:
    rows: int
    columns: dict[str, Column]
    ragged: bool = False
    """Whether some cell may be ABSENT. Only tuple columns hold such cells."""
    strays: tuple[int, ...] = ()
    """The rows whose record was not an object. They have no cells."""

    @classmethod
    def from_records(cls, records: Sequence[Any], limits: Limits) -> "Table":
        """Turn parsed JSON objects into columns. Nested objects stay cells until `flattened`."""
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
        limits.check("fields", len(names), "fields")
        limits.check("cells", len(names) * len(records), "cells (records times fields)")
        columns: dict[str, Column] = {
            name: tuple([record.get(name, ABSENT) for record in records]) for name in names
        }
        return cls(len(records), columns, ragged=True)

    def flattened(self, limits: Limits, depth: int = 1) -> "Table":
        """Give each key of a nested object its own column, under a dotted name."""
        limits.check("nesting", depth, "levels of nesting")
        columns: dict[str, Column] = {}
        ragged = self.ragged
        for name, column in self.columns.items():
            parts = {name: column}
            if isinstance(column, tuple) and dict in set(map(type, column)):
                objects = [cell if type(cell) is dict else {} for cell in column]
                inner = Table.from_records(objects, limits).flattened(limits, depth + 1)
                parts = {f"{name}.{key}": part for key, part in inner.columns.items()}
                rest = tuple([ABSENT if type(cell) is dict else cell for cell in column])
                if any(cell is not None and cell is not ABSENT for cell in rest):
                    parts[name] = rest
                ragged = True
            for key, part in parts.items():
                columns[key] = fill_absent(columns[key], part) if key in columns else part
            limits.check("fields", len(columns), "fields")
            limits.check("cells", len(columns) * self.rows, "cells (records times fields)")
        return Table(self.rows, columns, ragged, self.strays)

    def reject_strays(self, findings: Findings) -> None:
        findings.reject(None, ((row, "a record must be a JSON object.") for row in self.strays))

    def take(self, rows: Ints) -> "Table":
        columns = {name: _take(column, rows) for name, column in self.columns.items()}
        return Table(len(rows), columns, self.ragged)


def _take(column: Column, rows: Ints) -> Column:
    if isinstance(column, tuple):
        return tuple(map(column.__getitem__, rows.tolist()))
    if isinstance(column, Coded):
        return Coded(column.values, column.codes[rows]).without_unused()
    return column[rows]


def row_count(column: Column) -> int:
    return len(column.codes if isinstance(column, Coded) else column)


def cells_of(column: Column) -> Sequence[Any]:
    """A column as one Python value a row."""
    if isinstance(column, Coded):
        return list(map(column.values.__getitem__, column.codes.tolist()))
    return column if isinstance(column, tuple) else list(column.tolist())


def has_absent(column: Column) -> bool:
    return isinstance(column, tuple) and ABSENT in column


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
