"""The options that say which mistakes matter: `class_weight` and `decision`."""

from dataclasses import replace

import numpy as np

from bpserve.models.arrays import Floats, Ints
from bpserve.models.classifier import Classifier
from bpserve.models.errors import invalid_option
from bpserve.models.evaluation.metrics import Cutoff, Metrics, thresholds_for
from bpserve.models.fields.values import Values
from bpserve.models.table.labels import class_index
from bpserve.models.training.dataset import Dataset

_THRESHOLD_ROWS = 50_000


def class_weights(data: Dataset) -> Floats | None:
    """A weight for each class, scaled so that the rows' mean is 1."""
    given = data.options.class_weight
    if given is None:
        return None
    counts = np.bincount(data.labels)
    weights = 1 / counts if given == "balanced" else np.ones(len(counts))
    if given != "balanced":
        for label, weight in given.items():
            weights[class_index(label, data.classes, "class_weight")] = max(weight, 1e-6)
    scaled: Floats = (weights * counts.sum() / (weights @ counts)).astype(np.float32)
    return scaled


def positive_class(data: Dataset) -> int:
    decision = data.options.decision
    if decision is None:
        counts = np.bincount(data.labels)
        return int(counts[1] <= counts[0])
    if len(data.classes) != 2:
        raise invalid_option("decision", f"needs two classes, not {len(data.classes)}.")
    if (decision.threshold is None) == (decision.flag_rate is None):
        raise invalid_option("decision", 'takes one of "threshold" and "flag_rate".')
    return class_index(decision.positive, data.classes, "decision.positive")


def decided(data: Dataset, probabilities: Floats) -> Cutoff:
    """The cutoff that the options ask for, given held-out rows' probabilities."""
    decision, positive = data.options.decision, positive_class(data)
    if decision is None or decision.flag_rate is None:
        return Cutoff(positive, None if decision is None else decision.threshold)
    (threshold,) = thresholds_for([decision.flag_rate], probabilities[:, positive])
    return Cutoff(positive, threshold, decision.flag_rate)


def with_served_thresholds(
    classifier: Classifier,
    metrics: Metrics,
    values: Values,
    held_out: list[Ints],
    rng: np.random.Generator,
) -> tuple[Classifier, Metrics]:
    """Place a flag rate's threshold for the network that will serve.

    The members' mean scatters less than any one of them, but has no rows that it never saw. So the
    members find the threshold on their `held_out` rows, and the mean is made to flag as many of
    all the rows as they then do.
    """
    network, cutoff = classifier.network, classifier.cutoff
    if cutoff.flag_rate is None or len(held_out) != network.members or not all(map(len, held_out)):
        return classifier, metrics
    if "by_flag_rate" not in metrics:  # the held-out rows have one class
        return classifier, metrics
    members = [replace(classifier, network=network.member(at)) for at in range(network.members)]
    sample = rng.permutation(len(values))[:_THRESHOLD_ROWS]

    def scores(scorer: Classifier, rows: Ints) -> Floats:
        return scorer.probabilities(values.take(rows))[:, cutoff.positive]

    unseen = np.concatenate(list(map(scores, members, held_out)))
    single = np.concatenate([scores(member, sample) for member in members])
    rates = [one["flag_rate"] for one in metrics["by_flag_rate"]]
    shares = [float(np.mean(single >= one)) for one in thresholds_for(rates, unseen)]
    thresholds = dict(zip(rates, thresholds_for(shares, scores(classifier, sample)), strict=True))
    metrics = metrics.copy()
    metrics["by_flag_rate"] = [
        {**one, "threshold": thresholds[one["flag_rate"]]} for one in metrics["by_flag_rate"]
    ]
    cutoff = replace(cutoff, threshold=thresholds[cutoff.flag_rate])
    return replace(classifier, cutoff=cutoff), metrics
