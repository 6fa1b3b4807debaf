"""How good a set of predictions is."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal, NotRequired

import numpy as np
from typing_extensions import TypedDict

from bpserve.models.arrays import Bools, Floats, Ints
from bpserve.models.rounding import round_metric
from bpserve.models.table.cells import Label

EvaluatedOn = Literal["held_out", "training", "given_records"]

_FLAG_RATES = (0.001, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5)


class ClassMetrics(TypedDict):
    label: Label
    support: int
    precision: float
    recall: float
    f1: float


class CalibrationBin(TypedDict):
    confidence: float
    accuracy: float
    rows: int


class FlagRate(TypedDict):
    flag_rate: float
    threshold: float
    precision: float
    recall: float


class NewGroups(TypedDict):
    field: str
    rows: int
    accuracy: float
    accuracy_margin: float
    roc_auc: NotRequired[float]


class Counted(TypedDict):
    """What follows from the confusion matrix alone."""

    rows: int
    accuracy: float
    accuracy_margin: NotRequired[float]
    baseline_accuracy: float
    macro_f1: float
    per_class: list[ClassMetrics]
    confusion: list[list[int]]


class Metrics(Counted):
    evaluated_on: EvaluatedOn
    split: NotRequired[str]
    new_groups: NotRequired[NewGroups]
    log_loss: float
    calibration_error: float
    calibration: list[CalibrationBin]
    positive: NotRequired[Label]
    roc_auc: NotRequired[float]
    average_precision: NotRequired[float]
    by_flag_rate: NotRequired[list[FlagRate]]


@dataclass(frozen=True)
class Cutoff:
    """For two classes: the one of interest, and when it is the answer."""

    positive: int
    threshold: float | None = None
    """None answers the likelier class."""
    flag_rate: float | None = None
    """What the threshold was set for."""

    def decide(self, probabilities: Floats) -> Ints:
        if self.threshold is None:
            likeliest: Ints = probabilities.argmax(axis=1)
            return likeliest
        flagged = probabilities[:, self.positive] >= self.threshold
        return np.where(flagged, self.positive, 1 - self.positive)


def measure(
    probabilities: Floats,
    labels: Ints,
    classes: Sequence[Label],
    cutoff: Cutoff,
    evaluated_on: EvaluatedOn,
    groups: Ints | None = None,
) -> Metrics:
    """Every figure describes the answers that `cutoff` gives. `confusion` has a row for each true
    class. Rows in one of `groups` tend to be right or wrong together."""
    count, rows, predicted = len(classes), len(labels), cutoff.decide(probabilities)
    cells = labels.astype(np.int64) * count + predicted
    confusion = np.bincount(cells, minlength=count * count).reshape(count, count)
    bins = _calibration(probabilities[np.arange(rows), predicted], predicted == labels)
    metrics: Metrics = {
        "evaluated_on": evaluated_on,
        **from_confusion(confusion, classes, _margin_of_groups(predicted == labels, groups)),  # type: ignore[typeddict-item]
        "log_loss": round_metric(
            -np.log(probabilities[np.arange(rows), labels].clip(1e-15)).mean()
        ),
        "calibration_error": round_metric(
            sum(abs(part["confidence"] - part["accuracy"]) * part["rows"] for part in bins) / rows
        ),
        "calibration": bins,
    }
    if count == 2 and confusion.sum(axis=1).all():
        metrics["positive"] = classes[cutoff.positive]
        scores, is_positive = probabilities[:, cutoff.positive], labels == cutoff.positive
        _add_ranking(metrics, scores, is_positive)
        metrics["by_flag_rate"] = _by_flag_rate(scores, is_positive, cutoff)
    return metrics


def proportion_margin(hits: float, rows: int) -> float:
    """Half the width of Agresti and Coull's 95% interval."""
    share = (hits + 2) / (rows + 4)
    return 1.96 * math.sqrt(share * (1 - share) / (rows + 4))


