"""The geometry of the console's charts. Templates turn it into SVG."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from bpserve.models.model import Model

Point = tuple[float, float]

_LEFT, _RIGHT, _TOP, _BOTTOM = 48, 392, 12, 196
_MOST_NODES = 30
_ROW_HEIGHT = 22


@dataclass(frozen=True)
class Plot:
    lines: dict[str, list[Point]]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]


def _ticks(top: float) -> list[float]:
    top = min(max(top, 1e-9), 1e300)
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


@dataclass(frozen=True)
class Drawing:
    height: int
    columns: list[list[tuple[float, float, str]]]
    """For each layer, its nodes as (x, y, name)."""
    links: list[tuple[Point, Point, float]]
    """Each with its weight, as a share of its layer's largest."""
    left_out: int


def draw_network(model: Model) -> Drawing:
    """The first member, with each field's inputs as one node and only the weightiest nodes."""
    layers = [layer[0] for layer in model.network.weights]
    names = [field.name for field in model.schema.used_fields]
    by_field = np.zeros((len(names), layers[0].shape[1]))
    for owner, weights in zip(model.schema.owners[model.encoder.owners], layers[0], strict=True):
        by_field[owner] = np.where(
            np.abs(weights) > np.abs(by_field[owner]), weights, by_field[owner]
        )
    if (sparse := model.network.sparse_weights) is not None:
        for feature, inputs in model.encoder.sparse_blocks.items():
            weights = sparse[inputs, 0, : by_field.shape[1]]
            by_field[model.schema.owners[feature]] = np.abs(weights).max(axis=0, initial=0)
    layers[0] = by_field
    strengths = [np.abs(layer).sum(axis=1) for layer in layers] + [np.abs(layers[-1]).sum(axis=0)]
    shown = [np.sort(np.argsort(-strength)[:_MOST_NODES]) for strength in strengths]
    height = _ROW_HEIGHT * max(6, *map(len, shown))
    labels = {0: names, len(layers): model.class_names[-layers[-1].shape[1] :]}
    columns = [
        [
            (
                round(210 + 380 * depth / len(layers), 1),
                round(height * (place + 0.5) / len(nodes), 1),
                labels[depth][node] if depth in labels else "",
            )
            for place, node in enumerate(nodes)
        ]
        for depth, nodes in enumerate(shown)
    ]
    links = []
    for layer, (rows, cells), (left, right) in zip(
        layers, pairwise(shown), pairwise(columns), strict=True
    ):
        part = layer[np.ix_(rows, cells)] / (np.abs(layer).max() or 1)
        links += [(left[i][:2], right[j][:2], float(part[i, j])) for i, j in np.argwhere(part)]
    return Drawing(height, columns, links, sum(map(len, strengths)) - sum(map(len, shown)))
