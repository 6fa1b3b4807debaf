"""Rules for turning a gradient into a weight update. Each may overwrite the gradient."""

import math
from typing import Literal, Protocol

import numpy as np

from bpserve.models.arrays import Floats
from bpserve.models.network.backprop import Backprop

OptimiserName = Literal["muon", "adam", "descent"]

# A dead unit's moments would decay into denormal numbers, which are very slow to work with.
_FLUSH_STEPS = 64


class Optimiser(Protocol):
    def step(self, weights: Floats, gradient: Floats, rate: float) -> None: ...


class GradientDescent:
    """change = momentum * previous change - rate * gradient"""

    def __init__(self, weights: Floats, momentum: float) -> None:
        self.momentum = momentum
        self.change = np.zeros_like(weights)

    def step(self, weights: Floats, gradient: Floats, rate: float) -> None:
        gradient *= rate
        if self.momentum:
            self.change *= self.momentum
            self.change += gradient
            gradient = self.change
        weights -= gradient


class Adam:
    """Adam, arranged for few passes over the weights, which cost as much as the products do:
    the moments are plain decayed sums, and their constants are folded into the rate."""

    _SECOND_DECAY = 0.95
    _FLOOR = 1e-11  # stands in for epsilon
    _BLOCK = 32_768  # weights that stay in the cache through all the passes

    def __init__(self, weights: Floats, momentum: float) -> None:
        self.momentum = momentum
        self.first = np.zeros_like(weights)
        self.second = np.full_like(weights, self._FLOOR)
        parts = [slice(at, at + self._BLOCK) for at in range(0, weights.size, self._BLOCK)]
        self._blocks = [(part, self.first[part], self.second[part]) for part in parts]
        self.steps = 0

    def step(self, weights: Floats, gradient: Floats, rate: float) -> None:
        self.steps += 1
        if self.steps % _FLUSH_STEPS == 0:
            self.first *= np.abs(self.first) > 1e-20
            self.second += self._FLOOR
        first_total = (1 - self.momentum**self.steps) / (1 - self.momentum)
        second_total = (1 - self._SECOND_DECAY**self.steps) / (1 - self._SECOND_DECAY)
        size = rate * math.sqrt(second_total) / first_total
        for part, first, second in self._blocks:
            change = gradient[part]
            first *= self.momentum
            first += change
            np.square(change, out=change)
            second *= self._SECOND_DECAY
            second += change
            np.sqrt(second, out=change)
            np.divide(first, change, out=change)
            change *= size
            weights[part] -= change


class Muon:
    """Momentum whose update to each hidden layer is made nearly orthogonal (Jordan and others,
    2024), so that correlated inputs, such as a number's pieces, learn as fast as independent ones.
    The output layer, which has too few rows for that, uses Adam."""

    _SIZE = 0.3  # of a typical entry of the update, as under Adam
    _POLYNOMIAL = (3.4445, -4.775, 2.0315)

    def __init__(self, backprop: Backprop, momentum: float) -> None:
        self.momentum = momentum
        self._split = backprop.weights.size - backprop.layers[-1].size
        self._output = Adam(backprop.weights[self._split :], momentum)
        self._velocity = np.zeros(self._split, backprop.weights.dtype)
        self._hidden = list(zip(backprop.layers, backprop.layer_gradients, strict=True))[:-1]

    def step(self, weights: Floats, gradient: Floats, rate: float) -> None:
        self._output.step(weights[self._split :], gradient[self._split :], rate)
        hidden = gradient[: self._split]
        self._velocity += hidden
        self._velocity *= self.momentum
        if self._output.steps % _FLUSH_STEPS == 0:
            self._velocity += 1e-12
        hidden += self._velocity
        for layer, direction in self._hidden:
            size = rate * self._SIZE * math.sqrt(max(layer.shape))
            if len(layer) <= layer.shape[1]:
                layer -= self._whitener(direction @ direction.T, size) @ direction
            else:
                layer -= direction @ self._whitener(direction.T @ direction, size)

    def _whitener(self, gram: Floats, size: float) -> Floats:
        """Roughly size / sqrt(gram): two Newton-Schulz steps, taken on the small square matrix."""
        norm = math.sqrt(np.vdot(gram, gram)) + 1e-20
        gram *= 1 / norm
        first = self._polynomial(gram)
        whitener = self._polynomial(first @ gram @ first) @ first
        whitener *= size / math.sqrt(norm)
        return whitener

    def _polynomial(self, gram: Floats) -> Floats:
        constant, linear, square = self._POLYNOMIAL
        result = gram @ gram
        result *= square
        result += linear * gram
        result.ravel()[:: len(result) + 1] += constant
        return result


def new_optimiser(name: OptimiserName, backprop: Backprop, momentum: float) -> Optimiser:
    if name == "muon":
        return Muon(backprop, momentum)
    return (Adam if name == "adam" else GradientDescent)(backprop.weights, momentum)
