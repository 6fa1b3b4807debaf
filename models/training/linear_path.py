"""A straight path from the inputs to the outputs, beside each member's hidden layers.

Where many weak fields add up and rows are few, a linear network beats a deep one. So one is trained
on each member's rows, and the held-out rows choose how much of it to mix in.
"""

from dataclasses import replace

import numpy as np

from bpserve.models.arrays import Floats
from bpserve.models.network.network import Network
from bpserve.models.training.calibration import fit_temperature
from bpserve.models.training.loop import Fit, cross_chosen
from bpserve.models.training.plan import Plan
from bpserve.models.training.trainer import Trainer

_SHARES = (0.0, 0.25, 0.5, 0.75)


def with_linear_path(deep: Fit, plans: list[Plan], trainer: Trainer) -> Fit:
    if deep.monitored_scores is None:
        return deep
    views = deep.examples
    linear = trainer.fit_new(plans, views, "training a linear path")
    assert linear.monitored_scores is not None
    sizes = list(map(len, deep.monitored_scores))
    rows = np.concatenate(
        [view.fold.held_out[:size] for view, size in zip(views, sizes, strict=True)]
    )
    labels, weights = views[0].labels[rows], views[0].row_weights(rows)
    both = [np.concatenate(scores) for scores in (deep.monitored_scores, linear.monitored_scores)]
    scales = np.array([1 / fit_temperature(scores, labels, weights)[0] for scores in both])
    factors = [(scales * (1 - share, share)).tolist() for share in _SHARES]
    mixes = [first * both[0] + second * both[1] for first, second in factors]
    fitted = [fit_temperature(scores, labels, weights) for scores in mixes]
    best = int(np.argmin([loss for _, loss in fitted]))
    checked = [
        (scores, temperature) for scores, (temperature, _) in zip(mixes, fitted, strict=True)
    ]
    scores = cross_chosen(checked, labels, weights, views[0].parts[rows])
    networks = [network.tempered(1 / factors[best][0]) for network in deep.networks]
    if best:
        pairs = zip(networks, linear.networks, strict=True)
        networks = [_joined(one, two.tempered(1 / factors[best][1])) for one, two in pairs]
    return replace(
        deep, networks=networks, monitored_scores=np.split(scores, np.cumsum(sizes)[:-1])
    )


def _joined(deep: Network, linear: Network) -> Network:
    """Two more ReLU units in each layer carry each linear output: x is relu(x) - relu(-x)."""
    (slopes,), (offsets,) = linear.weights, linear.biases
    identity = np.eye(slopes.shape[2], dtype=np.float32)[None]
    added = 2 * slopes.shape[2]
    weights: list[Floats] = [np.concatenate([deep.weights[0], slopes, -slopes], axis=2)]
    biases: list[Floats] = [np.concatenate([deep.biases[0], offsets, -offsets], axis=2)]
    for layer, bias in zip(deep.weights[1:-1], deep.biases[1:-1], strict=True):
        weights.append(np.pad(layer, ((0, 0), (0, added), (0, added))))
        weights[-1][0, -added:, -added:] = np.eye(added)
        biases.append(np.pad(bias, ((0, 0), (0, 0), (0, added))))
    weights.append(np.concatenate([deep.weights[-1], identity, -identity], axis=1))
    return replace(deep, weights=weights, biases=[*biases, deep.biases[-1]])
