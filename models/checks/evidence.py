"""What a check is given, and what it gives."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

from bpserve.models.training.calibration import Calibrated
from bpserve.models.training.setup import Setup


class Evidence(NamedTuple):
    setup: Setup
    final: Calibrated
    """The classifier that will be stored."""
    accuracy: float
    """Of the likeliest class, before any pruning, for a refitted network to be compared with."""


class Finding(NamedTuple):
    code: str
    message: str
    field: str | None = None


Check = Callable[[Evidence], Iterator[Finding]]