def from_confusion(confusion: Ints, classes: Sequence[Label], least_margin: float = 0) -> Counted:
    right, support, answered = confusion.diagonal(), confusion.sum(axis=1), confusion.sum(axis=0)
    f1, rows = 2 * right / np.maximum(support + answered, 1), int(support.sum())
    margin = proportion_margin(right.sum(), rows)
    return {
        "rows": rows,
        "accuracy": round_metric(right.sum() / rows),
        "accuracy_margin": round_metric(min(max(margin, least_margin), 1)),
        "baseline_accuracy": round_metric(support.max() / rows),
        "macro_f1": round_metric(f1[support + answered > 0].mean()),
        "per_class": [
            {
                "label": label,
                "support": int(support[index]),
                "precision": round_metric(right[index] / max(answered[index], 1)),
                "recall": round_metric(right[index] / max(support[index], 1)),
                "f1": round_metric(f1[index]),
            }
            for index, label in enumerate(classes)
        ],
        "confusion": confusion.tolist(),
    }


def _margin_of_groups(right: Bools, groups: Ints | None) -> float:
    """Half the width of a cluster-robust 95% interval."""
    if groups is None or not 1 < (count := len(np.unique(groups))) < len(right):
        return 0
    error = math.sqrt(clustered_variance(right - right.mean(), groups) * count / (count - 1)) / len(
        right
    )
    return (1.96 + 2.7 / (count - 1)) * error  # close to Student's t


def clustered_variance(deviations: Floats, groups: Ints) -> float:
    """Of the deviations' sum, where those of one group tend to go the same way."""
    surpluses = np.bincount(groups, deviations)
    return float(surpluses @ surpluses)


def thresholds_for(flag_rates: Sequence[float], scores: Floats) -> list[float]:
    """Each lies midway between two scores, so that a score's last bits cannot change an answer."""
    levels, counts = np.unique(scores.round(6), return_counts=True)
    rates = 1 - counts.cumsum()[:-1] / len(scores)
    nearest = [int(np.abs(rates - rate).argmin()) if len(rates) else 0 for rate in flag_rates]
    return [round(float(levels[at : at + 2].mean()), 7) for at in nearest]


def _by_flag_rate(scores: Floats, is_positive: Bools, cutoff: Cutoff) -> list[FlagRate]:
    rates = [rate for rate in _FLAG_RATES if rate * len(scores) >= 1]
    thresholds = dict(zip(rates, thresholds_for(rates, scores), strict=True))
    if cutoff.threshold is not None:
        own_rate = cutoff.flag_rate or round_metric(np.mean(scores >= cutoff.threshold))
        thresholds[own_rate] = cutoff.threshold
    table: list[FlagRate] = []
    for rate, threshold in sorted(thresholds.items()):
        flagged = is_positive[scores >= threshold]
        precision, recall = flagged.sum() / max(len(flagged), 1), flagged.sum() / is_positive.sum()
        table.append(
            FlagRate(
                flag_rate=rate,
                threshold=threshold,
                precision=round_metric(precision),
                recall=round_metric(recall),
            )
        )
    return table


def _calibration(confidence: Floats, right: Bools) -> list[CalibrationBin]:
    tenth = np.minimum(confidence * 10, 9).astype(int)
    sums = zip(*(np.bincount(tenth, part) for part in (None, confidence, right)), strict=True)
    return [
        {
            "confidence": round_metric(sure / rows),
            "accuracy": round_metric(hits / rows),
            "rows": int(rows),
        }
        for rows, sure, hits in sums
        if rows
    ]


def roc_placements(scores: Floats, is_positive: Bools, counts: Ints | None = None) -> Floats:
    """For each row, the share of the other class that it is rightly ranked past, after DeLong."""
    level = np.unique(scores, return_inverse=True)[1]
    weights = np.ones(len(scores)) if counts is None else counts
    positives, negatives = (
        np.bincount(level, weights * own) for own in (is_positive, ~is_positive)
    )
    below = (negatives.cumsum() - negatives / 2) / negatives.sum()
    above = 1 - (positives.cumsum() - positives / 2) / positives.sum()
    placements: Floats = np.where(is_positive, below[level], above[level])
    return placements


def area_under_roc(scores: Floats, is_positive: Bools, counts: Ints | None = None) -> float:
    weights = is_positive if counts is None else counts * is_positive
    return round_metric(np.average(roc_placements(scores, is_positive, counts), weights=weights))


def _add_ranking(metrics: Metrics, scores: Floats, is_positive: Bools) -> None:
    level = np.unique(-scores, return_inverse=True)[1]
    flagged, caught = np.bincount(level).cumsum(), np.bincount(level, is_positive).cumsum()
    metrics["roc_auc"] = area_under_roc(scores, is_positive)
    metrics["average_precision"] = round_metric(
        np.diff(caught / caught[-1], prepend=0) @ (caught / flagged)
    )
