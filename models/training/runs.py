"""Rows that follow each other, as in a log: a random split would test on near-copies."""

from dataclasses import dataclass

import numpy as np

from bpserve.models.arrays import Bools, Ints
from bpserve.models.encoding.values import Values
from bpserve.models.targets.target import Target
from bpserve.models.training.groups import excess_agreement

_FAR_BEYOND_CHANCE = 0.15
_RUNS_OF_A_SORTED_CLASS = 3  # such as a training file and a test file, joined
_BLOCK_REACHES = 8  # longer blocks lose fewer rows at their edges, but there are fewer to judge by
_FEWEST_BLOCKS = 12
_MOST_BLOCKS = 400
_BLOCKS_OF_A_RECORDING = 5
_BLOCKS_OF_A_SORTED_CLASS = 50
_DRIFTING = 0.6  # neighbours that differ by less than this share of distant rows are one signal


@dataclass(frozen=True)
class Runs:
    blocks: Ints
    """For each row, the number of its contiguous block."""
    is_inner: Bools
    """Whether a row lies far enough from its block's ends to be judged."""
    is_sorted_by_class: bool


def find_runs(order: Ints, target: Target, values: Values) -> Runs | None:
    """Blocks to hold out, if neighbours in this order share a class far beyond chance."""
    if excess_agreement(order[:-1], order[1:], target) < _FAR_BEYOND_CHANCE:
        return None
    rows, labels, counts = len(order), target.labels, target.counts
    ordered = labels[order]
    blocks, is_inner = np.empty(rows, np.intp), np.ones(rows, bool)
    if np.count_nonzero(np.diff(ordered)) < _RUNS_OF_A_SORTED_CLASS * len(counts):
        # Each block takes a stretch of every class, or holding it out would hold out a class.
        by_class = order[np.argsort(ordered, kind="stable")]
        ranks = np.arange(rows) - np.repeat(counts.cumsum() - counts, counts)
        count = (
            _BLOCKS_OF_A_RECORDING
            if _drifts(values, by_class, labels)
            else _BLOCKS_OF_A_SORTED_CLASS
        )
        blocks[by_class] = (ranks + 0.5) * count / np.repeat(counts, counts)
        return Runs(blocks, is_inner, is_sorted_by_class=True)
    reach = _reach(target.take(order))
    count = min(max(rows // (_BLOCK_REACHES * reach), _FEWEST_BLOCKS), _MOST_BLOCKS)
    blocks[order], place = np.divmod(np.arange(rows) * count, rows)
    edge = min(reach * count, rows // _BLOCK_REACHES)
    is_inner[order] = (edge <= place) & (place < rows - edge)
    return Runs(blocks, is_inner, is_sorted_by_class=False)


def _reach(target: Target) -> int:
    """The distance in rows at which most of the neighbours' likeness is gone."""

    def excess(lag: int) -> float:
        return float(target.agree(slice(lag, None), slice(-lag)).mean()) - target.chance_agreement

    lag, faint = 2, excess(1) / 4
    while lag < len(target) / _FEWEST_BLOCKS and excess(lag) > faint:
        lag *= 2
    return lag


def _drifts(values: Values, order: Ints, labels: Ints) -> bool:
    """Whether, within a class, most numbers change only a little from one row to the next."""
    pairs = np.flatnonzero(np.diff(labels[order]) == 0)[:: 1 + len(order) // 5_000]
    first, second = values.take(order[pairs]), values.take(order[pairs + 1])
    # Rows a third of a class further on, most of which are still of that class.
    far = second.take(np.roll(np.arange(len(pairs)), len(pairs) // (3 * labels.max() + 3)))
    changes = []
    for other in (second, far):
        parts = zip([first.numbers, *first.arrays], [other.numbers, *other.arrays], strict=True)
        numeric = [(one - two) for one, two in parts if one.dtype.kind == "f"]
        changes.append(np.nansum(np.abs(np.hstack(numeric)), axis=0))
    varies = changes[1] > 0
    return bool(varies.any() and np.median(changes[0][varies] / changes[1][varies]) < _DRIFTING)
