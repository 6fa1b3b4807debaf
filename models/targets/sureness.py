"""The confidence above which answers are at least as often right as the caller asks."""

import math

import numpy as np
from typing_extensions import TypedDict

from bpserve.models.arrays import Bools, Floats, Ints
from bpserve.models.rounding import round_metric
from bpserve.models.targets.metrics import clustered_variance

RISK = 0.1
"""The chance that the promise is broken by the luck of the reserved rows."""

_STEPS = 100


class Sure(TypedDict):
    accuracy: float
    min_confidence: float
    coverage: float


def fewest_rows(target: float) -> int:
    """That could prove the target, if every one were right."""
    return math.ceil(math.log(RISK) / math.log(target))


def most_promising(target: float, confidence: Floats, right: Bools, reserved: int) -> float:
    """The share of answers at which `reserved` other rows would most likely prove the target."""
    errors = np.cumsum(~right[np.argsort(-confidence, kind="stable")]) + 0.5
    counts = np.arange(1, len(right) + 1)
    rates, rows = errors / counts, counts * reserved / len(right)
    margins = (1 - target - rates) * np.sqrt(rows)
    margins[rows < min(fewest_rows(target), reserved)] = -np.inf
    return float(counts[margins.argmax()] / len(right))


def find_sure(
    target: float, start: float, confidence: Floats, right: Bools, groups: Ints
) -> Sure | None:
    """Test ever larger shares from `start`, and stop at the first that fails.

    Since the order was fixed without these rows' labels, the tests together risk only `RISK`. A
    record that may never be sure has the confidence 0.
    """
    from scipy.special import betainc

    ordered, found = np.sort(confidence)[::-1], None
    for share in np.linspace(start, 1, 1 + math.ceil((1 - start) * _STEPS)):
        # Rounded down, so that the last bits of a probability cannot move these rows across it.
        threshold = math.floor(ordered[math.ceil(share * len(ordered) - 1e-9) - 1] * 1e6) / 1e6
        chosen = confidence >= max(threshold, 1e-6)
        if not chosen.any():
            break
        inflation = _variance_inflation(right[chosen], groups[chosen])
        hits, misses = right[chosen].sum() / inflation, (~right[chosen]).sum() / inflation
        if not hits or betainc(hits, misses + 1, target) > RISK:  # Clopper and Pearson's bound
            break
        lowest = math.floor(confidence[chosen].min() * 1e6) / 1e6
        found = Sure(accuracy=target, min_confidence=lowest, coverage=round_metric(chosen.mean()))
    return found


def _variance_inflation(right: Bools, groups: Ints) -> float:
    """Rows of one group tend to be wrong together, and so count for fewer."""
    spread = float(right.var()) * len(right)
    return max(clustered_variance(right - right.mean(), groups) / spread, 1.0) if spread else 1.0
