"""Clustering a hidden layer's activations into as few clusters as keep the network's answers."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from bpserve.models.arrays import Floats, Ints
from bpserve.models.fields.numeric import roundest_number

Decide = Callable[[Floats], Ints]
"""From a layer's activations [rows, units] to the network's answers."""

_FIRST_CLUSTERS = 8  # of each unit, so fine that the others' can be judged beside them
_CANDIDATE_EDGES = 20  # the time grows with their square; each edge is then placed exactly
_PRICES = (0.006, 0.002, 0.0007, 0.0002, 0.0)
"""The share of the rows that a cluster must put right, lowered until the answers are kept."""
_SWEEPS = 3


@dataclass(frozen=True)
class Clustering:
    edges: list[list[float]]
    """For each unit. An activation's cluster is the number of edges at or below it."""
    centres: list[list[float]]

    @property
    def sizes(self) -> list[int]:
        return list(map(len, self.centres))

    def clusters(self, activations: Floats) -> Ints:
        """[rows, units]"""
        pairs = zip(self.edges, activations.T, strict=True)
        return np.column_stack([np.searchsorted(edges, column, "right") for edges, column in pairs])

    def activations(self, clusters: Ints) -> Floats:
        pairs = zip(self.centres, clusters.T, strict=True)
        return np.column_stack([np.take(centres, column) for centres, column in pairs])


def cluster(activations: Floats, decide: Decide, wanted: float) -> tuple[Clustering, float]:
    """The coarsest clustering found that keeps the share `wanted` of the answers, or else the most
    faithful one; and the share that it keeps."""
    layer = _Layer(activations, decide)
    found: list[tuple[Clustering, float]] = []
    for price in _PRICES:
        layer.fit(max(price * len(activations), 0.5))
        found.append((layer.clustering(), layer.fidelity()))
        if found[-1][1] >= wanted:
            return found[-1]
    return max(found, key=lambda pair: pair[1] - 0.0003 * sum(pair[0].sizes))


