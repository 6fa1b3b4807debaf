"""Running totals of a version's predictions and their outcomes, which add up over any period."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NotRequired, Self, cast

import msgspec
import numpy as np
from typing_extensions import TypedDict

from bpserve.models.arrays import Bools, Floats, Ints
from bpserve.models.encoding.values import Values
from bpserve.models.fields.drift import Drift, drift_of, psi_beyond_chance
from bpserve.models.model import Model
from bpserve.models.options import Assume
from bpserve.models.rounding import round_metric
from bpserve.models.table.cells import Label
from bpserve.models.targets.metrics import Counted, area_under_roc, from_confusion

NO_OUTCOME = -1

_LEVELS_A_LOGIT = 10  # more place the ROC AUC more exactly than the 0.001 that these do
_MIDDLE_LEVEL = 256  # a confidence of one half
_GRID = (1 << 20, 1 << 20, 2 * _MIDDLE_LEVEL, 2)  # stored cases are places in it
_MOST_NEW_CLASSES = 100  # the confusion matrix grows with their square


class Promise(TypedDict):
    accuracy: float
    accuracy_margin: NotRequired[float]
    roc_auc: NotRequired[float]
    sure_accuracy: NotRequired[float]


class RealMetrics(Counted):
    roc_auc: NotRequired[float]
    sure_accuracy: NotRequired[float]
    sure_coverage: NotRequired[float]


class Cases(NamedTuple):
    """Predictions, grouped by all that a figure needs of them. Classes are indices of `labels`."""

    labels: list[Label]
    outcomes: Ints
    answers: Ints
    levels: Ints
    """The answer's log-odds, binned."""
    are_sure: Bools
    counts: Ints

    @classmethod
    def silent(cls, labels: list[Label], answers: Ints, confidence: Floats, sure: Bools) -> Self:
        """One for each of these predictions, which have no outcome."""
        bounded = confidence.clip(1e-6, 1 - 1e-6)
        levels = np.rint(_LEVELS_A_LOGIT * np.log(bounded / (1 - bounded))).astype(np.int64)
        ones = np.ones(len(answers), np.int64)
        return cls(labels, NO_OUTCOME * ones, answers, levels, sure, ones)

    @property
    def confidence(self) -> Floats:
        confidence: Floats = 1 / (1 + np.exp(-self.levels / _LEVELS_A_LOGIT))
        return confidence

    def where(self, chosen: Bools) -> "Cases":
        columns: list[Any] = [column[chosen] for column in self[1:]]
        return Cases(self.labels, *columns)

    def with_outcomes(self, outcomes: Sequence[Label | None]) -> "Cases":
        labels = [*self.labels, *{one for one in outcomes if one is not None}]
        place = {label: at for at, label in enumerate(labels)}
        places = [NO_OUTCOME if one is None else place[one] for one in outcomes]
        return self._replace(labels=labels, outcomes=np.array(places, np.int64))

    def assumed(self, assume: Assume) -> "Cases":
        """With the outcome that silence stands for."""
        if assume.label is None:
            return self._replace(outcomes=self.answers)
        outcomes = np.full(len(self.counts), len(self.labels))
        return self._replace(labels=[*self.labels, assume.label], outcomes=outcomes)

    def negated(self) -> "Cases":
        return self._replace(counts=-self.counts)


class FieldCounts(msgspec.Struct, array_like=True):
    name: str
    kind: str
    trained: list[float]
    counts: list[float]


