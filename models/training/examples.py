"""Training rows as a member sees them."""

import copy
from dataclasses import dataclass
from typing import Self

import numpy as np

from bpserve.models.arrays import NO_ROWS, Floats, Ints, Sparse
from bpserve.models.encoding.encoder import Encoder
from bpserve.models.encoding.values import Values
from bpserve.models.network.network import Inputs
from bpserve.models.targets.target import Target

_MOST_CACHED_CELLS = 64_000_000  # 256 MB; past it, encoding on each use costs time instead
_BLOCK_CELLS = 250_000  # about what the processor's cache holds
_SPARSE_CELLS = 200  # about what a short text has
_MOST_CACHED_CHARACTERS = 10_000_000  # about 300 MB of sparse inputs
_UNSENT_SHARE = 0.15  # more serves callers who lack a new field better, and the others worse
PARTS = 5


@dataclass(frozen=True)
class Fold:
    training: Ints
    held_out: Ints
    """In random order. Rows too close to the training rows to judge by are in neither."""

    @classmethod
    def whole(cls, rows: int) -> "Fold":
        return cls(np.arange(rows), NO_ROWS)


class Examples:
    """Inputs with a leading 1 for the bias, and their target."""

    def __init__(self, inputs: Floats, target: Target) -> None:
        self._inputs, self.target = inputs, target
        self.fold = Fold.whole(len(target))
        self.groups: Ints = np.arange(len(target))
        """Rows that share a number are not separate cases."""
        self.parts: Ints = self.groups % PARTS
        """A choice made on held-out rows is made again without each part, to score that part."""
        self.width: int = inputs.shape[1] - 1
        self.sparse_width = 0
        self.owners: Ints = np.arange(self.width)
        """The field of each dense input."""
        self.sparse_owners = NO_ROWS
        self.first_ngram = 0
        """Sparse inputs before it are tags."""
        self.features = self.owners
        """The feature of each dense input."""
        self.withheld = NO_ROWS
        """Inputs that exist only thanks to rows outside the fold's training rows. They stay 0."""
        self.unsent: tuple[Ints, Floats] | None = None
        """The inputs of fields that callers may leave out, and what they are then."""
        self._encoded_target: tuple[slice, Floats] | None = None

    def within(self, fold: Fold, withheld: Ints, encoded: tuple[slice, Floats] | None) -> Self:
        """The view of a member that trains on `fold`, with a target encoding of its own."""
        view = copy.copy(self)
        view.fold, view.withheld, view._encoded_target = fold, withheld, encoded
        return view

    def without_sparse(self) -> Self:
        view = copy.copy(self)
        view.sparse_width = 0
        return view

    @property
    def block_rows(self) -> int:
        """How many rows to fetch at a time so that they stay in the processor's cache."""
        return max(32, _BLOCK_CELLS // (1 + self.width + _SPARSE_CELLS * bool(self.sparse_width)))

    def blocks(self, rows: Ints) -> list[Ints]:
        return np.split(rows, range(self.block_rows, len(rows), self.block_rows))

    def with_bias(self, rows: Ints) -> Floats:
        """[rows, 1 + dense inputs]"""
        inputs = self._fetch(rows)
        if self._encoded_target is not None:
            inputs[:, 1:][:, self._encoded_target[0]] = self._encoded_target[1].take(rows, axis=0)
        if len(self.withheld):
            inputs[:, 1 + self.withheld] = 0
        return inputs

    def for_learning(self, rows: Ints, rng: np.random.Generator) -> Floats:
        """`with_bias`, but now and then without the fields that callers may leave out."""
        inputs = self.with_bias(rows)
        if self.unsent is not None:
            chosen = np.flatnonzero(rng.random(len(rows)) < _UNSENT_SHARE)
            inputs[chosen[:, None], 1 + self.unsent[0]] = self.unsent[1]
        return inputs

    def _fetch(self, rows: Ints) -> Floats:
        return self._inputs.take(rows, axis=0)

    def sparse(self, rows: Ints) -> Sparse | None:
        return None

    def inputs(self, rows: Ints) -> Inputs:
        return Inputs(self.with_bias(rows)[:, 1:], self.sparse(rows))


class EncodedExamples(Examples):
    """Encodes a table once if the result is small enough to keep, and otherwise on each use."""

    def __init__(
        self,
        encoder: Encoder,
        values: Values,
        feature_owners: Ints,
        target: Target,
    ) -> None:
        self._cached = len(target) * encoder.width <= _MOST_CACHED_CELLS
        shape = (len(target) * self._cached, 1 + encoder.width)
        super().__init__(np.empty(shape, np.float32), target)
        self._encoder, self._values = encoder, values
        self.owners, self.features = feature_owners[encoder.owners], encoder.owners
        self.sparse_owners = feature_owners[encoder.sparse_owners]
        self.first_ngram = sum(encoding.sparse_width for encoding in encoder.tags)
        self.sparse_width, self._sparse = encoder.sparse_width, None
        size = sum(sum(map(len, column)) for column in values.arrays if column.dtype == object)
        if self.sparse_width and size <= _MOST_CACHED_CHARACTERS:
            self._sparse = encoder.sparse(values)
        if self._cached:
            for rows in self.blocks(np.arange(len(target))):
                self._inputs[rows] = self._encode(rows)
        else:  # rows are fetched in random order, so each should lie in one piece
            self._values = Values(values.numbers.copy("C"), values.codes.copy("C"), values.arrays)

    def _fetch(self, rows: Ints) -> Floats:
        return super()._fetch(rows) if self._cached else self._encode(rows)

    def sparse(self, rows: Ints) -> Sparse | None:
        if not self.sparse_width:
            return None
        if self._sparse is None:
            return self._encoder.sparse(self._values.take(rows))
        return self._sparse[rows]

    def _encode(self, rows: Ints) -> Floats:
        inputs = np.ones((len(rows), 1 + self.width), np.float32)
        inputs[:, 1:] = self._encoder.dense(self._values.take(rows))
        return inputs
