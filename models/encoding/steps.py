"""Finding the values of a number at which the classes change sharply."""

import heapq

import numpy as np

from bpserve.models.arrays import Floats, Ints

_MOST_CUTS = 24
_MOST_CANDIDATES = 512


def class_cuts(ordered: Floats, labels: Ints) -> Ints:
    """Positions in the sorted numbers where a new value starts and a cut pays for itself.

    A cut must gain more log-likelihood than it costs to describe, so noise yields none, and
    held-out figures are not flattered although the cuts have seen every label.
    """
    starts = np.flatnonzero(np.diff(ordered)) + 1
    starts = starts[:: 1 + len(starts) // _MOST_CANDIDATES]
    edges = np.concatenate([[0], starts, [len(ordered)]])
    class_count = int(labels.max()) + 1
    cell = np.repeat(np.arange(len(edges) - 1), np.diff(edges)) * class_count + labels
    counts = np.bincount(cell, minlength=(len(edges) - 1) * class_count).reshape(-1, class_count)
    below = np.vstack([np.zeros(class_count), counts.cumsum(axis=0)])

    cuts: list[int] = []
    candidates: list[tuple[float, int, int, int]] = []

    def consider(low: int, high: int) -> None:
        if high - low < 2:
            return
        whole = below[high] - below[low]
        left = below[low + 1 : high] - below[low]
        gains = _likelihood(left) + _likelihood(whole - left) - _likelihood(whole[None])
        best = int(gains.argmax())
        cost = np.log(high - low) + np.count_nonzero(whole) / 2 * np.log(whole.sum())
        if gains[best] > cost:
            heapq.heappush(candidates, (-gains[best], low, low + 1 + best, high))

    consider(0, len(edges) - 1)
    while candidates and len(cuts) < _MOST_CUTS:
        _, low, cut, high = heapq.heappop(candidates)
        cuts.append(cut)
        consider(low, cut)
        consider(cut, high)
    return edges[np.array(cuts, np.intp)]


def _likelihood(counts: Floats) -> Floats:
    shares = counts / counts.sum(axis=1, keepdims=True)
    likelihood: Floats = (counts * np.log(shares + 1e-300)).sum(axis=1)
    return likelihood
