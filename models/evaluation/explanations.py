"""Integrated gradients: how much each field moved the score of a record's class."""

from dataclasses import dataclass

import numpy as np

from bpserve.models.arrays import Floats, Ints
from bpserve.models.classifier import Classifier
from bpserve.models.fields.values import Values
from bpserve.models.model import Model
from bpserve.models.network.activations import UNITS
from bpserve.models.network.network import Inputs, Network

BASELINE = (
    "Scores are the predicted class's output less the mean of the other classes' (with two "
    "classes, the log-odds). The baseline is the mean of the encoded training records."
)

_STEPS = 16  # more follow the path's bends more closely; the total is exact with any number


@dataclass(frozen=True)
class Explanation:
    fields: list[str]
    contributions: Floats
    """[rows, fields]. A row adds up to its score less its baseline score."""
    scores: Floats
    baseline_scores: Floats


def explain(model: Model, values: Values, classes: Ints) -> Explanation:
    return attribute(model, np.array(model.baseline, np.float32), values, classes, _STEPS)


def attribute(
    classifier: Classifier, baseline: Floats, values: Values, classes: Ints, steps: int
) -> Explanation:
    encoder, rows = classifier.encoder, len(values)
    fields, owners = list(classifier.schema.used_names), classifier.schema.owners[encoder.owners]
    contributions, scores = np.zeros((rows, len(fields))), np.zeros((2, rows))
    block = max(1, classifier.block_rows // (steps + 1))
    for start in range(0, rows, block):
        part = slice(start, start + block)
        inputs = encoder.encode(values.take(part))
        by_input, scores[:, part] = _integrate(
            classifier.network, baseline, inputs, classes[part], steps
        )
        cells = np.arange(len(by_input))[:, None] * len(fields) + owners
        sums = np.bincount(cells.ravel(), by_input.ravel(), len(by_input) * len(fields))
        contributions[part] = sums.reshape(-1, len(fields))
    return Explanation(fields, contributions, scores[1], scores[0])


def _integrate(
    network: Network, baseline: Floats, inputs: Inputs, classes: Ints, steps: int
) -> tuple[Floats, Floats]:
    """Each input's contribution, and the scores at both ends of the straight path.

    A unit's slope over a step is its rise divided by its run, not its slope at one point. The
    contributions then add up exactly, however few the steps.
    """
    rows, change = len(inputs.dense), inputs.dense - baseline
    shares = np.linspace(0, 1, steps + 1, dtype=np.float32)[:, None, None]
    # The first layer is linear, so its sums along the path need only the two ends.
    first, members = network.weights[0], network.members
    start = (baseline @ first)[:, None] + network.biases[0]
    sums = start[:, None] + shares * (change @ first)[:, None]  # [members, steps + 1, rows, units]
    unit, slopes = UNITS[network.activation], []
    for weights, biases in zip(network.weights[1:], network.biases[1:], strict=True):
        run = sums[:, 1:] - sums[:, :-1]
        unit.apply(sums)
        flat = np.abs(run) < 1e-6
        secant = (sums[:, 1:] - sums[:, :-1]) / (run + flat)
        slopes.append(np.where(flat, unit.slope(sums[:, 1:]), secant))
        sums = (sums.reshape(members, -1, sums.shape[3]) @ weights + biases).reshape(
            members, steps + 1, rows, -1
        )
    outputs = sums.shape[3]
    if outputs == 1:
        direction = 2 * classes[:, None] - 1
    else:
        direction = (outputs * (classes[:, None] == np.arange(outputs)) - 1) / (outputs - 1)
    scores = (sums[:, [0, -1]] * direction).sum(axis=3).mean(axis=0)

    gradient = np.tile(direction.astype(sums.dtype), (members, steps, 1))
    for weights, slope in zip(network.weights[:0:-1], reversed(slopes), strict=True):
        gradient = (gradient @ weights.mT) * slope.reshape(members, steps * rows, -1)
    mean = gradient.reshape(members, steps, rows, -1).mean(axis=1)
    return (mean @ first.mT).mean(axis=0) * change, scores
