"""Clustering hidden activations, which splits each class into the cases that the network sees."""

import numpy as np

from bpserve.models.arrays import Floats, Ints
from bpserve.models.classifier import Classifier
from bpserve.models.fields.values import Values

_UNITS = 8
_CLUSTERS = 3


def hidden_states(classifier: Classifier, values: Values) -> Ints:
    """For each row, a number for the clusters in which the weightiest hidden units lie."""
    network, block = classifier.network, classifier.block_rows
    parts = [values.take(slice(at, at + block)) for at in range(0, len(values), block)]
    first_layer = [network.layer_outputs(classifier.encoder.encode(part))[0][0] for part in parts]
    activations = np.vstack(first_layer)
    influence = activations.std(axis=0)
    if network.hidden_layers:
        influence *= np.linalg.norm(network.weights[1][0], axis=1)
    states = np.zeros(len(values), np.intp)
    for unit in np.argsort(-influence)[:_UNITS]:
        states = states * _CLUSTERS + _cluster(activations[:, unit])
    return np.unique(states, return_inverse=True)[1]


def _cluster(activations: Floats) -> Ints:
    """One-dimensional k-means, with a third cluster only where two leave much unexplained."""
    low, high = np.quantile(activations, [0.01, 0.99])
    for count in range(2, _CLUSTERS + 1):
        centres = np.linspace(low, high, count)
        for _ in range(8):
            clusters = np.searchsorted((centres[1:] + centres[:-1]) / 2, activations)
            sizes = np.bincount(clusters, minlength=count)
            means = np.bincount(clusters, activations, count) / np.maximum(sizes, 1)
            centres = np.where(sizes > 0, means, centres)
        if np.var(activations - centres[clusters]) <= 0.25 * activations.var():
            break
    return clusters
