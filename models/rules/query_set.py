"""The rows about which the network is asked: real ones, and made-up ones that fill the gaps."""

import math
from dataclasses import dataclass

import numpy as np

from bpserve.models.arrays import Bools, Floats, Ints
from bpserve.models.encoding.values import Values

_MOST_ENUMERATED = 20_000
_MOST_LEVELS = 12  # a number with more is a measurement, whose next value may be a new one
_DENSE = 0.2
_MOST_REAL = 24_000
_ENOUGH = 36_000


@dataclass(frozen=True)
class QuerySet:
    values: Values
    weights: Floats
    is_real: Bools
    """Whether such a row is known to occur."""


def query_set(real: Values, rng: np.random.Generator) -> QuerySet:
    real = real.take(rng.permutation(len(real))[:_MOST_REAL])
    everything = enumerated(real, np.arange(len(real.columns())))
    if everything is not None and _are_dense(real, len(everything)):
        both = Values.joined([real, everything])
        weights = np.ones(len(both))
        return QuerySet(both, weights, weights > 0)
    copies = min(_ENOUGH // len(real), 10)
    if real.arrays or not copies or not real.numbers.shape[1]:
        return QuerySet(real, np.ones(len(real)), np.ones(len(real), bool))
    nearby = _jittered(real, copies, rng)
    weights = np.concatenate([np.ones(len(real)), np.full(len(nearby), min(4 / copies, 1))])
    return QuerySet(Values.joined([real, nearby]), weights, np.arange(len(weights)) < len(real))


def enumerated(real: Values, features: Ints) -> Values | None:
    """Every combination of these features' values, if they are few. The other features are as in
    the first row."""
    numbers, codes = real.numbers.shape[1], real.codes.shape[1]
    if features.max() >= numbers + codes:
        return None
    columns = real.columns()
    levels = [np.unique(columns[feature]) for feature in features]
    combinations = math.prod(map(len, levels))
    counts = (
        len(level) for level, feature in zip(levels, features, strict=True) if feature < numbers
    )
    if combinations > _MOST_ENUMERATED or max(counts, default=0) > _MOST_LEVELS:
        return None
    grid, places = real.take(np.zeros(combinations, np.intp)), np.arange(combinations)
    columns = grid.columns()
    for feature, level in zip(features, levels, strict=True):
        places, place = np.divmod(places, len(level))
        columns[feature][:] = level[place]
    return grid


def _are_dense(real: Values, combinations: int) -> bool:
    """Whether the real rows show so many combinations that the rest must occur too."""
    seen = np.unique(np.nan_to_num(np.hstack([real.numbers, real.codes]), nan=math.pi), axis=0)
    return len(seen) >= _DENSE * combinations


def _jittered(real: Values, copies: int, rng: np.random.Generator) -> Values:
    """Copies whose numbers have moved a little in rank. Categories stay: swapping them would make
    records that cannot occur, and rules to cover those."""
    copied = real.take(np.tile(np.arange(len(real)), copies))
    reach = min(1.6 / math.sqrt(len(real)), 0.1)
    for column, original in zip(copied.numbers.T, real.numbers.T, strict=True):
        ordered, known = np.sort(original[~np.isnan(original)]), ~np.isnan(column)
        low, high = (ordered.searchsorted(column[known], side) for side in ("left", "right"))
        ranks = rng.uniform(low, high) + rng.normal(0, reach * len(ordered), len(low))
        column[known] = ordered[ranks.clip(0, len(ordered) - 1).astype(int)]
    return copied
