"""Finding one rule: the box of inputs that gains the most."""

import numpy as np

from bpserve.models.arrays import Bools, Floats, Ints
from bpserve.models.fields.values import MISSING, UNKNOWN
from bpserve.models.rules.space import Box, Space


def climb(space: Space, box: Box, gains: Floats, price: float, most_steps: int = 30) -> Box:
    """Add, change or drop one axis's test at a time, while the gains inside outgrow the price."""
    rows = np.flatnonzero(gains)
    bins, gains, box = space.bins.take(rows, axis=1), gains[rows], dict(box)
    failing = {axis: ~allowed.take(bins[axis]) for axis, allowed in box.items()}
    for _ in range(most_steps):
        failures = sum(failing.values(), np.zeros(len(rows), np.int16))
        inside, near = np.flatnonzero(failures == 0), np.flatnonzero(failures == 1)
        inside_gains = gains[inside]
        total = inside_gains.sum()
        best = 1e-9
        change: tuple[int, Bools | None] | None = None
        for index, axis in enumerate(space.axes):
            sums = np.bincount(bins[index].take(inside), inside_gains, axis.size).astype(float)
            now = total
            if index in box:
                now = total - price * axis.cost(box[index])
                kept_out = near[failing[index].take(near)]
                sums += np.bincount(bins[index].take(kept_out), gains[kept_out], axis.size)
                if sums.sum() - now > best:
                    best, change = sums.sum() - now, (index, None)
            if np.maximum(sums, 0).sum() - price - now > best:
                allowed, value = axis.best_test(sums, price)
                if value - now > best:
                    best, change = value - now, (index, allowed)
        if change is None:
            break
        index, test = change
        if test is None:
            del box[index], failing[index]
        else:
            box[index], failing[index] = test, ~test.take(bins[index])
    return box


def close_in(space: Space, gains: Floats, price: float) -> Box:
    """Start from everything, and count the losses inside in full only by degrees.

    Counted in full at once, they would make the best first test one that shuts out every row.
    """
    wins, losses = np.maximum(gains, 0), np.minimum(gains, 0)
    box: Box = {}
    share = min(wins.sum() / max(-losses.sum(), 1e-12), 1)
    while share < 1:
        box = climb(space, box, wins + share * losses, price, most_steps=2)
        share *= 2.5
    return climb(space, box, gains, price)


def around(space: Space, rows: Ints) -> Box:
    """A box that holds most of these rows."""
    box: Box = {}
    for index, axis in enumerate(space.axes):
        bins = np.sort(space.bins[index, rows])
        known = bins[bins != MISSING]
        if len(known) <= len(bins) / 2:
            box[index] = axis.interval(MISSING, MISSING)
        elif axis.is_number:
            trim, margin = len(known) // 20, axis.size // 20
            first, last = max(known[trim] - margin, 1), known[-1 - trim] + margin
            if first > 1 or last < axis.size - 1:
                box[index] = axis.interval(first, last)
        else:
            counts = np.bincount(known, minlength=axis.size)
            allowed = counts >= counts.max() / 8
            if not allowed[UNKNOWN + 1 :].all():
                box[index] = allowed
    return box