class DailyStats(msgspec.Struct):
    """It needs nothing of its version, which may be deleted."""

    classes: list[Label]
    """The version's, under their present names. After a merge, two may be the same."""
    promise: Promise
    overconfidence: float = 0
    """How far the mean confidence exceeded the accuracy on held-out rows."""
    predictions: int = 0
    fields: list[FieldCounts] = []
    new_classes: list[Label] = []
    packed_cases: bytes = b""

    @classmethod
    def of(cls, model: Model, values: Values) -> "DailyStats":
        """Of the records alone. `count` adds their answers."""
        metrics, schema = model.report["metrics"], model.schema
        figures = {key: metrics.get(key) for key in ("accuracy", "accuracy_margin", "roc_auc")}
        promise = cast(Promise, {key: one for key, one in figures.items() if one is not None})
        if "sure" in model.report:
            promise["sure_accuracy"] = model.report["sure"]["accuracy"]
        parts = zip(
            schema.used_fields, model.profiles, schema.by_field(values.columns()), strict=True
        )
        fields = [
            FieldCounts(
                field.name,
                field.kind,
                profile.shares,
                (field.shift(profile, columns, ()).shares * len(values)).tolist(),
            )
            for field, profile, columns in parts
        ]
        excess = sum(
            one["rows"] * (one["confidence"] - one["accuracy"]) for one in metrics["calibration"]
        )
        return cls(model.classes, promise, excess / metrics["rows"], len(values), fields)

    def emptied(self) -> "DailyStats":
        fields = [FieldCounts(f.name, f.kind, f.trained, [0] * len(f.counts)) for f in self.fields]
        return DailyStats(self.classes, self.promise, self.overconfidence, 0, fields)

    def add_records(self, other: "DailyStats", count: int) -> None:
        """That many of another's records, taken to be like its others."""
        self.predictions += count
        share = count / max(other.predictions, 1)
        for own, theirs in zip(self.fields, other.fields, strict=True):
            pairs = zip(own.counts, theirs.counts, strict=True)
            own.counts = [one + share * two for one, two in pairs]

    @classmethod
    def summed(cls, parts: Sequence["DailyStats"]) -> "DailyStats":
        total = parts[0].emptied()
        for stats in parts:
            total.add_records(stats, stats.predictions)
        total.count(*(stats.cases() for stats in parts))
        return total

    def cases(self) -> Cases:
        places, counts = np.frombuffer(self.packed_cases, "<i8").reshape(2, -1)
        outcomes, answers, levels, sure = np.array(np.unravel_index(places, _GRID))
        labels = [*self.classes, *self.new_classes]
        return Cases(labels, outcomes - 1, answers, levels - _MIDDLE_LEVEL, sure > 0, counts)

    def count(self, *changes: Cases) -> None:
        """Add these cases. Each class ends up under the first index that has its label."""
        parts = [self.cases(), *changes]
        labels = [*self.classes, *(label for part in parts for label in part.labels)]
        first = {label: at for at, label in reversed(list(enumerate(labels)))}
        places = np.concatenate([_places(part, first) for part in parts])
        places, group = np.unique(places, return_inverse=True)
        counts = np.bincount(group, np.concatenate([part.counts for part in parts]), len(places))
        places, counts = places[counts > 0], counts[counts > 0]
        # Only the new classes that are still in use are kept.
        outcomes, *others = np.unravel_index(places, _GRID)
        is_new = outcomes > len(self.classes)
        used, rank = np.unique(outcomes[is_new], return_inverse=True)
        outcomes[is_new] = len(self.classes) + 1 + rank
        self.new_classes = [labels[at - 1] for at in used.tolist()]
        places = np.ravel_multi_index([outcomes, *others], _GRID)
        self.packed_cases = np.array([places, counts.astype(np.int64)], "<i8").tobytes()

    def rename(self, renamed: Callable[[Label], Label]) -> None:
        self.classes = list(map(renamed, self.classes))
        self.new_classes = list(map(renamed, self.new_classes))
        self.count()

    @property
    def outcomes(self) -> int:
        cases = self.cases()
        return int(cases.counts[cases.outcomes != NO_OUTCOME].sum())

    @property
    def accuracy(self) -> float | None:
        """Of the predictions that have outcomes."""
        cases, outcomes = self.cases(), self.outcomes
        right = cases.counts[cases.outcomes == cases.answers].sum()
        return round_metric(right / outcomes) if outcomes else None

    def drift(self) -> list[Drift]:
        rows = self.predictions
        return [
            drift_of(one.name, one.kind, one.trained, np.divide(one.counts, rows), rows)
            for one in self.fields
        ]

    def highest_psi(self) -> float:
        """Of any field, less what chance alone could give."""
        return max(
            psi_beyond_chance(drift["psi"], field.trained, self.predictions)
            for drift, field in zip(self.drift(), self.fields, strict=True)
        )

    def metrics(self) -> RealMetrics | None:
        """Of the predictions that have outcomes. A class that the version never saw is one that
        it gets wrong."""
        cases = self.cases()
        cases = cases.where(cases.outcomes != NO_OUTCOME)
        if not len(cases.counts):
            return None
        most = len(self.classes) + _MOST_NEW_CLASSES
        shown = [label if at < most else "(other)" for at, label in enumerate(cases.labels)]
        index = {label: at for at, label in enumerate(dict.fromkeys(shown))}
        place = np.array([index[label] for label in shown])
        labels, answers, counts = place[cases.outcomes], place[cases.answers], cases.counts
        confusion = np.zeros((len(index), len(index)), np.int64)
        np.add.at(confusion, (labels, answers), counts)
        metrics = cast(RealMetrics, from_confusion(confusion, list(index)))
        if len(index) == len(self.classes) == 2 and confusion.sum(axis=1).all():
            ranks = np.where(answers == 1, cases.levels, -cases.levels).astype(float)
            metrics["roc_auc"] = area_under_roc(ranks, labels == 1, counts)
        if "sure_accuracy" in self.promise:
            sure = counts * cases.are_sure
            metrics["sure_coverage"] = round_metric(sure.sum() / counts.sum())
            if sure.any():
                metrics["sure_accuracy"] = round_metric(sure @ (labels == answers) / sure.sum())
        return metrics


def _places(cases: Cases, index: dict[Label, int]) -> Ints:
    moved = np.array([*map(index.__getitem__, cases.labels), NO_OUTCOME])
    outcomes, answers = moved[cases.outcomes] + 1, moved[cases.answers]
    levels = cases.levels + _MIDDLE_LEVEL
    return np.ravel_multi_index([outcomes, answers, levels, cases.are_sure.astype(int)], _GRID)
