"""From features to the network's inputs."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from bpserve.models.arrays import Floats, Ints, Sparse
from bpserve.models.encoding.categories import CategoryBlock, CategoryEncoding
from bpserve.models.encoding.numbers import NumberBlock, NumberEncoding
from bpserve.models.encoding.sparse_rows import OneRow, joined
from bpserve.models.encoding.tags import TagEncoding
from bpserve.models.encoding.text import TextEncoding
from bpserve.models.encoding.values import Values
from bpserve.models.encoding.vectors import VectorEncoding
from bpserve.models.network.network import Inputs

Encoding = NumberEncoding | CategoryEncoding | VectorEncoding | TagEncoding | TextEncoding

# Inputs of one sort lie side by side, so that all of them are computed in one step.
_BLOCKS = ("scaled", "missing", "cycles", "one_hot", "target", "vectors", "tags", "pieces")


class Budget(NamedTuple):
    """How many inputs one feature may take."""

    bins: int
    sparse_inputs: int


@dataclass(frozen=True)
class Encoder:
    """One encoding for each feature."""

    numbers: list[NumberEncoding]
    categories: list[CategoryEncoding]
    vectors: list[VectorEncoding]
    tags: list[TagEncoding] = field(default_factory=list)
    texts: list[TextEncoding] = field(default_factory=list)

    @classmethod
    def of(cls, encodings: list[Encoding]) -> "Encoder":
        return cls(
            [one for one in encodings if isinstance(one, NumberEncoding)],
            [one for one in encodings if isinstance(one, CategoryEncoding)],
            [one for one in encodings if isinstance(one, VectorEncoding)],
            [one for one in encodings if isinstance(one, TagEncoding)],
            [one for one in encodings if isinstance(one, TextEncoding)],
        )

    @property
    def encodings(self) -> list[Encoding]:
        return [*self.numbers, *self.categories, *self.vectors, *self.tags, *self.texts]

    @cached_property
    def _block_owners(self) -> dict[str, Ints]:
        widths = [encoding.widths() for encoding in self.encodings]
        return {
            block: np.repeat(np.arange(len(widths)), [one.get(block, 0) for one in widths])
            for block in _BLOCKS
        }

    @cached_property
    def blocks(self) -> dict[str, slice]:
        edges = np.cumsum([0, *map(len, self._block_owners.values())]).tolist()
        return dict(zip(_BLOCKS, map(slice, edges, edges[1:]), strict=True))

    @cached_property
    def owners(self) -> Ints:
        """For each dense input, the index of its feature."""
        return np.concatenate(list(self._block_owners.values()))

    @cached_property
    def width(self) -> int:
        return len(self.owners)

    def first_input(self, block: str, feature: int) -> int:
        return int(self.blocks[block].start + self._block_owners[block].searchsorted(feature))

    @cached_property
    def _number_block(self) -> NumberBlock:
        return NumberBlock(self.numbers, self.blocks, self._block_owners)

    @cached_property
    def _category_block(self) -> CategoryBlock:
        return CategoryBlock(self.categories, self.blocks, spare=self.width)

    @cached_property
    def _hashed(self) -> dict[int, TagEncoding | TextEncoding]:
        """The features that have sparse inputs."""
        return {
            feature: encoding
            for feature, encoding in enumerate(self.encodings)
            if isinstance(encoding, TagEncoding | TextEncoding) and encoding.sparse_width
        }

    @cached_property
    def sparse_blocks(self) -> dict[int, slice]:
        edges = np.cumsum([0, *(one.sparse_width for one in self._hashed.values())]).tolist()
        return dict(zip(self._hashed, map(slice, edges, edges[1:]), strict=True))

    @property
    def sparse_owners(self) -> Ints:
        widths = [encoding.sparse_width for encoding in self._hashed.values()]
        return np.array(list(self._hashed), np.intp).repeat(widths)

    @cached_property
    def sparse_width(self) -> int:
        return sum(encoding.sparse_width for encoding in self._hashed.values())

    def encode(self, values: Values) -> Inputs:
        """For scoring. One row's sparse inputs are good for a product only."""
        if not self.sparse_width:
            return Inputs(self.dense(values))
        return Inputs(
            self.dense(values), (self._one_row if len(values) == 1 else self.sparse)(values)
        )

    def _one_row(self, values: Values) -> OneRow:
        first, inputs, amounts = len(self.numbers) + len(self.categories), [], []
        for feature, encoding in self._hashed.items():
            entries = encoding.entries(values.arrays[feature - first])
            inputs.append(entries.inputs + self.sparse_blocks[feature].start)
            amounts.append(entries.values)
        return OneRow(np.concatenate(inputs), np.concatenate(amounts))

    def dense(self, values: Values) -> Floats:
        dense = np.zeros((len(values), self.width + 1), np.float32)
        if self.numbers:
            self._number_block.write(values.numbers, dense)
        if self.categories:
            self._category_block.write(values.codes, dense)
        start = self.blocks["vectors"].start
        for encoding, column in zip(self._dense_arrays, values.arrays, strict=False):
            inputs = encoding.dense(column)
            dense[:, start : start + inputs.shape[1]] = inputs
            start += inputs.shape[1]
        return dense[:, :-1]

    @cached_property
    def _dense_arrays(self) -> list[VectorEncoding | TagEncoding]:
        return [*self.vectors, *self.tags]

    def sparse(self, values: Values) -> Sparse | None:
        if not self.sparse_width:
            return None
        first = len(self.numbers) + len(self.categories)
        parts = [one.sparse(values.arrays[at - first]) for at, one in self._hashed.items()]
        return joined(parts, side_by_side=True)
