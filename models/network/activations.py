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

    def secants(self, sums: Floats) -> Floats:
        """Applies the unit, and gives its rise over its run between neighbours on axis 1."""
        if self.apply is _relu:  # the share of the run that lies above zero
            sizes = np.abs(sums)
            _relu(sums)
            runs = sizes[:, 1:] + sizes[:, :-1]
            runs += 1e-30
            secants: Floats = sums[:, 1:] + sums[:, :-1]
            secants /= runs
            return secants
        runs = sums[:, 1:] - sums[:, :-1]
        self.apply(sums)
        is_flat = np.abs(runs) < 1e-6
        secants = (sums[:, 1:] - sums[:, :-1]) / (runs + is_flat)
        return np.where(is_flat, self.slope(sums[:, 1:]), secants)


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
