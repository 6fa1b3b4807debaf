"""Choosing the hidden layer to derive rules through, and its table from clusters to classes."""

import math
from dataclasses import dataclass
from functools import partial

import numpy as np

from bpserve.models.arrays import Floats, Ints
from bpserve.models.classifier import Classifier
from bpserve.models.encoding.values import Values
from bpserve.models.network.network import softmax
from bpserve.models.rules.clusters import Clustering, Decide, cluster
from bpserve.models.rules.covering import cover
from bpserve.models.rules.derivation import ClassTable

MOST_UNITS = 16
_MOST_UNITS_TIMES_CLASSES = 300
_CLUSTERED_ROWS = 5_000  # place an edge closely enough; more take longer
_CLUSTERED_SCORES = 30_000  # rows times classes, which the time grows with
_MOST_COMBINATIONS = 3_000  # past this, only those that occur are put through the network
_MOST_TABLE_ROWS = 500
_FEW_COMBINATIONS = 64
_FURTHER_LOSSES = (0, 0.01, 0.03)  # of the answers, given up for a class table that is short enough


@dataclass(frozen=True)
class ClusteredLayer:
    layer: int
    clustering: Clustering
    table: ClassTable

    def clusters(self, classifier: Classifier, values: Values) -> Ints:
        return self.clustering.clusters(classifier.activations(values)[self.layer])


def most_units(classes: int) -> int:
    """A layer with more needs a class table that no person could read."""
    return min(MOST_UNITS, _MOST_UNITS_TIMES_CLASSES // classes)


def cluster_a_layer(
    classifier: Classifier, values: Values, wanted: float, rng: np.random.Generator
) -> ClusteredLayer | None:
    """Of the layers that keep the share `wanted` of the answers, the earliest that has few
    combinations, since a late unit says little more than the class does; else that with fewest."""
    classes = len(classifier.classes)
    rows = min(max(_CLUSTERED_SCORES // classes, 1_000), _CLUSTERED_ROWS)
    sample = rng.permutation(len(values))[:rows]
    layers = classifier.activations(values)
    best, best_rank = None, (math.inf, math.inf)
    for layer in range(len(layers)):
        units = layers[layer].shape[1]
        if units > most_units(classes) or (
            2**units > 4 * _FEW_COMBINATIONS and layers[-1].shape[1] < units
        ):
            continue
        decide = partial(_answers, classifier, layer)
        clustering, fidelity = cluster(layers[layer][sample], decide, wanted)
        rank = max(wanted - fidelity - 0.002, 0), float(math.prod(clustering.sizes))
        if rank < best_rank:
            best, best_rank = (layer, clustering, decide), rank
        if not rank[0] and rank[1] <= _FEW_COMBINATIONS:
            break
    if best is None:
        return None
    layer, clustering, decide = best
    for loss in _FURTHER_LOSSES:
        if loss:
            clustering = cluster(layers[layer][sample], decide, wanted - loss)[0]
        if table := _class_table(clustering, clustering.clusters(layers[layer]), decide):
            return ClusteredLayer(layer, clustering, table)
    return None


def _answers(classifier: Classifier, layer: int, activations: Floats) -> Ints:
    scores = classifier.network.scores_from(layer, activations.astype(np.float32))
    return classifier.decide(scores if classifier.cutoff.threshold is None else softmax(scores))


def _class_table(clustering: Clustering, clusters: Ints, decide: Decide) -> ClassTable | None:
    """Each combination's class is what the network's own later layers make of its centres."""
    sizes = clustering.sizes
    if math.prod(sizes) <= _MOST_COMBINATIONS:
        clusters = np.vstack([clusters, np.indices(sizes).reshape(len(sizes), -1).T])
    combinations, counts = np.unique(clusters, axis=0, return_counts=True)
    combinations = combinations[np.argsort(-counts, kind="stable")]
    answers = decide(clustering.activations(combinations))
    found = cover(combinations.T, answers, lambda _, cluster, __: [cluster], _MOST_TABLE_ROWS)
    if found is None:
        return None
    units = range(len(sizes))
    rows = [
        ([one[unit][0] if unit in one else None for unit in units], then) for one, then in found[0]
    ]
    return ClassTable(rows, found[1])
