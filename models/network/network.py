"""A trained network: members of one shape, stacked so that they answer together."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np

from bpserve.models.arrays import Floats, Sparse
from bpserve.models.network.activations import UNITS, Activation

Output = Literal["softmax", "logistic"]


class Inputs(NamedTuple):
    dense: Floats
    """[rows, inputs] float32"""
    sparse: Sparse | None = None
    """[rows, sparse inputs], of which a row has few that are not zero."""


@dataclass(frozen=True)
class Network:
    weights: list[np.ndarray]
    """[members, inputs, outputs] for each layer."""
    biases: list[np.ndarray]
    """[members, 1, outputs] for each layer."""
    activation: Activation
    output: Output
    """Logistic outputs are one for each class, or a single one for the second of two."""
    sparse_weights: np.ndarray | None = None
    """[sparse inputs, members, units]: to the first layer's units, and then, if there are more
    columns, straight to the outputs."""

    @property
    def members(self) -> int:
        return len(self.weights[0])

    @property
    def hidden_layers(self) -> list[int]:
        return [layer.shape[2] for layer in self.weights[:-1]]

    @property
    def links(self) -> int:
        return sum(int(np.count_nonzero(layer)) for layer in self._all_weights)

    @property
    def _all_weights(self) -> list[Floats]:
        return self.weights + ([] if self.sparse_weights is None else [self.sparse_weights])

    @cached_property
    def size(self) -> int:
        """The dense weights, each of which costs every record a multiplication."""
        return sum(layer.size for layer in self.weights)

    def input_strengths(self) -> Floats:
        """The summed size of each input's weights: the dense inputs, then the sparse ones."""
        dense: Floats = np.abs(self.weights[0]).sum(axis=(0, 2))
        if self.sparse_weights is None:
            return dense
        return np.append(dense, np.abs(self.sparse_weights).sum(axis=(1, 2), dtype=np.float32))

    def member(self, index: int) -> "Network":
        one, sparse = slice(index, index + 1), self.sparse_weights
        return replace(
            self,
            weights=[layer[one] for layer in self.weights],
            biases=[layer[one] for layer in self.biases],
            sparse_weights=None if sparse is None else sparse[:, one],
        )

    def compacted(self) -> "Network":
        """With its sparse weights, which are nearly all of its size, in half precision."""
        if self.sparse_weights is None:
            return self
        return replace(self, sparse_weights=self.sparse_weights.clip(-6e4, 6e4).astype(np.float16))

    def tempered(self, temperature: float) -> "Network":
        """The same network with its output sums divided."""
        weights = [*self.weights[:-1], self.weights[-1] / temperature]
        biases = [*self.biases[:-1], self.biases[-1] / temperature]
        sparse = self.sparse_weights
        if sparse is not None:
            sparse = sparse.copy()
            sparse[:, :, self.hidden_layers[0] if self.hidden_layers else 0 :] /= temperature
        return replace(self, weights=weights, biases=biases, sparse_weights=sparse)

    @cached_property
    def sparse_matrix(self) -> Floats:
        """[sparse inputs, members * units], at the precision of the other weights."""
        assert self.sparse_weights is not None
        dtype, count = self.weights[0].dtype, len(self.sparse_weights)
        return self.sparse_weights.astype(dtype, copy=False).reshape(count, -1)

    def sparse_sums(self, sparse: Sparse) -> tuple[Floats, Floats]:
        """What sparse inputs add to the first layer's sums, and to the outputs' if they reach
        them directly, as [members, rows, units]."""
        assert self.sparse_weights is not None
        _, members, width = self.sparse_weights.shape
        sums = sparse @ self.sparse_matrix
        sums, first = sums.reshape(-1, members, width).swapaxes(0, 1), self.weights[0].shape[2]
        return sums[:, :, :first], sums[:, :, first:]

    def layer_outputs(self, inputs: Inputs) -> list[Floats]:
        """Each hidden layer's activations, then the output sums, as [members, rows, units]."""
        outputs = [inputs.dense @ self.weights[0]]
        outputs[0] += self.biases[0]
        direct = None
        if inputs.sparse is not None:
            first, direct = self.sparse_sums(inputs.sparse)
            outputs[0] += first
        for weights, biases in zip(self.weights[1:], self.biases[1:], strict=True):
            UNITS[self.activation].apply(outputs[-1])
            outputs.append(outputs[-1] @ weights)
            outputs[-1] += biases
        if direct is not None and direct.size:
            outputs[-1] += direct
        return outputs

    def scores_from(self, layer: int, activations: Floats) -> Floats:
        """What the later layers of a one-member network make of a hidden layer's activations."""
        later = slice(layer + 1, None)
        tail = Network(self.weights[later], self.biases[later], self.activation, self.output)
        return tail.scores(Inputs(activations))

    def scores(self, inputs: Inputs) -> Floats:
        """[rows, classes]: the members' mean, whose softmax is the class probabilities."""
        sums = self.layer_outputs(inputs)[-1]
        mean: Floats = sums[0] if len(sums) == 1 else np.add.reduce(sums) / len(sums)
        if self.output == "softmax":
            return mean
        if mean.shape[1] == 1:
            return np.hstack([np.zeros_like(mean), mean])
        log_outputs: Floats = -np.logaddexp(0, -mean)
        return log_outputs


def softmax(scores: Floats) -> Floats:
    """Float64 probabilities from [rows, classes] scores."""
    # NumPy reduces a long axis much faster than a short one.
    by_class = scores.T.astype(np.float64, order="C")
    by_class -= np.maximum.reduce(by_class)
    np.exp(by_class, out=by_class)
    by_class /= np.add.reduce(by_class)
    return by_class.T


def stack(members: list[Network]) -> Network:
    weights = map(np.concatenate, zip(*(member.weights for member in members), strict=True))
    biases = map(np.concatenate, zip(*(member.biases for member in members), strict=True))
    sparse = [member.sparse_weights for member in members if member.sparse_weights is not None]
    return replace(
        members[0],
        weights=list(weights),
        biases=list(biases),
        sparse_weights=np.concatenate(sparse, axis=1) if sparse else None,
    )
