"""Categories as inputs: one-hot for the common ones, and a target encoding for a large field."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bpserve.models.arrays import Floats, Ints
from bpserve.models.errors import require
from bpserve.models.table.privacy import fewest_to_name

NO_INPUT = -1
MOST_ONE_HOT = 64
"""More one-hot inputs than this for one field cost more time than they gain."""
LARGEST_INPUT = 100.0

_ONE_HOT_BESIDE_TARGET = 16


@dataclass(frozen=True)
class CategoryEncoding:
    one_hot: np.ndarray
    """For each code, which of the field's one-hot inputs it sets, or NO_INPUT."""
    target: np.ndarray
    """[codes, inputs]: what each code says of the classes. A small field has no such inputs."""

    @property
    def one_hot_count(self) -> int:
        return int(self.one_hot.max()) + 1

    def widths(self) -> dict[str, int]:
        return {"one_hot": self.one_hot_count, "target": self.target.shape[1]}

    def table(self) -> Floats:
        """[codes, inputs]"""
        return np.hstack([self.one_hot[:, None] == np.arange(self.one_hot_count), self.target])

    def check(self, size: int) -> None:
        one_hot, target, misfit = self.one_hot, self.target, "a category's encoding does not fit it"
        require(one_hot.dtype == np.int32 and one_hot.shape == (size,), misfit)
        require(one_hot.min() >= NO_INPUT and one_hot.max() < size, misfit)
        require(target.ndim == 2 and len(target) == size, misfit)
        require(np.abs(target).max(initial=0) <= LARGEST_INPUT, misfit)


def fit_category_encoding(codes: Ints, code_count: int) -> CategoryEncoding:
    """The one-hot inputs. The target encoding needs labels, so training adds it for each member."""
    counts = np.bincount(codes, minlength=code_count)
    common = np.count_nonzero(counts >= (fewest_to_name(len(codes)) if is_large(code_count) else 1))
    kept = _ONE_HOT_BESIDE_TARGET if is_large(code_count) and common > MOST_ONE_HOT else common
    one_hot = np.full(code_count, NO_INPUT, np.int32)
    one_hot[np.argsort(-counts, kind="stable")[:kept]] = np.arange(kept)
    return CategoryEncoding(one_hot, np.zeros((code_count, 0), np.float32))


def is_large(code_count: int) -> bool:
    return code_count > MOST_ONE_HOT + 2


@dataclass(frozen=True)
class CategoryBlock:
    """Encodes all of a model's categories at once."""

    encodings: list[CategoryEncoding]
    blocks: dict[str, slice]
    spare: int
    """The column that takes the codes with no one-hot input."""

    @cached_property
    def _one_hot(self) -> tuple[Ints, Ints]:
        """Where each field's codes start in a joint table, and that table of input positions."""
        start, table = self.blocks["one_hot"].start, []
        for encoding in self.encodings:
            table.append(
                np.where(encoding.one_hot == NO_INPUT, self.spare, start + encoding.one_hot)
            )
            start += encoding.one_hot_count
        return np.cumsum([0, *map(len, table[:-1])]), np.concatenate(table)

    @cached_property
    def _large(self) -> list[int]:
        return [index for index, encoding in enumerate(self.encodings) if encoding.target.size]

    def write(self, codes: Ints, inputs: Floats) -> None:
        starts, table = self._one_hot
        inputs[np.arange(len(codes))[:, None], table[codes + starts]] = 1
        if self._large:
            parts = [self.encodings[index].target[codes[:, index]] for index in self._large]
            inputs[:, self.blocks["target"]] = np.hstack(parts)
