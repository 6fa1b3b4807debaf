"""Back-propagation for one member.

A layer is a matrix [outputs, 1 + inputs] whose first column is the bias, and signals are
[1 + units, rows] with a first row of ones. So one product covers weights and biases, forward and
back. All layers are views of one flat array, which an optimiser updates in one pass.
"""

from collections.abc import Callable, Sequence
from itertools import pairwise
from typing import Any

import numpy as np

from bpserve.models.arrays import Floats, Sparse
from bpserve.models.network.activations import UNITS, Activation
from bpserve.models.network.network import Network, Output
from bpserve.models.network.sparse import SparseLayer


def weight_count(sizes: Sequence[int]) -> int:
    return sum((1 + inputs) * outputs for inputs, outputs in pairwise(sizes))


class Backprop:
    def __init__(
        self,
        sizes: Sequence[int],
        activation: Activation,
        output: Output,
        dtype: type[np.floating[Any]],
    ) -> None:
        self.sizes = list(sizes)
        self.activation = activation
        self.output = output
        self.weights: Floats = np.zeros(weight_count(sizes), dtype)
        self.gradient: Floats = np.zeros_like(self.weights)
        self.layers = self.as_layers(self.weights)
        self.layer_gradients = self.as_layers(self.gradient)
        self.sparse: SparseLayer | None = None
        self._buffers: dict[int, tuple[list[Floats], list[Floats]]] = {}

    @classmethod
    def of(cls, network: Network) -> "Backprop":
        """A trainable copy of a one-member network."""
        sizes = [network.weights[0].shape[1], *(layer.shape[2] for layer in network.weights)]
        backprop = cls(sizes, network.activation, network.output, network.weights[0].dtype.type)
        for layer, weights, biases in zip(
            backprop.layers, network.weights, network.biases, strict=True
        ):
            layer[:] = np.vstack([biases[0], weights[0]]).T
        if network.sparse_weights is not None:
            backprop.sparse = SparseLayer(network.sparse_weights[:, 0].copy())
        return backprop

    def as_layers(self, flat: Floats) -> list[Floats]:
        layers, start = [], 0
        for inputs, outputs in pairwise(self.sizes):
            end = start + (1 + inputs) * outputs
            layers.append(flat[start:end].reshape(outputs, 1 + inputs))
            start = end
        return layers

    def network(self, flat: Floats) -> Network:
        """A copy of these weights as a one-member network."""
        layers = [layer.T[None] for layer in self.as_layers(flat)]
        weights = [layer[:, 1:].copy() for layer in layers]
        biases = [layer[:, :1].copy() for layer in layers]
        sparse = None if self.sparse is None else self.sparse.weights[:, None].copy()
        return Network(weights, biases, self.activation, self.output, sparse)

    def run(
        self,
        inputs: Floats,
        loss_of: Callable[[Floats], float],
        dropout: Sequence[Floats] = (),
        sparse: Sparse | None = None,
    ) -> float:
        """Fill `gradient` for inputs [rows, 1 + inputs], and return the loss. Both are sums.

        `loss_of` turns the output sums into their gradient. `dropout` holds a factor
        [units, rows] for each hidden layer's outputs.
        """
        unit = UNITS[self.activation]
        hidden, deltas = self._buffers_for(len(inputs))
        signals = [inputs.T, *hidden]
        slopes = []
        # The first layer's share, then the outputs' where the sparse inputs reach them directly.
        from_sparse = None if self.sparse is None else self.sparse.forward(sparse).T
        for index, signal in enumerate(hidden):
            outputs = signal[1:]
            np.matmul(self.layers[index], signals[index], out=outputs)
            if from_sparse is not None and not index:
                outputs += from_sparse[: len(outputs)]
            unit.apply(outputs)
            slope = unit.slope(outputs)
            if dropout:
                outputs *= dropout[index]
                slope = slope * dropout[index]
            slopes.append(slope)
        np.matmul(self.layers[-1], signals[-1], out=deltas[-1])
        is_direct = from_sparse is not None and (not hidden or len(from_sparse) > self.sizes[1])
        if from_sparse is not None and is_direct:
            deltas[-1] += from_sparse[-self.sizes[-1] :]
        loss = loss_of(deltas[-1])

        for index in reversed(range(len(self.layers))):
            np.matmul(deltas[index], signals[index].T, out=self.layer_gradients[index])
            if index:
                np.matmul(self.layers[index][:, 1:].T, deltas[index], out=deltas[index - 1])
                deltas[index - 1] *= slopes[index - 1]
        if self.sparse is not None:
            reached = [deltas[0], deltas[-1]] if is_direct and hidden else [deltas[0]]
            self.sparse.backward(np.vstack(reached).T)
        return loss

    def _buffers_for(self, rows: int) -> tuple[list[Floats], list[Floats]]:
        if rows not in self._buffers:
            dtype = self.weights.dtype
            self._buffers[rows] = (
                [np.ones((1 + units, rows), dtype) for units in self.sizes[1:-1]],
                [np.empty((units, rows), dtype) for units in self.sizes[1:]],
            )
        return self._buffers[rows]
