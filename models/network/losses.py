"""Losses. Each turns output sums [outputs, rows] into their gradient, in place."""

from collections.abc import Callable

import numpy as np

from bpserve.models.arrays import Floats, Ints
from bpserve.models.network.activations import logistic
from bpserve.models.network.network import Output


def cross_entropy(labels: Ints, row_weights: Floats | None, sums: Floats) -> float:
    """The summed log loss of a softmax."""
    sums -= np.maximum.reduce(sums)
    hit = labels == np.arange(len(sums))[:, None]
    own = np.add.reduce(sums * hit)
    np.exp(sums, out=sums)
    totals = np.add.reduce(sums)
    sums /= totals
    sums -= hit
    return _weigh(sums, np.log(totals) - own, row_weights)


def squared_error(labels: Ints, row_weights: Floats | None, sums: Floats) -> float:
    """Half the summed squared error of logistic outputs."""
    logistic(sums)
    errors = sums - (labels if len(sums) == 1 else labels == np.arange(len(sums))[:, None])
    sums *= 1 - sums
    sums *= errors
    return _weigh(sums, np.add.reduce(errors * errors), row_weights) / 2


def _weigh(gradient: Floats, losses: Floats, row_weights: Floats | None) -> float:
    if row_weights is not None:
        gradient *= row_weights
        losses *= row_weights
    return float(np.add.reduce(losses))


LOSSES: dict[Output, Callable[[Ints, Floats | None, Floats], float]] = {
    "softmax": cross_entropy,
    "logistic": squared_error,
}
