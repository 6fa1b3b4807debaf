"""A model's fields, and how any table is bound to them by name and read."""

import struct
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np

from bpserve.models.arrays import Floats, Ints
from bpserve.models.errors import Findings, nearest, quote
from bpserve.models.fields.field import Field, Kind
from bpserve.models.fields.numeric import read_codes, read_numbers, read_vectors
from bpserve.models.limits import Limits
from bpserve.models.table.cells import loose_name
from bpserve.models.table.columns import ABSENT, Column, Table, cells_of, fill_absent, has_absent

_SPELLING_HINTS = 20


@dataclass(frozen=True, slots=True)
class Values:
    """Typed records in the user's own units, in the order of the schema's three field lists."""

    numbers: Floats
    """[rows, number fields] float64; NaN is a gap, and dates are Unix seconds."""
    codes: Ints
    """[rows, category fields]"""
    vectors: list[Floats]
    """[rows, length] float32 for each vector field."""

    def __len__(self) -> int:
        return len(self.numbers)

    def take(self, rows: Ints | slice) -> "Values":
        return Values(self.numbers[rows], self.codes[rows], [part[rows] for part in self.vectors])


@dataclass(frozen=True)
class Schema:
    fields: list[Field]
    defaults: dict[str, Any] = field(default_factory=dict)

    def _of_kind(self, *kinds: Kind) -> list[Field]:
        """By name, so that the order of keys or columns cannot change the model."""
        chosen = [field for field in self.fields if field.kind in kinds]
        return sorted(chosen, key=lambda field: (loose_name(field.name), field.name))

    @cached_property
    def number_fields(self) -> list[Field]:
        return self._of_kind("numeric", "date")

    @cached_property
    def category_fields(self) -> list[Field]:
        return self._of_kind("categorical")

    @cached_property
    def vector_fields(self) -> list[Field]:
        return self._of_kind("vector")

    @cached_property
    def used_fields(self) -> list[Field]:
        return self.number_fields + self.category_fields + self.vector_fields

    @cached_property
    def _width(self) -> int:
        return sum(field.length or 1 for field in self.used_fields)

    @cached_property
    def used_names(self) -> tuple[str, ...]:
        return tuple(field.name for field in self.used_fields)

    @cached_property
    def _by_name(self) -> dict[str, Field]:
        return {field.name: field for field in self.fields}

    @cached_property
    def _by_loose_name(self) -> dict[str, Field]:
        counts = Counter(map(loose_name, self._by_name))
        pairs = ((loose_name(field.name), field) for field in self.fields)
        return {name: field for name, field in pairs if counts[name] == 1}

    def field_named(self, name: str) -> Field | None:
        """The exact match, or else the only field that differs just in case and spaces."""
        return self._by_name.get(name) or self._by_loose_name.get(loose_name(name))

    def is_required(self, field: Field) -> bool:
        return field.kind != "ignored" and not field.has_gaps and field.name not in self.defaults

    def read(
        self, table: Table, findings: Findings, limits: Limits, warn_unseen: bool = True
    ) -> Values:
        """Read a table's cells. A bad one goes to `findings` and is read as missing."""
        limits.check("cells", table.rows * self._width, "cells (records times fields)")
        if table.strays:
            table.reject_strays(findings)
        columns = self.bind(table, findings, limits)
        rows, first, count = table.rows, len(self.number_fields), len(self.category_fields)
        numbers = read_numbers(self.number_fields, columns[:first], rows, findings)
        if first == len(columns):
            return Values(numbers, np.empty((rows, 0), np.int32), [])
        parts = [
            read_codes(field, column, findings, warn_unseen)
            for field, column in zip(self.category_fields, columns[first:], strict=False)
        ]
        if set(map(type, parts)) <= {list}:
            codes = np.frombuffer(struct.pack(f"{count * rows}i", *chain(*parts)), np.int32)
        else:
            codes = np.array(parts, np.int32)
        vectors = [
            read_vectors(field, column, findings)
            for field, column in zip(self.vector_fields, columns[first + count :], strict=True)
        ]
        return Values(numbers, codes.reshape(count, rows).T, vectors)

    def bind(self, table: Table, findings: Findings, limits: Limits) -> Sequence[Column]:
        """The column of each used field."""
        if not table.ragged:
            try:
                return list(map(table.columns.__getitem__, self.used_names))
            except KeyError:
                pass
        table = table.flattened(limits)
        columns = dict(table.columns)
        strangers = []
        for name in sorted(table.columns.keys() - self._by_name.keys()):
            meant = self.field_named(name)
            if meant is None:
                strangers.append(name)
            elif meant.name in columns:
                columns[meant.name] = fill_absent(columns[meant.name], columns[name])
            else:
                columns[meant.name] = columns[name]
        nothing = (ABSENT,) * table.rows
        bound, hints = [], _SPELLING_HINTS
        for used in self.used_fields:
            column = columns.get(used.name, nothing)
            if has_absent(column):
                hints -= 1
                column = self._without_absent(used, column, strangers * (hints > 0), findings)
            bound.append(column)
        return bound

    def _without_absent(
        self, field: Field, column: Column, strangers: list[str], findings: Findings
    ) -> Column:
        stranger = nearest(field.name, strangers, cutoff=0.75) if strangers else None
        hint = "" if stranger is None else f" Is {quote(stranger)} a misspelling of it?"
        cells = cells_of(column)
        if self.is_required(field):
            message = f"this field is required; send null if its value is unknown.{hint}"
            absent = ((row, message) for row, cell in enumerate(cells) if cell is ABSENT)
            findings.reject(field.name, absent)
        elif hint:
            findings.warn("misspelt_field", f"Field {quote(field.name)} is absent.{hint}")
        default = self.defaults.get(field.name)
        return tuple([default if cell is ABSENT else cell for cell in cells])
