"""A straight path from the inputs to the outputs, beside each member's hidden layers.

Where many weak fields add up and rows are few, a linear network beats a deep one. So one is trained
on each member's rows, and the held-out rows choose how much of it to mix in.
"""

import math
from dataclasses import replace

import numpy as np

from bpserve.models.arrays import Bools, Floats
from bpserve.models.network.network import Network
from bpserve.models.training.loop import Fit
from bpserve.models.training.out_of_fold import nested_scores

_SHARES = (0.0, 0.25, 0.5, 0.75)


def with_linear_path(deep: Fit, linear: Fit) -> Fit:
    """Both were trained on the same views."""
    if deep.monitored_scores is None or linear.monitored_scores is None:
        return deep
    views, sizes = deep.examples, list(map(len, deep.monitored_scores))
    rows = np.concatenate(
        [view.fold.held_out[:size] for view, size in zip(views, sizes, strict=True)]
    )
    target = views[0].target.take(rows)
    both = [np.concatenate(scores) for scores in (deep.monitored_scores, linear.monitored_scores)]
    scales = np.array([1 / target.fit_temperature(scores)[0] for scores in both])
    factors = [(scales * (1 - share, share)).tolist() for share in _SHARES]
    mixes = [first * both[0] + second * both[1] for first, second in factors]
    tempered = [(scores, target.fit_temperature(scores)[0]) for scores in mixes]
    losses = np.array([target.row_losses(scores / temperature) for scores, temperature in tempered])

    def best_mix(heeded: Bools) -> int:
        # Any partner steadies a single member, but so will the other members when they are
        # averaged. So a share counts only for what it gains beyond a standard error.
        changes = (losses - losses[0])[:, heeded]
        return int(np.argmin(changes.mean(axis=1) + changes.std(axis=1) / math.sqrt(heeded.sum())))

    scores = nested_scores(views[0].parts[rows], lambda heeded: tempered[best_mix(heeded)])
    deep_factor, linear_factor = factors[best_mix(np.ones(len(rows), bool))]
    networks = [network.tempered(1 / deep_factor) for network in deep.networks]
    if linear_factor:
        pairs = zip(networks, linear.networks, strict=True)
        networks = [_joined(one, two.tempered(1 / linear_factor)) for one, two in pairs]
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
