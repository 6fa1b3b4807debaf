"""Integrated gradients: how much each field moved the score of a record's class."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from typing_extensions import TypedDict

from bpserve.models.arrays import Floats, Ints
from bpserve.models.classifier import Classifier
from bpserve.models.encoding.values import Values
from bpserve.models.model import Model
from bpserve.models.network.activations import UNITS
from bpserve.models.network.network import Inputs, Network

BASELINE = (
    "Scores are the predicted class's output less the mean of the other classes' (with two "
    "classes, the log-odds). The baseline is the mean of the encoded training records, "
    "with no words in any text."
)

_STEPS = 3  # within about 1% of what 256 give, and the total is exact with any number
_SHOWN_WORDS = 8


class Word(TypedDict):
    word: str
    contribution: float


@dataclass(frozen=True)
class Explanation:
    fields: list[str]
    contributions: Floats
    """[rows, fields]. A row adds up to its score less its baseline score."""
    scores: Floats
    baseline_scores: Floats
    words: list[dict[str, list[Word]]] | None = None
    """For each row, the strongest words of each text or tags field."""


def explain(model: Model, values: Values, classes: Ints) -> Explanation:
    return attribute(
        model, np.array(model.baseline, np.float32), values, classes, _STEPS, with_words=True
    )


def attribute(
    classifier: Classifier,
    baseline: Floats,
    values: Values,
    classes: Ints,
    steps: int,
    with_words: bool = False,
) -> Explanation:
    schema, encoder, rows = classifier.schema, classifier.encoder, len(values)
    fields, owners = list(schema.used_names), schema.owners[encoder.owners]
    contributions, scores = np.zeros((rows, len(fields))), np.zeros((2, rows))
    words: list[dict[str, list[Word]]] = []
    block = max(1, classifier.block_rows // (steps + 1))
    for start in range(0, rows, block):
        part = slice(start, start + block)
        own = values.take(part)
        by_input, scores[:, part] = _integrate(
            classifier.network,
            baseline,
            Inputs(encoder.dense(own), encoder.sparse(own)),
            classes[part],
            steps,
        )
        cells = np.arange(len(own))[:, None] * len(fields) + owners
        sums = np.bincount(cells.ravel(), by_input.dense.ravel(), len(own) * len(fields))
        contributions[part] = sums.reshape(-1, len(fields))
        for feature, inputs in encoder.sparse_blocks.items():
            contributions[part, schema.owners[feature]] += by_input.sparse[:, inputs].sum(axis=1)  # type: ignore[index]
        if with_words and (encoder.tags or encoder.texts):
            words += _words(classifier, own, by_input)
    return Explanation(fields, contributions, scores[1], scores[0], words if any(words) else None)


def _words(classifier: Classifier, values: Values, by_input: Inputs) -> list[dict[str, list[Word]]]:
    encoder = classifier.encoder
    words: list[dict[str, list[Word]]] = [{} for _ in range(len(values))]
    parts = zip(classifier.schema.features, encoder.encodings, values.columns(), strict=True)
    for index, (feature, encoding, column) in enumerate(parts):
        if feature.form not in ("tags", "text"):
            continue
        dense = by_input.dense[:, encoder.owners == index]
        block = encoder.sparse_blocks.get(index)
        sparse = None if block is None or by_input.sparse is None else by_input.sparse[:, block]
        for row, value in enumerate(column):
            inputs, amounts = np.arange(dense.shape[1]), dense[row]
            if sparse is not None:
                own = slice(*sparse.indptr[row : row + 2])
                inputs = np.append(inputs, len(inputs) + sparse.indices[own])
                amounts = np.append(amounts, sparse.data[own])
            found = feature.field.strongest_tokens(value, encoding, inputs, amounts)
            if found is not None:
                strongest = sorted(found.items(), key=lambda pair: -abs(pair[1]))[:_SHOWN_WORDS]
                listed = [
                    Word(word=word, contribution=float(size)) for word, size in strongest if size
                ]
                words[row][feature.field.name] = listed
    return words


def _integrate(
    network: Network, baseline: Floats, inputs: Inputs, classes: Ints, steps: int
) -> tuple[Inputs, Floats]:
    """Each input's contribution, and the scores at both ends of the straight path.

    A unit's slope over a step is its rise divided by its run, not its slope at one point. The
    contributions then add up exactly, however few the steps.
    """
    rows, change = len(inputs.dense), inputs.dense - baseline
    shares = np.linspace(0, 1, steps + 1, dtype=np.float32)[:, None, None]
    # The first layer is linear, so its sums along the path need only the two ends.
    first, members = network.weights[0], network.members
    start = (baseline @ first)[:, None] + network.biases[0]
    rise = change @ first
    direct: Floats = np.zeros(0)
    if inputs.sparse is not None:  # its baseline is an empty text
        from_sparse, direct = network.sparse_sums(inputs.sparse)
        rise += from_sparse
    sums = shares * rise[:, None]  # [members, steps + 1, rows, units]
    sums += start[:, None]
    unit, slopes = UNITS[network.activation], []
    for weights, biases in zip(network.weights[1:], network.biases[1:], strict=True):
        slopes.append(unit.secants(sums))
        sums = sums.reshape(members, -1, sums.shape[3]) @ weights
        sums += biases
        sums = sums.reshape(members, steps + 1, rows, -1)
    if direct.size:
        sums[:, -1] += direct
    outputs = sums.shape[3]
    if outputs == 1:
        direction = 2 * classes[:, None] - 1
    else:
        direction = (outputs * (classes[:, None] == np.arange(outputs)) - 1) / (outputs - 1)
    scores = (sums[:, [0, -1]] * direction).sum(axis=3).mean(axis=0)

    gradient = np.broadcast_to(direction.astype(sums.dtype), (members, 1, rows, outputs))
    for weights, slope in zip(network.weights[:0:-1], reversed(slopes), strict=True):
        pull = gradient.reshape(members, -1, gradient.shape[3]) @ weights.mT
        slope *= pull.reshape(members, -1, rows, pull.shape[2])
        gradient = slope
    mean = gradient.mean(axis=1)
    by_dense = (mean @ first.mT).mean(axis=0) * change
    if inputs.sparse is None:
        return Inputs(by_dense), scores
    if direct.size:
        mean = np.concatenate([mean, np.broadcast_to(direction, direct.shape)], axis=2)
    by_sparse, pulls = inputs.sparse.copy(), mean.swapaxes(0, 1).reshape(rows, -1) / members
    for row, (begin, end) in enumerate(pairwise(by_sparse.indptr.tolist())):
        weights = network.sparse_matrix.take(by_sparse.indices[begin:end], axis=0)
        by_sparse.data[begin:end] *= weights @ pulls[row].astype(weights.dtype)
    return Inputs(by_dense, by_sparse), scores
