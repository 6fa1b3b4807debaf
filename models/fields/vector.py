"""Lists of numbers of one length, such as pixels or an embedding."""

import struct
from collections import Counter
from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from bpserve.models.arrays import Floats
from bpserve.models.encoding.encoder import Budget, Encoding
from bpserve.models.encoding.vectors import fit_vector_encoding
from bpserve.models.errors import Diagnostics, InputError, quote, require
from bpserve.models.fields.column_stats import MOSTLY, ColumnStats
from bpserve.models.fields.field import Feature, Field, Reading
from bpserve.models.fields.profile import Profile, Shift, cluster_profile, cluster_shift
from bpserve.models.table.cells import is_missing
from bpserve.models.table.columns import Column, cells_of
from bpserve.models.table.nesting import parsed_cell
from bpserve.models.table.numbers import is_number, to_number


class VectorField(Field, frozen=True, kw_only=True, tag="vector"):
    length: int

    datatype = "FP32"
    example = "numbers, with commas"

    @property
    def width(self) -> int:
        return self.length

    @property
    def reading_cost(self) -> int:
        return self.length

    @classmethod
    def recognises(cls, stats: ColumnStats) -> bool:
        lists = stats.lists
        length, count = _usual_length(lists)
        members = (member for one in lists[:20] for member in one)
        are_numbers = all(is_number(member) or is_missing(member) for member in members)
        return bool(length) and count >= MOSTLY * len(lists) and are_numbers

    @classmethod
    def fit(cls, stats: ColumnStats) -> Self:
        name, column, length = stats.name, stats.column, _usual_length(stats.lists)[0]
        if not length:
            raise InputError("invalid_option", f"Field {quote(name)} holds no lists of numbers.")
        stats.limits.check("vector_length", length, f"numbers in the vector {quote(name)}")
        is_matrix = isinstance(column, np.ndarray)
        has_missing = (
            np.isnan(np.asarray(column)).any()
            if is_matrix
            else any(map(is_missing, cells_of(column)))
        )
        return cls(name=name, has_missing=bool(has_missing), length=length)

    def features(self) -> list[Feature]:
        return [Feature(self, "vector", self.length)]

    def read(self, column: Column, reading: Reading) -> Sequence[Any]:
        with np.errstate(over="ignore"):
            if isinstance(column, np.ndarray) and column.shape[1:] == (self.length,):
                block = column.astype(np.float32)
            else:
                block = self._from_cells(cells_of(column), reading.diagnostics)
        infinite = np.flatnonzero(np.isinf(block).any(axis=1))
        faults = ((row, "a number is infinite or too large.") for row in infinite)
        reading.diagnostics.reject(self.name, faults)
        block[infinite] = np.nan
        return [block]

    def _from_cells(self, cells: Sequence[Any], diagnostics: Diagnostics) -> Floats:
        block = np.full((len(cells), self.length), np.nan, np.float32)
        pack_into = struct.Struct(f"{self.length}f").pack_into
        faults = []
        for row, cell in enumerate(map(parsed_cell, cells)):
            if isinstance(cell, list) and len(cell) == self.length:
                try:
                    try:
                        pack_into(block.data, row * block.strides[0], *cell)
                    except (struct.error, OverflowError):
                        block[row] = list(map(to_number, cell))
                except ValueError as error:
                    faults.append((row, str(error)))
            elif not is_missing(cell):
                found = f"{len(cell)}" if isinstance(cell, list) else quote(cell)
                faults.append((row, f"expected a list of {self.length} numbers, not {found}."))
        diagnostics.reject(self.name, faults)
        return block

    def fit_encoding(self, feature: Feature, column: Any, budget: Budget) -> Encoding:
        return fit_vector_encoding(column)

    def profile(self, columns: Sequence[Any]) -> Profile:
        return cluster_profile(columns[0])

    def shift(self, profile: Profile, columns: Sequence[Any], cells: Column) -> Shift:
        return cluster_shift(profile, columns[0])

    def details(self) -> dict[str, Any]:
        return {"length": self.length}

    def to_onnx(self, graph: Any, encodings: Sequence[Any]) -> list[str]:
        return [graph.vector(self.name, encodings[0])]

    def check(self) -> None:
        require(self.length > 0, "a vector has no length")


def _usual_length(lists: list[list[Any]]) -> tuple[int, int]:
    """With how many of the lists have it."""
    return Counter(map(len, lists)).most_common(1)[0] if lists else (0, 0)
