"""Scaling scores so that their probabilities match how often they come true."""

import numpy as np

from bpserve.models.arrays import Floats, Ints
from bpserve.models.network.network import softmax


def fit_temperature(
    scores: Floats, labels: Ints, row_weights: Floats | None, unseen_errors: float = 0.0
) -> tuple[float, float]:
    """The divisor of [rows, classes] scores with the least log loss, and that loss.

    As in Platt's scaling, `unseen_errors` rows' worth of the labels go to each row's nearest rival.
    """
    margins = (scores - scores[np.arange(len(labels)), labels, None]).astype(np.float64, order="F")
    weights = np.ones(len(labels)) if row_weights is None else row_weights / row_weights.mean()
    doubt = 0.0
    if unseen_errors:
        is_own = labels[:, None] == np.arange(scores.shape[1])
        leads = -np.where(is_own, -np.inf, margins).max(axis=1)
        doubt = unseen_errors * float(np.average(leads, weights=weights))
    factor = 1.0  # the loss is convex in the temperature's inverse
    for _ in range(8):
        expected = softmax(factor * margins) * margins
        mean = expected.sum(axis=1)
        # One row's worth of pull towards 1 keeps rows that are all right from asking for infinity.
        slope = weights @ mean + doubt + (factor - 1)
        curvature = weights @ ((expected * margins).sum(axis=1) - mean * mean) + 1
        previous = factor
        factor = min(max(factor - slope / curvature, factor / 2), factor * 2)
        if abs(factor - previous) < 0.02 * previous:
            break
    likelihood = softmax(factor * margins)[np.arange(len(labels)), labels]
    return float(1 / factor), float(-weights @ np.log(likelihood.clip(1e-15)) / len(labels))
