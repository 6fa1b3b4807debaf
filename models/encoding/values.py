"""Records once they are read: every kind of field comes down to features of a few forms."""

import math
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, get_args

import numpy as np

from bpserve.models.arrays import Floats, Ints

Form = Literal["number", "code", "vector", "tags", "text"]
FORMS: tuple[Form, ...] = get_args(Form)

# A code is one of these two, or stands for one of its field's categories.
MISSING = 0
UNKNOWN = 1
FIRST_CATEGORY = 2


@dataclass(frozen=True, slots=True)
class Values:
    """In the user's own units, and in the order of `Schema.features`."""

    numbers: Floats
    """[rows, number features] float64; NaN is missing, and dates are Unix seconds."""
    codes: Ints
    """[rows, code features]"""
    arrays: list[Any]
    """For each other feature, an array of the rows' vectors, bags of tags or texts."""

    def __len__(self) -> int:
        return len(self.numbers)

    def columns(self) -> list[Any]:
        """One for each feature."""
        return [*self.numbers.T, *self.codes.T, *self.arrays]

    def take(self, rows: Ints | slice) -> "Values":
        return Values(self.numbers[rows], self.codes[rows], [part[rows] for part in self.arrays])

    @classmethod
    def joined(cls, parts: Sequence["Values"]) -> "Values":
        arrays = map(np.concatenate, zip(*(part.arrays for part in parts), strict=True))
        numbers = np.concatenate([part.numbers for part in parts])
        return cls(numbers, np.concatenate([part.codes for part in parts]), list(arrays))

    def digests(self) -> Any:
        return digests_of(self.columns())

    def select(self, features: Ints) -> "Values":
        """Only these features, whose indices must rise."""
        first_code = self.numbers.shape[1]
        first_array = first_code + self.codes.shape[1]
        numbers, codes, arrays = np.split(
            features, features.searchsorted([first_code, first_array])
        )
        return Values(
            self.numbers[:, numbers],
            self.codes[:, codes - first_code],
            [self.arrays[index - first_array] for index in arrays],
        )


def digests_of(columns: Sequence[Any]) -> Any:
    """64 bits for each row, the same for equal rows. Versions store them, so they must never
    change."""
    digests = np.zeros(len(columns[0]), np.uint64)
    for column in columns:
        if column.dtype == object:
            texts = (cell if type(cell) is str else repr(sorted(cell.items())) for cell in column)
            column = np.array([zlib.crc32(text.encode(errors="replace")) for text in texts])
        elif column.ndim == 2:
            factors = _mixed(np.arange(1, column.shape[1] + 1, dtype=np.uint64))
            bits = np.nan_to_num(column + np.float32(0), nan=math.pi).view(np.uint32)
            column = np.einsum("ij,j->i", bits, factors) >> 12
        digests = _mixed(digests + np.nan_to_num(column + 0.0, nan=math.pi).view(np.uint64))
    return digests


def _mixed(bits: Any) -> Any:
    bits = (bits ^ (bits >> 31)) * np.uint64(0x9E3779B97F4A7C15)
    return bits ^ (bits >> 29)
