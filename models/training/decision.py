"""The options that say which mistakes matter: `class_weight` and `decision`."""

import numpy as np

from bpserve.models.arrays import Floats
from bpserve.models.errors import InputError
from bpserve.models.evaluation.metrics import Cutoff, thresholds_for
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


def decided(data: Dataset, probabilities: Floats) -> Cutoff:
    """The cutoff that the options ask for, given held-out rows' probabilities."""
    decision, positive = data.options.decision, positive_class(data)
    if decision is None or decision.flag_rate is None:
        return Cutoff(positive, None if decision is None else decision.threshold)
    (threshold,) = thresholds_for([decision.flag_rate], probabilities[:, positive])
    return Cutoff(positive, threshold, decision.flag_rate)
