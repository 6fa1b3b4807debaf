"""A network's weights and inputs, with enough said of each to work an answer out by hand."""

from collections.abc import Iterator
from typing import Any, NotRequired

import numpy as np
from typing_extensions import TypedDict

from bpserve.models.classifier import Classifier
from bpserve.models.encoding.categories import CategoryEncoding
from bpserve.models.encoding.encoder import Encoding
from bpserve.models.encoding.numbers import NumberEncoding
from bpserve.models.encoding.tags import TagEncoding
from bpserve.models.encoding.values import FIRST_CATEGORY, MISSING, UNKNOWN
from bpserve.models.encoding.vectors import VectorEncoding
from bpserve.models.fields.field import Feature
from bpserve.models.network.network import Network
from bpserve.models.rules.conditions import named_codes
from bpserve.models.table.cells import Label


class Input(TypedDict):
    field: str
    kind: str
    feature: NotRequired[str]
    """What rules call the value that it is computed from, where that is not the field itself."""
    centre: NotRequired[float]
    scale: NotRequired[float]
    bounds: NotRequired[list[float]]
    low: NotRequired[float]
    high: NotRequired[float]
    period: NotRequired[float]
    category: NotRequired[Label]
    index: NotRequired[int]
    hash: NotRequired[int]
    values: NotRequired[list[float]]
    categories: NotRequired[list[Label]]
    cross: NotRequired[list[str]]


class Layer(TypedDict):
    weights: list[list[float]]
    biases: list[float]
    activation: str


class HashedInputs(TypedDict):
    field: str
    count: int


class NetworkDocument(TypedDict):
    inputs: list[Input]
    hashed_inputs: list[HashedInputs]
    """Of text and rare tags. Their weights are only in the bundle."""
    members: list[list[Layer]]
    classes: list[Label]


def network_document(classifier: Classifier) -> NetworkDocument:
    encoder, features = classifier.encoder, classifier.schema.features
    described: dict[str, list[Any]] = {block: [] for block in encoder.blocks}
    for feature, encoding in zip(features, encoder.encodings, strict=True):
        source = {"field": feature.field.name}
        if feature.name not in (None, feature.field.name):
            source["feature"] = str(feature.name)
        for block, how in _inputs(feature, encoding):
            described[block].append(source | how)
    return {
        "inputs": [one for block in described.values() for one in block],
        "hashed_inputs": [
            {"field": features[place].field.name, "count": inputs.stop - inputs.start}
            for place, inputs in encoder.sparse_blocks.items()
        ],
        "members": [_layers(classifier.network, at) for at in range(classifier.network.members)],
        "classes": classifier.classes,
    }


def _layers(network: Network, member: int) -> list[Layer]:
    activations = [*[network.activation] * len(network.hidden_layers), network.output]
    return [
        {
            "weights": weights[member].tolist(),
            "biases": biases[member, 0].tolist(),
            "activation": name,
        }
        for weights, biases, name in zip(network.weights, network.biases, activations, strict=True)
    ]


def _inputs(feature: Feature, encoding: Encoding) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each dense input of a feature, with the encoder's block that it stands in."""
    if isinstance(encoding, NumberEncoding):
        yield from _number_inputs(encoding)
    elif isinstance(encoding, CategoryEncoding):
        yield from _category_inputs(feature, encoding)
    elif isinstance(encoding, VectorEncoding):
        pairs = zip(encoding.centre.tolist(), encoding.scale.tolist(), strict=True)
        for index, (centre, scale) in enumerate(pairs):
            yield "vectors", {"kind": "scaled", "index": index, "centre": centre, "scale": scale}
    elif isinstance(encoding, TagEncoding):
        yield from (
            ("tags", {"kind": "tag", "hash": tag}) for tag in encoding.dense_hashes.tolist()
        )


def _number_inputs(encoding: NumberEncoding) -> Iterator[tuple[str, dict[str, Any]]]:
    scaling: dict[str, Any] = {"centre": encoding.centre, "scale": encoding.scale}
    if encoding.bounds:
        scaling["bounds"] = list(encoding.bounds)
    yield "scaled", {"kind": "scaled", **scaling}
    if encoding.flags_missing:
        yield "missing", {"kind": "missing"}
    for period in encoding.periods:
        yield from (("cycles", {"kind": wave, "period": period}) for wave in ("sine", "cosine"))
    for low, high in encoding.pieces:
        yield "pieces", {"kind": "piece", **scaling, "low": low, "high": high}


def _category_inputs(
    feature: Feature, encoding: CategoryEncoding
) -> Iterator[tuple[str, dict[str, Any]]]:
    named = named_codes(feature).categories if feature.name else []
    by_input = np.argsort(encoding.one_hot)
    for code in by_input[len(by_input) - encoding.one_hot_count :].tolist():
        if 0 <= code - FIRST_CATEGORY < len(named):
            yield "one_hot", {"kind": "one_hot", "category": named[code - FIRST_CATEGORY]}
        else:
            yield "one_hot", {"kind": {MISSING: "missing", UNKNOWN: "unknown"}.get(code, "unnamed")}
    shown = [MISSING, UNKNOWN, *range(FIRST_CATEGORY, FIRST_CATEGORY + len(named))]
    for column in encoding.target[shown].T:
        cross = {"cross": feature.sources} if feature.cross else {}
        yield "target", {"kind": "target", "categories": named, "values": column.tolist(), **cross}
