"""A field's histogram in training, against which drift is measured."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bpserve.models.arrays import Floats


@dataclass(frozen=True)
class Profile:
    edges: list[float]
    shares: list[float]
    """The first bin holds the missing values."""


@dataclass(frozen=True)
class Shift:
    shares: Floats
    """Of new rows, in the profile's bins."""
    details: dict[str, Any] = field(default_factory=dict)


def decile_profile(numbers: Floats) -> Profile:
    known = np.sort(numbers[~np.isnan(numbers)])
    edges = np.unique(known[np.arange(1, 10) * len(known) // 10]).tolist() if len(known) else []
    return Profile(edges, shares_between(edges, numbers).tolist())


def shares_between(edges: list[float], numbers: Floats) -> Floats:
    # A value on an edge gets a bin of its own, so that a field of few values is told apart.
    place = np.searchsorted(edges, numbers) + np.searchsorted(edges, numbers, "right")
    bins = np.where(np.isnan(numbers), 0, 1 + place)
    return np.bincount(bins, minlength=2 * len(edges) + 2) / len(numbers)
