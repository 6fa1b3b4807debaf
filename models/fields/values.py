"""Records once they are read: every kind of field comes down to features of a few forms."""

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
