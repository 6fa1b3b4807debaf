"""Finding one rule: the box of inputs that gains the most."""

from functools import cache

import numpy as np

from bpserve.models.arrays import Bools, Floats, Ints
from bpserve.models.encoding.values import MISSING
from bpserve.models.rules.axes import NumberAxis
from bpserve.models.rules.space import Box, Space


def climb(
    space: Space,
    box: Box,
    gains: Floats,
    price: float,
    most_steps: int = 30,
    adds_tests: bool = True,
) -> Box:
    """Add, change or drop one axis's test at a time, while the gains inside outgrow the price."""
    rows = np.flatnonzero(gains)
    gains, box = gains[rows], dict(box)
    bins = cache(lambda axis: space.bins[axis].take(rows).astype(np.intp))
    failing = {axis: ~allowed.take(bins(axis)) for axis, allowed in box.items()}
    for _ in range(most_steps):
        failures = sum(failing.values(), np.zeros(len(rows), np.int16))
        inside, near = np.flatnonzero(failures == 0), np.flatnonzero(failures == 1)
        inside_gains = gains[inside]
        total = inside_gains.sum()
        best = 1e-9
        change: tuple[int, Bools | None] | None = None
        tried = [*box, *space.others] if adds_tests else list(box)
        if adds_tests and space.tokens:
            tried.append(space.best_token(rows[inside], inside_gains))
        for index in dict.fromkeys(tried):
            axis = space.axes[index]
            sums = np.bincount(bins(index).take(inside), inside_gains, axis.size).astype(float)
            now = total
            if index in box:
                now = total - price * axis.cost(box[index])
                kept_out = near[failing[index].take(near)]
                sums += np.bincount(bins(index).take(kept_out), gains[kept_out], axis.size)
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
            box[index], failing[index] = test, ~test.take(bins(index))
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
    tokens = [space.best_token(rows, np.ones(len(rows)))] if space.tokens else []
    for index in space.others + tokens:
        axis, bins = space.axes[index], np.sort(space.bins[index, rows])
        known = bins[bins != MISSING]
        test = (
            axis.interval(MISSING, MISSING) if len(known) <= len(bins) / 2 else axis.around(known)
        )
        if test is not None:
            box[index] = test
    return box


def rounded(space: Space, box: Box, gains: Floats, slack: float) -> Box:
    """Move each threshold to the roundest cut that loses no more than `slack`."""
    box = dict(box)
    for index, allowed in list(box.items()):
        axis = space.axes[index]
        if not isinstance(axis, NumberAxis) or allowed[MISSING]:
            continue
        others = space.inside({other: test for other, test in box.items() if other != index})
        below = np.bincount(space.bins[index, others], gains[others], axis.size).cumsum()[1:-1]
        first, last = np.flatnonzero(allowed)[[0, -1]].tolist()
        ends = [first - 2, last - 1]  # indices into the cuts; out of range where a side is open
        for side, sign in enumerate((1, -1)):
            if 0 <= ends[side] < len(axis.cuts):
                now = ends[side]
                costly = np.flatnonzero(sign * (below - below[now]) > slack)
                low = max([*costly[costly < now], ends[0] if side else -1])
                high = min([*costly[costly > now], len(axis.cuts) if side else ends[1]])
                ends[side] = max(
                    range(low + 1, high), key=lambda at: (axis.roundness[at], -abs(at - now))
                )
        box[index] = axis.interval(ends[0] + 2, ends[1] + 1)
    return box
