"""From trained networks to a classifier whose probabilities and threshold hold on new rows."""

from dataclasses import dataclass, replace

import numpy as np

from bpserve.models.arrays import Floats, Ints
from bpserve.models.classifier import Classifier
from bpserve.models.encoding.values import Values
from bpserve.models.errors import InputError
from bpserve.models.network.network import Network, stack
from bpserve.models.targets.metrics import Metrics, thresholds_for
from bpserve.models.training.loop import Fit
from bpserve.models.training.out_of_fold import OutOfFold
from bpserve.models.training.setup import Setup
from bpserve.models.training.splits import NOT_HELD_OUT

_UNSEEN_ERRORS = 0.5  # a hundred rows that are all right do not prove a million to one
_THRESHOLD_ROWS = 50_000


@dataclass(frozen=True)
class Calibrated:
    classifier: Classifier
    values: Values
    """The training rows, as the classifier reads them."""
    out_of_fold: OutOfFold
    metrics: Metrics


def calibrated_members(setup: Setup, fit: Fit) -> Calibrated:
    """Members on different folds have seen every row between them. Others get a last pass."""
    options, rng = setup.data.options, setup.trainer.rng
    is_final = not options.is_pruned
    if is_final and fit.is_held_out and len(setup.folds) == 1 and options.params.epochs is None:
        networks = setup.trainer.finish(setup.recipe.plans[0], fit, setup.encoding.whole())
        return calibrated(setup, stack(networks), fit.out_of_fold())
    result = calibrated(setup, stack(fit.networks), fit.out_of_fold())
    if not is_final:
        return result
    held_out = [view.fold.held_out for view in fit.examples]
    classifier, metrics = _with_served_thresholds(
        result.classifier, result.metrics, result.values, held_out, rng
    )
    return replace(result, classifier=classifier, metrics=metrics)


def calibrated(setup: Setup, network: Network, scored: OutOfFold) -> Calibrated:
    """Set the temperature and the threshold from these scores, and measure the answers on them."""
    if not np.isfinite(scored.scores).all():
        raise InputError(
            "diverged", "Training diverged: the outputs overflow. Lower learning_rate."
        )
    if scored.is_held_out and network.output == "softmax":
        temperature = scored.fit_temperature(_UNSEEN_ERRORS)[0]
        scored, network = scored.tempered(temperature), network.tempered(temperature)
    classifier = Classifier(
        classes=setup.data.target.classes,
        schema=setup.data.schema,
        encoder=setup.encoding.encoder,
        network=network.compacted(),
        cutoff=scored.cutoff(),
    )
    metrics = scored.measure(classifier.cutoff)
    metrics["split"] = setup.splitter.description if scored.is_held_out else NOT_HELD_OUT
    return Calibrated(classifier, setup.data.values, scored, metrics)


def _with_served_thresholds(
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
