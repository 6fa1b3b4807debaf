"""Finding the values of a number at which the classes change sharply."""

import heapq

import numpy as np

from bpserve.models.arrays import Bools, Floats, Ints

_MOST_STEPS = 24  # each is one more input
_MOST_CANDIDATES = 512  # more place a step more exactly, and take longer


def find_steps(ordered: Floats, labels: Ints, row_sets: list[Bools]) -> list[Ints]:
    """For each set of rows, the positions in the sorted numbers where a new value starts and a
    step pays for itself on those rows."""
    starts = np.flatnonzero(np.diff(ordered)) + 1
    starts = starts[:: 1 + len(starts) // _MOST_CANDIDATES]
    edges = np.concatenate([[0], starts, [len(ordered)]])
    class_count = int(labels.max()) + 1
    cells = np.repeat(np.arange(len(edges) - 1), np.diff(edges)) * class_count + labels
    size = (len(edges) - 1) * class_count
    counts = (np.bincount(cells[rows], minlength=size) for rows in row_sets)
    return [edges[_paying_cuts(one.reshape(-1, class_count))] for one in counts]


def _paying_cuts(counts: Ints) -> Ints:
    """A cut must gain more log-likelihood than it costs to describe, so noise yields none."""
    below = np.vstack([np.zeros(counts.shape[1]), counts.cumsum(axis=0)])
    cuts: list[int] = []
    candidates: list[tuple[float, int, int, int]] = []

    def consider(low: int, high: int) -> None:
        whole = below[high] - below[low]
        if high - low < 2 or np.count_nonzero(whole) < 2:
            return
        left = below[low + 1 : high] - below[low]
        gains = _likelihood(left) + _likelihood(whole - left) - _likelihood(whole[None])
        best = int(gains.argmax())
        cost = np.log(high - low) + np.count_nonzero(whole) / 2 * np.log(whole.sum())
        if gains[best] > cost:
            heapq.heappush(candidates, (-gains[best], low, low + 1 + best, high))

    consider(0, len(counts))
    while candidates and len(cuts) < _MOST_STEPS:
        _, low, cut, high = heapq.heappop(candidates)
        cuts.append(cut)
        consider(low, cut)
        consider(cut, high)
    return np.array(cuts, np.intp)


def _likelihood(counts: Floats) -> Floats:
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    likelihood: Floats = (counts * np.log(shares + 1e-300)).sum(axis=1)
    return likelihood