class _Layer:
    """A cluster is a run of a unit's sorted activations, and its centre is their median."""

    def __init__(self, activations: Floats, decide: Decide) -> None:
        self._decide, self._answers = decide, decide(activations)
        self._orders = np.argsort(activations, axis=0, kind="stable").T
        self._sorted = np.sort(activations, axis=0).T.astype(np.float64)
        self._ranks = np.argsort(self._orders, axis=1)
        # Activations that differ only by rounding could fall on either side of an edge.
        self._starts = [
            np.flatnonzero(np.diff(one) > 1e-4 * (1 + np.abs(one[1:]))) + 1 for one in self._sorted
        ]
        self._cuts: list[Ints] = []

    def fit(self, price: float) -> None:
        units = range(len(self._sorted))
        self._cuts = [
            self._spaced(unit, np.arange(len(self._answers)), _FIRST_CLUSTERS) for unit in units
        ]
        for _ in range(_SWEEPS):
            before = list(self._cuts)
            for unit in units:
                self._cuts[unit] = self._best_cuts(unit, price)
                self._place_exactly(unit)
            if all(map(np.array_equal, before, self._cuts)):
                break

    def _spaced(self, unit: int, ranks: Ints, count: int) -> Ints:
        """Cuts at about equal steps through these ranks, from 0 to the number of rows."""
        starts, ends = self._starts[unit], [0, len(self._answers)]
        if len(starts) > count and len(ranks):
            wanted = np.sort(ranks)[np.arange(1, count) * len(ranks) // count]
            starts = starts[starts.searchsorted(wanted).clip(max=len(starts) - 1)]
        return np.union1d(starts if len(starts) <= count else starts[:0], ends)

    def _centres(self, unit: int, lows: Ints, highs: Ints) -> Floats:
        centres: Floats = self._sorted[unit, (lows + highs - 1) // 2]
        return centres

    def clustering(self) -> Clustering:
        edges, centres = [], []
        for unit, (cuts, values) in enumerate(zip(self._cuts, self._sorted, strict=True)):
            gaps = ((values[cut - 1], values[cut]) for cut in cuts[1:-1])
            edges.append(
                [
                    roundest_number(0.75 * low + 0.25 * high, 0.25 * low + 0.75 * high)[0]
                    for low, high in gaps
                ]
            )
            centres.append(self._centres(unit, cuts[:-1], cuts[1:]).tolist())
        return Clustering(edges, centres)

    def _clustered(self) -> Floats:
        """Each row's activations, moved to their centres."""
        columns = [
            self._centres(unit, cuts[:-1], cuts[1:]).repeat(np.diff(cuts))[self._ranks[unit]]
            for unit, cuts in enumerate(self._cuts)
        ]
        return np.column_stack(columns)

    def fidelity(self) -> float:
        return float(np.mean(self._decide(self._clustered()) == self._answers))

    def _best_cuts(self, unit: int, price: float) -> Ints:
        """Given the other units' clusters, by dynamic programming over candidate cuts."""
        clustered, ranks = self._clustered(), self._ranks[unit]
        wrong = ranks[self._decide(clustered) != self._answers]
        spread = (self._spaced(unit, some, _CANDIDATE_EDGES // 2) for some in (ranks, wrong))
        cuts = np.unique(np.concatenate([self._cuts[unit], *spread]))
        clustered[:, unit] = 0
        keys = clustered @ np.random.default_rng(0).normal(size=clustered.shape[1])
        _, firsts, others = np.unique(keys, return_index=True, return_inverse=True)
        classes, pieces = int(self._answers.max()) + 1, len(cuts) - 1
        cells = (
            (cuts.searchsorted(ranks, "right")) * len(firsts) + others
        ) * classes + self._answers
        below = np.bincount(cells, minlength=(pieces + 1) * len(firsts) * classes)
        below = below.reshape(pieces + 1, len(firsts), classes).cumsum(axis=0)

        lows, highs = np.triu_indices(pieces + 1, 1)
        runs, combinations = np.nonzero(below.sum(axis=2)[highs] - below.sum(axis=2)[lows])
        tried = clustered[firsts[combinations]]
        tried[:, unit] = self._centres(unit, cuts[lows], cuts[highs])[runs]
        said = self._decide(tried)
        is_class = said < classes
        runs, combinations, said = runs[is_class], combinations[is_class], said[is_class]
        kept = below[highs[runs], combinations, said] - below[lows[runs], combinations, said]
        gains = np.full((pieces + 1, pieces + 1), -np.inf)
        gains[lows, highs] = np.bincount(runs, kept, len(lows)) - price

        best, previous = np.zeros(pieces + 1), np.zeros(pieces + 1, np.intp)
        for end in range(1, pieces + 1):
            previous[end] = (best[:end] + gains[:end, end]).argmax()
            best[end] = best[previous[end]] + gains[previous[end], end]
        path = [pieces]
        while path[-1]:
            path.append(int(previous[path[-1]]))
        return cuts[path[::-1]]

    def _place_exactly(self, unit: int) -> None:
        """Move each cut to the very row at which the two clusters beside it do best."""
        cuts, clustered, starts = self._cuts[unit], self._clustered(), self._starts[unit]
        centres = self._centres(unit, cuts[:-1], cuts[1:])
        for index, pair in enumerate(pairwise(centres), 1):
            low, high = cuts[index - 1], cuts[index + 1]
            rows = self._orders[unit, low:high]
            tried, right = clustered[rows], []
            for centre in pair:
                tried[:, unit] = centre
                right.append(self._decide(tried) == self._answers[rows])
            places = starts[(low < starts) & (starts < high)]
            gains = (right[0].astype(int) - right[1]).cumsum()[places - low - 1]
            ties = places[gains == gains.max()]
            # Of equally good places, the widest gap is the likeliest to mean something.
            cuts[index] = ties[(self._sorted[unit, ties] - self._sorted[unit, ties - 1]).argmax()]
