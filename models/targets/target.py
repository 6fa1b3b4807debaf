"""The target of a table: each row's class, and everything that follows from having one a row."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Self

import numpy as np

from bpserve.models.arrays import Bools, Floats, Ints
from bpserve.models.errors import invalid_option
from bpserve.models.network.losses import LOSSES
from bpserve.models.network.network import Output, softmax
from bpserve.models.options import TrainOptions
from bpserve.models.table.cells import Label
from bpserve.models.targets.labels import class_index
from bpserve.models.targets.metrics import Cutoff, EvaluatedOn, Metrics, measure, thresholds_for
from bpserve.models.targets.temperature import fit_temperature

_MOST_INDICATORS = 12  # more classes are projected down
_USUAL = Cutoff(1)


@dataclass(frozen=True)
class Target:
    """Scores and probabilities that its methods take have a row for each of its rows."""

    classes: list[Label]
    labels: Ints
    """Each row's index into `classes`."""
    class_weights: Floats | None = None
    """Scaled so that the rows' mean is 1."""
    asked: Cutoff = _USUAL
    """The decision that the caller wants. A flag rate still needs its threshold."""

    @classmethod
    def of(cls, classes: list[Label], labels: Ints, options: TrainOptions) -> Self:
        plain = cls(classes, labels)
        return replace(plain, class_weights=_weights(plain, options), asked=_asked(plain, options))

    def __len__(self) -> int:
        return len(self.labels)

    def take(self, rows: Ints | Bools | slice) -> "Target":
        return Target(self.classes, self.labels[rows], self.class_weights, self.asked)

    @cached_property
    def counts(self) -> Ints:
        """The rows of each class."""
        return np.bincount(self.labels, minlength=len(self.classes))

    @cached_property
    def row_weights(self) -> Floats | None:
        return None if self.class_weights is None else self.class_weights[self.labels]

    @property
    def baseline_accuracy(self) -> float:
        """Of always answering the commonest class."""
        return float(self.counts.max() / len(self))

    @property
    def chance_agreement(self) -> float:
        """How often two rows that are drawn at random have the same class."""
        return float(np.square(self.counts / len(self)).sum())

    def agree(self, first: Ints | slice, second: Ints | slice) -> Bools:
        """Whether the rows of each pair have the same class."""
        agree: Bools = self.labels[first] == self.labels[second]
        return agree

    def indicators(self) -> Floats:
        """[rows, a few columns], centred, for a regression to stand in for the network."""
        count = len(self.classes)
        columns = np.eye(count)[:, 1:] if count == 2 else np.eye(count)
        if count > _MOST_INDICATORS:
            columns = np.random.default_rng(0).normal(size=(count, _MOST_INDICATORS))
        indicators: Floats = columns[self.labels].astype(np.float32)
        indicators -= indicators.mean(axis=0)
        return indicators

    def output_units(self, output: Output) -> int:
        return 1 if output == "logistic" and len(self.classes) == 2 else len(self.classes)

    def loss(self, output: Output, rows: slice) -> Callable[[Floats], float]:
        """For back-propagating a batch of these rows."""
        weights = None if self.row_weights is None else self.row_weights[rows]
        return partial(LOSSES[output], self.labels[rows], weights)

    def probabilities(self, scores: Floats) -> Floats:
        return softmax(scores)

    def row_losses(self, scores: Floats) -> Floats:
        likelihood = softmax(scores)[np.arange(len(self)), self.labels]
        losses: Floats = -np.log(likelihood.clip(1e-15))
        return losses if self.row_weights is None else losses * self.row_weights

    def fit_temperature(self, scores: Floats, unseen_errors: float = 0.0) -> tuple[float, float]:
        """The divisor of the scores that gives the least loss, and that loss."""
        return fit_temperature(scores, self.labels, self.row_weights, unseen_errors)

    def accuracy(self, scores: Floats, is_weighted: bool = False) -> float:
        """Of answering the likeliest class, whatever the decision."""
        weights = self.row_weights if is_weighted else None
        return float(np.average(scores.argmax(axis=1) == self.labels, weights=weights))

    def cutoff(self, probabilities: Floats) -> Cutoff:
        """The decision that was asked for, placed on these rows."""
        if self.asked.flag_rate is None:
            return self.asked
        (threshold,) = thresholds_for([self.asked.flag_rate], probabilities[:, self.asked.positive])
        return replace(self.asked, threshold=threshold)

    def judge(self, probabilities: Floats, cutoff: Cutoff) -> tuple[Floats, Bools]:
        """The confidence of each answer, and whether it is right."""
        answers = cutoff.decide(probabilities)
        return probabilities[np.arange(len(self)), answers], answers == self.labels

    def measure(
        self,
        probabilities: Floats,
        cutoff: Cutoff,
        evaluated_on: EvaluatedOn,
        groups: Ints | None = None,
    ) -> Metrics:
        return measure(probabilities, self.labels, self.classes, cutoff, evaluated_on, groups)


def _weights(target: Target, options: TrainOptions) -> Floats | None:
    given, counts = options.class_weight, target.counts
    if given is None:
        return None
    weights = 1 / counts if given == "balanced" else np.ones(len(counts))
    if given != "balanced":
        for label, weight in given.items():
            weights[class_index(label, target.classes, "class_weight")] = max(weight, 1e-6)
    scaled: Floats = (weights * counts.sum() / (weights @ counts)).astype(np.float32)
    return scaled


def _asked(target: Target, options: TrainOptions) -> Cutoff:
    decision, classes = options.decision, target.classes
    if decision is None:
        return Cutoff(int(target.counts[1] <= target.counts[0]))
    if len(classes) != 2:
        raise invalid_option("decision", f"needs two classes, not {len(classes)}.")
    if (decision.threshold is None) == (decision.flag_rate is None):
        raise invalid_option("decision", 'takes one of "threshold" and "flag_rate".')
    positive = class_index(decision.positive, classes, "decision.positive")
    return Cutoff(positive, decision.threshold, decision.flag_rate)
