"""The weights of sparse inputs in training. A step touches only the rows that its batch uses."""

import numpy as np

from bpserve.models.arrays import NO_ROWS, Bools, Floats, Sparse

_FIRST_SUM = 1e-4  # keeps an input's first step small if its gradient is negligible


class SparseLayer:
    def __init__(self, weights: Floats) -> None:
        self.weights = weights
        """[sparse inputs, units]"""
        self.touched = NO_ROWS
        self.gradient = weights[:0]
        """[touched inputs, units]"""
        self.alive: Bools | None = None
        """In pruning, the inputs that still have a link. Links at zero then stay there."""
        self._squares = np.full(len(weights), _FIRST_SUM, weights.dtype)
        self._places = np.zeros(len(weights), np.int32)
        self._batch: Sparse = None
        self._rows = weights[:0]

    def forward(self, batch: Sparse) -> Floats:
        """[rows, units]"""
        # Numbering the distinct inputs in two passes, where np.unique would sort them.
        inputs, order = batch.indices, np.arange(batch.nnz, dtype=np.int32)
        self._places[inputs] = order
        self.touched = inputs[self._places.take(inputs) == order]
        self._places[self.touched] = order[: len(self.touched)]
        parts = batch.data, self._places.take(inputs), batch.indptr
        self._batch = type(batch)(parts, shape=(batch.shape[0], len(self.touched)))
        self._rows = self.weights.take(self.touched, axis=0)
        sums: Floats = self._batch @ self._rows
        return sums

    def backward(self, deltas: Floats) -> None:
        """`deltas` is [rows, units], for the latest `forward`."""
        self.gradient = self._batch.T @ np.ascontiguousarray(deltas)

    def step(self, rate: float) -> None:
        """Adagrad with one sum for each input, so that a rare input learns from its few rows."""
        gradient = self.gradient
        if self.alive is not None:
            gradient *= self._rows != 0
        squares = self._squares.take(self.touched)
        squares += np.einsum("ij,ij->i", gradient, gradient) / gradient.shape[1]
        self._squares[self.touched] = squares
        gradient *= (rate / np.sqrt(squares))[:, None]
        self._rows -= gradient
        self.weights[self.touched] = self._rows
