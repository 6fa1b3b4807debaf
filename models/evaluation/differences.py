"""Tests of whether two versions' answers differ by more than chance. Each says how, or None."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bpserve.models.arrays import Bools, Floats, Ints
from bpserve.models.errors import quote
from bpserve.models.report import Report
from bpserve.models.targets.metrics import Metrics, clustered_variance, roc_placements

_STANDARD_ERRORS = 2.5  # fewer would hold back more good versions by chance
_HARMLESS_DROP = 0.01
_FEWEST_OF_A_CLASS = 3


class Answers(NamedTuple):
    answers: Ints
    scores: Floats | None
    """Of the second class, where both versions have the same two."""

    def take(self, rows: Bools | Ints) -> "Answers":
        return Answers(self.answers[rows], None if self.scores is None else self.scores[rows])


class _Measure(NamedTuple):
    name: str
    value: float
    influence: Floats
    """Each row's part in the figure's error, whose variance is the sum of their squares."""


def is_reweighted(live: Report, new: Report) -> bool:
    """`decision` and `class_weight` give up accuracy on purpose."""
    return any(key in side for side in (live, new) for key in ("decision", "class_weight"))


def paired_drop(
    live: Answers, new: Answers, labels: Ints, groups: Ints, reweighted: bool
) -> str | None:
    if not len(labels):
        return None
    pairs = zip(
        _measures(live, labels, reweighted), _measures(new, labels, reweighted), strict=True
    )
    for before, after in pairs:
        noise = math.sqrt(clustered_variance(before.influence - after.influence, groups))
        # The second bound stands in where a few rows all agree, and so show no noise.
        if before.value - after.value > max(
            _HARMLESS_DROP, _STANDARD_ERRORS * noise, 5 / len(labels)
        ):
            return (
                f"on the same {len(labels):,} held-out rows its {after.name} is {after.value:.3f}, "
                f"clearly worse than live's {before.value:.3f}"
            )
    return None


def _measures(side: Answers, labels: Ints, reweighted: bool) -> Iterator[_Measure]:
    right, counts = side.answers == labels, np.bincount(labels)
    if not reweighted:
        yield _Measure("accuracy", right.mean(), (right - right.mean()) / len(right))
    if side.scores is not None and len(counts) == 2 and counts.min() >= _FEWEST_OF_A_CLASS:
        yield _roc_auc(side.scores, labels == 1)
    elif reweighted:
        recalls, classes = np.bincount(labels, right) / counts.clip(1), np.count_nonzero(counts)
        influence = (right - recalls[labels]) / counts[labels] / classes
        yield _Measure("mean recall", recalls.sum() / classes, influence)


def _roc_auc(scores: Floats, is_positive: Bools) -> _Measure:
    placements = roc_placements(scores, is_positive)
    area = placements[is_positive].mean()
    sizes = np.where(is_positive, is_positive.sum(), (~is_positive).sum())
    return _Measure("ROC AUC", area, (placements - area) / sizes)


def worse_figures(old: Metrics, now: Metrics, reweighted: bool) -> str | None:
    """By the figures that each reported on its own rows, for want of rows that are fair to both."""
    if old["evaluated_on"] != "held_out":
        return None
    comparisons = []
    if not reweighted:
        comparisons.append(("accuracy", old["accuracy"], now["accuracy"], old["rows"], now["rows"]))
    if "roc_auc" in old and "roc_auc" in now:
        comparisons.append(
            ("ROC AUC", old["roc_auc"], now["roc_auc"], _scarcest(old), _scarcest(now))
        )
    elif reweighted:
        comparisons.append(("macro F1", old["macro_f1"], now["macro_f1"], old["rows"], now["rows"]))
    for name, before, after, rows_before, rows_after in comparisons:
        noise = math.sqrt(before * (1 - before) / rows_before + after * (1 - after) / rows_after)
        if before - after > max(_HARMLESS_DROP, _STANDARD_ERRORS * noise):
            return f"its held-out {name} is {after:.3f}, clearly worse than live's {before:.3f}"
    return None


def _scarcest(metrics: Metrics) -> int:
    return min(entry["support"] for entry in metrics["per_class"])


def swapped_labels(report: Report, places: Ints, live: Answers, labels: Ints) -> str | None:
    """Whether the rows that live gives one class mostly bear another's label, and the reverse.

    `places` says which label each of live's classes is.
    """
    promise, classes = report["metrics"], report["classes"]
    counts = np.bincount(labels, minlength=2)
    if (
        live.scores is not None
        and promise.get("roc_auc", 0) > 0.55
        and counts.min() >= _FEWEST_OF_A_CLASS
    ):
        area = _roc_auc(live.scores, labels == 1).value
        noise = math.sqrt((len(labels) + 1) / 12 / counts.prod())  # of a ranking by chance
        if area < min(0.45, 0.5 - _STANDARD_ERRORS * noise):
            return (
                f"the labels {quote(classes[0])} and {quote(classes[1])} seem to be swapped: "
                f"live's ROC AUC on them is {area:.2f}, where it had {promise['roc_auc']:.2f}"
            )
    displaced = {}
    for own, (place, entry) in enumerate(zip(places.tolist(), promise["per_class"], strict=True)):
        if place >= 0 and entry["precision"] > 0.5:
            found = np.bincount(labels[live.answers == place], minlength=place + 1)
            other = int(found.argmax())
            lead, both = found[other] - found[place], found[other] + found[place]
            if lead > _STANDARD_ERRORS * math.sqrt(both):
                displaced[place] = own, other
    for own, other in displaced.values():
        if other in displaced:
            return (
                f"the labels seem to be swapped: most rows that live calls {quote(classes[own])} "
                f"are labelled {quote(classes[displaced[other][0]])}"
            )
    return None


def lost_signal(promise: Metrics, figures: Metrics) -> str | None:
    """Labels that were shuffled or misaligned defeat both versions alike, so neither is worse."""
    if promise["evaluated_on"] != "held_out" or figures["evaluated_on"] != "held_out":
        return None
    if "roc_auc" in promise and "roc_auc" in figures:
        before, after = promise["roc_auc"] - 0.5, figures["roc_auc"] - 0.5
        noise = math.sqrt(1 / 12 / _scarcest(figures))
        drop_noise = math.hypot(noise, math.sqrt(1 / 12 / _scarcest(promise)))
    else:
        before, after = (one["accuracy"] - one["baseline_accuracy"] for one in (promise, figures))
        noise = math.sqrt(0.25 / figures["rows"])
        drop_noise = math.hypot(noise, math.sqrt(0.25 / promise["rows"]))
    if (
        after < min(before / 3, _STANDARD_ERRORS * noise)
        and before - after > _STANDARD_ERRORS * drop_noise
    ):
        return (
            "the labels no longer follow the fields, as if they had been shuffled, so its "
            "figures are clearly worse than live's were"
        )
    return None
