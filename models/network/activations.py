"""Hidden-unit functions. Each works in place, and gives its slope from its own output."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np

from bpserve.models.arrays import Floats

Activation = Literal["relu", "tanh", "logistic"]

_ZEROS = np.zeros(1 << 18, np.float32)


class Unit(NamedTuple):
    apply: Callable[[Floats], Any]
    slope: Callable[[Floats], Any]


def _relu(sums: Floats) -> None:
    # NumPy's maximum is five times as fast against an array as against a scalar.
    zero = _ZEROS[: sums.size].reshape(sums.shape) if sums.size <= _ZEROS.size else 0
    np.maximum(sums, zero, out=sums)


def logistic(sums: Floats) -> None:
    """1 / (1 + exp(-x)), by way of tanh, which cannot overflow."""
    sums *= 0.5
    np.tanh(sums, out=sums)
    sums *= 0.5
    sums += 0.5


UNITS: dict[Activation, Unit] = {
    "relu": Unit(_relu, lambda output: output > 0),
    "tanh": Unit(lambda sums: np.tanh(sums, out=sums), lambda output: 1 - output * output),
    "logistic": Unit(logistic, lambda output: output * (1 - output)),
}
