"""Whether a column follows the order of the rows."""

import numpy as np

from bpserve.models.arrays import Floats


def rises_and_falls(numbers: Floats) -> tuple[int, int]:
    """How often a number is above the one before it, and how often below. Gaps are passed over."""
    steps = np.diff(numbers[~np.isnan(numbers)])
    return int(np.count_nonzero(steps > 0)), int(np.count_nonzero(steps < 0))
