"""The options that say which mistakes matter: `class_weight` and `decision`."""

import numpy as np

from bpserve.models.arrays import Floats
from bpserve.models.errors import InputError
from bpserve.models.table.labels import class_index
from bpserve.models.training.dataset import Dataset


def class_weights(data: Dataset) -> Floats | None:
    """A weight for each class, scaled so that the rows' mean is 1."""
    given = data.options.class_weight
    if given is None:
        return None
    counts = np.bincount(data.labels)
    weights = 1 / counts if given == "balanced" else np.ones(len(counts))
    if given != "balanced":
        for label, weight in given.items():
            weights[class_index(label, data.classes, "class_weight")] = max(weight, 1e-6)
    scaled: Floats = (weights * counts.sum() / (weights @ counts)).astype(np.float32)
    return scaled


def positive_class(data: Dataset) -> int:
    decision = data.options.decision
    if decision is None:
        counts = np.bincount(data.labels)
        return int(counts[1] <= counts[0])
    if len(data.classes) != 2:
        raise InputError("invalid_option", f"decision needs two classes, not {len(data.classes)}.")
    if (decision.threshold is None) == (decision.flag_rate is None):
        raise InputError("invalid_option", 'decision takes one of "threshold" and "flag_rate".')
    return class_index(decision.positive, data.classes, "decision.positive")


def threshold(data: Dataset, positive_probabilities: Floats) -> float | None:
    decision = data.options.decision
    if decision is None or decision.flag_rate is None:
        return None if decision is None else decision.threshold
    # Midway between two levels, so that the last bits of a probability cannot change an answer.
    levels, counts = np.unique(positive_probabilities.round(6), return_counts=True)
    rates = 1 - counts.cumsum() / counts.sum()
    level = int(np.abs(rates[:-1] - decision.flag_rate).argmin()) if len(levels) > 1 else 0
    return float(levels[level : level + 2].mean())
