"""The geometry of the console's charts. Templates turn it into SVG."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bpserve.models.table.cells import Label
from bpserve.models.targets.metrics import Counted

Point = tuple[float, float]

_LEFT, _RIGHT, _TOP, _BOTTOM = 48, 392, 12, 196
_MOST_PAIRS = 12


@dataclass(frozen=True)
class Plot:
    lines: dict[str, list[Point]]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]


def _ticks(top: float) -> list[float]:
    top = min(top, 1e300) if top > 1e-9 else 1
    power = 10 ** math.floor(math.log10(top / 5))
    step = next(power * digit for digit in (1, 2, 5, 10) if power * digit * 5 >= top * 0.999)
    return [step * index for index in range(math.ceil(top / step * 0.999) + 1)]


def plot(series: dict[str, Sequence[Point]]) -> Plot:
    points = [point for line in series.values() for point in line] or [(1, 1)]
    xs, ys = (_ticks(max(axis)) for axis in zip(*points, strict=True))

    def across(x: float) -> float:
        return round(_LEFT + (_RIGHT - _LEFT) * x / xs[-1], 1)

    def up(y: float) -> float:
        return round(_BOTTOM - (_BOTTOM - _TOP) * y / ys[-1], 1)

    return Plot(
        {name: [(across(x), up(y)) for x, y in line] for name, line in series.items() if line},
        [(across(x), f"{x:g}") for x in xs],
        [(up(y), f"{y:g}") for y in ys],
    )


def most_confused(metrics: Counted) -> list[tuple[Label, Label, int]]:
    """Each true class and wrong answer, with their count."""
    wrong, labels = np.array(metrics["confusion"]), [one["label"] for one in metrics["per_class"]]
    np.fill_diagonal(wrong, 0)
    cells = np.argsort(-wrong, axis=None, kind="stable")[:_MOST_PAIRS]
    pairs = zip(*np.unravel_index(cells, wrong.shape), strict=True)
    return [
        (labels[one], labels[two], int(wrong[one, two])) for one, two in pairs if wrong[one, two]
    ]
