"""Calibrating a trained network on its held-out rows, and measuring it there."""

from dataclasses import replace

import numpy as np

from bpserve.models.arrays import Floats, Ints
from bpserve.models.classifier import Classifier
from bpserve.models.encoding.encoder import Budget
from bpserve.models.errors import InputError
from bpserve.models.evaluation.metrics import Metrics, NewGroups, measure
from bpserve.models.network.network import softmax
from bpserve.models.training.calibration import fit_temperature
from bpserve.models.training.dataset import Dataset
from bpserve.models.training.decision import decided
from bpserve.models.training.encoding import FittedEncoding
from bpserve.models.training.loop import Fit, fair_scores
from bpserve.models.training.plan import Plan
from bpserve.models.training.splits import NOT_HELD_OUT, Splitter
from bpserve.models.training.trainer import Trainer

_UNSEEN_ERRORS = 0.5  # a hundred rows that are all right do not prove a million to one
_NEW_ENTITY_SHARE = 0.25
_ENOUGH_NEW_ROWS = 1_500  # each member that is trained to get there adds its time to the job's


def calibrate(
    classifier: Classifier,
    scores: Floats,
    rows: Ints,
    trained: Fit,
    data: Dataset,
    splitter: Splitter,
) -> tuple[Classifier, Metrics, Floats]:
    """Set the temperature and the threshold from these scores, and measure the answers on them.
    The probabilities come last."""
    if not np.isfinite(scores).all():
        raise InputError(
            "diverged", "Training diverged: the outputs overflow. Lower learning_rate."
        )
    network, labels = classifier.network, data.labels[rows]
    if trained.is_held_out and network.output == "softmax":
        row_weights = trained.examples[0].row_weights(rows)
        temperature = fit_temperature(scores, labels, row_weights, _UNSEEN_ERRORS)[0]
        scores, network = scores / temperature, network.tempered(temperature)
    probabilities = softmax(scores)
    cutoff = decided(data, probabilities)
    if trained.is_held_out:
        groups = splitter.groups[rows]
        metrics = measure(probabilities, labels, data.classes, cutoff, "held_out", groups)
    else:
        metrics = measure(probabilities, labels, data.classes, cutoff, "training")
    metrics["split"] = splitter.description if trained.is_held_out else NOT_HELD_OUT
    return replace(classifier, network=network, cutoff=cutoff), metrics, probabilities


def measure_new_entities(
    data: Dataset, splitter: Splitter, plan: Plan, budget: Budget, trainer: Trainer
) -> NewGroups | None:
    """Train once more with whole entities held out. Those members are measured, and not kept."""
    assert splitter.entity is not None
    members = min(-(-_ENOUGH_NEW_ROWS * 4 // len(data.labels)), 2)
    grouped = splitter.for_new_entities()
    folds = grouped.folds(members, _NEW_ENTITY_SHARE, trainer.rng)
    if not len(folds[0].held_out):
        return None
    views = FittedEncoding(data, folds, grouped.groups, budget, trainer.rng).views
    scores, rows = fair_scores(trainer.fit_new([plan] * members, views, "checking new groups"))
    probabilities, labels = softmax(scores), data.labels[rows]
    cutoff = decided(data, probabilities)
    metrics = measure(probabilities, labels, data.classes, cutoff, "held_out", grouped.groups[rows])
    figures: NewGroups = {
        "field": splitter.entity[0],
        "rows": metrics["rows"],
        "accuracy": metrics["accuracy"],
        "accuracy_margin": metrics["accuracy_margin"],
    }
    if "roc_auc" in metrics:
        figures["roc_auc"] = metrics["roc_auc"]
    return figures
