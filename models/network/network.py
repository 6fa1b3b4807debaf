"""A trained network: members of one shape, stacked so that they answer together."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from bpserve.models.arrays import Floats
from bpserve.models.network.activations import UNITS
from bpserve.models.options import Activation

Output = Literal["softmax", "logistic"]


@dataclass(frozen=True)
class Network:
    weights: list[np.ndarray]
    """[members, inputs, outputs] for each layer."""
    biases: list[np.ndarray]
    """[members, 1, outputs] for each layer."""
    activation: Activation
    output: Output
    """Logistic outputs are one for each class, or a single one for the second of two."""

    @property
    def members(self) -> int:
        return len(self.weights[0])

    @property
    def hidden_layers(self) -> list[int]:
        return [layer.shape[2] for layer in self.weights[:-1]]

    @property
    def links(self) -> int:
        return sum(int(np.count_nonzero(layer)) for layer in self.weights)

    @cached_property
    def size(self) -> int:
        return sum(layer.size for layer in self.weights)

    def sharpened(self, factor: float) -> "Network":
        """The same network with its output sums multiplied."""
        weights = [*self.weights[:-1], self.weights[-1] * factor]
        return replace(self, weights=weights, biases=[*self.biases[:-1], self.biases[-1] * factor])

    def layer_outputs(self, inputs: Floats) -> list[Floats]:
        """Each hidden layer's activations, then the output sums, as [members, rows, units]."""
        outputs: list[Floats] = []
        for weights, biases in zip(self.weights, self.biases, strict=True):
            if outputs:
                inputs = outputs[-1]
                UNITS[self.activation].apply(inputs)
            sums = inputs @ weights
            sums += biases
            outputs.append(sums)
        return outputs

    def scores(self, inputs: Floats) -> Floats:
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
    return replace(members[0], weights=list(weights), biases=list(biases))
