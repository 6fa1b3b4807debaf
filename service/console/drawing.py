"""The geometry of a pruned network's picture."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from bpserve.models.arrays import Floats
from bpserve.models.export.network_document import network_document
from bpserve.models.model import Model
from bpserve.models.targets.labels import label_text
from bpserve.service.console.charts import Point

_MOST_NODES = 30
_ROW_HEIGHT = 22


@dataclass(frozen=True)
class Drawing:
    height: int
    columns: list[list[tuple[float, float, str]]]
    """For each layer, its nodes as (x, y, name)."""
    links: list[tuple[Point, Point, float]]
    """Each with its weight, as a share of its layer's largest."""
    left_out: int


def draw_network(model: Model) -> Drawing:
    """The first member, with only the weightiest nodes."""
    layers = [layer[0] for layer in model.network.weights]
    names, layers[0] = _sources(model)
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


def _sources(model: Model) -> tuple[list[str], Floats]:
    """A node for each category and each other field, with its strongest weight to each unit."""
    first = model.network.weights[0][0]
    strongest: dict[str, Floats] = {}
    for one, weights in zip(network_document(model)["inputs"], first, strict=True):
        name = one["field"]
        if "category" in one:
            name = f"{name} = {label_text(one['category'])}"
        elif one["kind"] in ("missing", "unknown"):
            name = f"{name} is {one['kind']}"
        held = strongest.setdefault(name, weights)
        strongest[name] = np.where(np.abs(weights) > np.abs(held), weights, held)
    if (sparse := model.network.sparse_weights) is not None:
        for feature, inputs in model.encoder.sparse_blocks.items():
            weights = np.abs(sparse[inputs, 0, : first.shape[1]]).max(axis=0, initial=0)
            strongest[model.schema.features[feature].field.name] = weights
    linked = {name: weights for name, weights in strongest.items() if weights.any()}
    return list(linked), np.reshape(list(linked.values()), (-1, first.shape[1]))
