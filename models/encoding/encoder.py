"""From features to the network's inputs."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bpserve.models.arrays import Ints
from bpserve.models.encoding.categories import CategoryBlock, CategoryEncoding
from bpserve.models.encoding.numbers import NumberBlock, NumberEncoding
from bpserve.models.encoding.vectors import VectorEncoding
from bpserve.models.fields.values import Values
from bpserve.models.network.network import Inputs

Encoding = NumberEncoding | CategoryEncoding | VectorEncoding

# Inputs of one sort lie side by side, so that all of them are computed in one step.
_BLOCKS = ("scaled", "missing", "cycles", "one_hot", "target", "vectors", "pieces")


@dataclass(frozen=True)
class Encoder:
    """One encoding for each feature."""

    numbers: list[NumberEncoding]
    categories: list[CategoryEncoding]
    vectors: list[VectorEncoding]

    @classmethod
    def of(cls, encodings: list[Encoding]) -> "Encoder":
        return cls(
            [one for one in encodings if isinstance(one, NumberEncoding)],
            [one for one in encodings if isinstance(one, CategoryEncoding)],
            [one for one in encodings if isinstance(one, VectorEncoding)],
        )

    @property
    def encodings(self) -> list[Encoding]:
        return [*self.numbers, *self.categories, *self.vectors]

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

    def encode(self, values: Values) -> Inputs:
        dense = np.zeros((len(values), self.width + 1), np.float32)
        if self.numbers:
            self._number_block.write(values.numbers, dense)
        if self.categories:
            self._category_block.write(values.codes, dense)
        start = self.blocks["vectors"].start
        for encoding, vectors in zip(self.vectors, values.arrays, strict=False):
            dense[:, start : start + len(encoding.centre)] = encoding.encode(vectors)
            start += len(encoding.centre)
        return Inputs(dense[:, :-1])
