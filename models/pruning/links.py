"""Taking the weakest links, and the units that they leave stranded, out of a network."""

import bisect
from dataclasses import replace

import numpy as np

from bpserve.models.arrays import Floats
from bpserve.models.network.activations import UNITS
from bpserve.models.network.network import Inputs, Network, softmax


def cut(network: Network, links: int, spread: Floats) -> Network:
    """Keep the strongest links, then drop each hidden unit that has lost its inputs or outputs.

    `spread` is how much each input varies: the dense ones, then the sparse ones.
    """
    weights = [layer[0].copy() for layer in network.weights]
    biases = [layer[0].copy() for layer in network.biases]
    dense, units = weights[0].shape
    sparse = (
        np.zeros((0, units))
        if network.sparse_weights is None
        else network.sparse_weights[:, 0].copy()
    )
    strengths = [np.abs(layer) for layer in (*weights, sparse)]
    strengths[0] *= np.sqrt(2 * spread[:dense])[:, None]
    strengths[-1] *= np.sqrt(2 * spread[dense:])[:, None]
    flat = np.concatenate([layer.ravel() for layer in strengths])
    if links < flat.size:
        strongest_cut = np.partition(flat, -links - 1)[-links - 1]
        for layer, strength in zip((*weights, sparse), strengths, strict=True):
            layer[strength <= strongest_cut] = 0
    hidden = range(len(weights) - 1)
    for index in [*hidden, *reversed(hidden)]:
        is_fed = weights[index].any(axis=0)
        if not index:
            is_fed |= sparse[:, : len(is_fed)].any(axis=0)
        constants = biases[index].copy()
        UNITS[network.activation].apply(constants)
        biases[index + 1] += (constants * ~is_fed) @ weights[index + 1]
        kept = is_fed & weights[index + 1].any(axis=1)
        if not kept.any():  # text may reach the outputs without a unit, but a layer needs a shape
            kept[0], weights[index][:], weights[index + 1][:] = True, 0, 0
            sparse[:, : len(kept) * (not index)] = 0
        weights[index], biases[index] = weights[index][:, kept], biases[index][:, kept]
        weights[index + 1] = weights[index + 1][kept]
        if not index:
            sparse = np.delete(sparse, np.flatnonzero(~kept), axis=1)
    return replace(
        network,
        weights=[layer[None] for layer in weights],
        biases=[layer[None] for layer in biases],
        sparse_weights=None if network.sparse_weights is None else sparse[:, None],
    )


def without_idle_links(network: Network, inputs: Inputs, spread: Floats) -> Network:
    """The penalty leaves many links hovering around zero. Cut all that change no answer."""
    before = softmax(network.scores(inputs))

    def is_same(links: int) -> bool:
        smaller = cut(network, links, spread)
        return bool(smaller.links and np.abs(softmax(smaller.scores(inputs)) - before).max() < 0.01)

    links = bisect.bisect(range(network.links), False, key=is_same)
    return cut(network, links, spread) if links < network.links else network


def spread_of(inputs: Inputs) -> Floats:
    spread: Floats = inputs.dense.std(axis=0)
    if inputs.sparse is None:
        return spread
    return np.append(spread, np.sqrt(inputs.sparse.power(2).mean(axis=0)))
