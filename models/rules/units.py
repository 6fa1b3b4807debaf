"""The rules that give each hidden unit's cluster from the fields still linked to it."""

from dataclasses import dataclass, replace

import numpy as np

from bpserve.models.arrays import Bools, Floats, Ints
from bpserve.models.classifier import Classifier
from bpserve.models.encoding.values import Values
from bpserve.models.rules.builder import OnProgress, Task
from bpserve.models.rules.covering import cover
from bpserve.models.rules.layers import ClusteredLayer
from bpserve.models.rules.query_set import enumerated
from bpserve.models.rules.search import TRIAL_ROWS, search
from bpserve.models.rules.space import Box, Space

_MOST_EXACT_RULES = 40  # a longer exact list is mostly about combinations that never occur
_MOST_RULES = 30
_MOST_RULES_IN_ALL = 80  # of the searched units: more are slow to find, and nobody reads them
_IDLE_WEIGHT = 0.2  # of a row whose class would be the same in the clusters next to its own


@dataclass(frozen=True)
class Boxes:
    """An ordered list in a space."""

    rules: list[tuple[Box, int]]
    default: int
    is_exact: bool = False


def unit_rules(
    classifier: Classifier,
    clustered: ClusteredLayer,
    task: Task,
    asked: Values,
    rng: np.random.Generator,
    on_progress: OnProgress,
) -> list[Boxes]:
    """`task` holds the network's answers for the rows `asked`."""
    clusters, found = clustered.clusters(classifier, asked), []
    sizes = clustered.clustering.sizes
    for unit, is_linked in enumerate(_linked_features(classifier, clustered.layer)):
        axes = [at for at, axis in enumerate(task.space.axes) if is_linked[axis.place]]
        if sizes[unit] == 1 or not axes:
            found.append(Boxes([], int(np.bincount(clusters[:, unit]).argmax()), sizes[unit] == 1))
            continue
        space, own = task.space.along(axes), None
        if (grid := enumerated(asked, np.flatnonzero(is_linked))) is not None:
            answers = clustered.clusters(classifier, grid)[:, unit]
            own = exact_boxes(Space.of(space.axes, grid), answers, _MOST_EXACT_RULES)
        if own is None:
            weights = task.weights * _stakes(clustered, clusters, unit)
            problem = replace(task, space=space, answers=clusters[:, unit], weights=weights)
            share = _MOST_RULES_IN_ALL * (sizes[unit] - 1) // (sum(sizes) - len(sizes))
            most = min(max(share, sizes[unit]), _MOST_RULES, task.most_rules * sizes[unit])
            problem = replace(problem, most_rules=most)
            best = search(
                problem.sample(max(2 * TRIAL_ROWS // len(sizes), TRIAL_ROWS // 2), rng),
                rng,
                on_progress,
                is_thorough=False,
            )
            own = Boxes([(draft.box, draft.then) for draft in best.rules], best.default)
        rules = [({axes[at]: test for at, test in box.items()}, then) for box, then in own.rules]
        found.append(replace(own, rules=rules))
    return found


def exact_boxes(space: Space, answers: Ints, most_rules: int) -> Boxes | None:
    """A list that gives every row its answer; None if that takes too many rules, or if rows that
    no rule could tell apart differ in their answers."""
    cases, counts = np.unique(np.vstack([space.bins, answers]), axis=1, return_counts=True)
    if not np.diff(cases[:-1], axis=1).any(axis=0).all():
        return None
    cases = cases[:, np.argsort(-counts, kind="stable")]
    axes = space.axes
    found = cover(cases[:-1], cases[-1], lambda at, *rest: axes[at].widest(*rest), most_rules)
    if found is None:
        return None
    rules = [
        ({at: axes[at].test_of(bins) for at, bins in one.items()}, then) for one, then in found[0]
    ]
    return Boxes(rules, found[1], is_exact=True)


def _linked_features(classifier: Classifier, layer: int) -> Bools:
    """[units, features]: whether a path of links leads from the feature to the unit."""
    network, encoder = classifier.network, classifier.encoder
    links = np.zeros((len(encoder.encodings), network.hidden_layers[0]))
    np.add.at(links, encoder.owners, network.weights[0][0] != 0)
    for place, inputs in encoder.sparse_blocks.items():
        assert network.sparse_weights is not None
        links[place] += network.sparse_weights[inputs, 0, : links.shape[1]].any(axis=0)
    for weights in network.weights[1 : layer + 1]:
        links = links @ (weights[0] != 0)
    # A text's length or embedding cannot be tested, but its words can, and they go with it.
    schema = classifier.schema
    for place, feature in enumerate(schema.features):
        if feature.name is None:
            links[schema.places[schema.owners[place]][0]] += links[place]
    return (links > 0).T


def _stakes(clustered: ClusteredLayer, clusters: Ints, unit: int) -> Floats:
    """A row counts in full where a wrong cluster would change its class."""
    answers, matters = clustered.table.answers(clusters), np.zeros(len(clusters), bool)
    for step in (-1, 1):
        moved = clusters.copy()
        moved[:, unit] = (moved[:, unit] + step).clip(0, clustered.clustering.sizes[unit] - 1)
        matters |= clustered.table.answers(moved) != answers
    return np.where(matters, 1, _IDLE_WEIGHT)
