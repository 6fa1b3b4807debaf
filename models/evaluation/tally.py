"""Running totals of a version's predictions and their outcomes, which add up over any period."""

import math
from collections import Counter
from typing import NotRequired, cast

import msgspec
import numpy as np
from typing_extensions import TypedDict

from bpserve.models.evaluation.drift import Drift, drift_of
from bpserve.models.evaluation.metrics import Counted, area_under_roc, figure, from_confusion
from bpserve.models.fields.values import Values
from bpserve.models.model import Model
from bpserve.models.table.cells import Label

_BINS_A_LOGIT = 10  # more place the ROC AUC more exactly than the 0.001 that these do


class Promise(TypedDict):
    accuracy: float
    accuracy_margin: NotRequired[float]
    roc_auc: NotRequired[float]
    sure_accuracy: NotRequired[float]


class RealMetrics(Counted):
    roc_auc: NotRequired[float]
    sure_accuracy: NotRequired[float]
    sure_coverage: NotRequired[float]


class Case(msgspec.Struct, frozen=True, array_like=True):
    """All that a figure needs of one answer and its outcome."""

    answer: int
    outcome: Label
    is_sure: bool | None
    rank: int
    """With two classes, the second's log-odds, binned."""


class FieldTally(msgspec.Struct, array_like=True):
    name: str
    kind: str
    trained: list[float]
    counts: list[float]


class Tally(msgspec.Struct):
    """It needs nothing of its version, which may be deleted."""

    classes: list[Label]
    promise: Promise
    predictions: int = 0
    fields: list[FieldTally] = []
    cases: list[tuple[Case, int]] = []

    @classmethod
    def of(cls, model: Model, values: Values) -> "Tally":
        metrics, schema = model.report["metrics"], model.schema
        figures = {key: metrics.get(key) for key in ("accuracy", "accuracy_margin", "roc_auc")}
        promise = cast(Promise, {key: one for key, one in figures.items() if one is not None})
        if "sure" in model.report:
            promise["sure_accuracy"] = model.report["sure"]["accuracy"]
        parts = zip(
            schema.used_fields, model.profiles, schema.by_field(values.columns()), strict=True
        )
        fields = [
            FieldTally(
                field.name,
                field.kind,
                profile.shares,
                (field.shift(profile, columns, ()).shares * len(values)).tolist(),
            )
            for field, profile, columns in parts
        ]
        return cls(model.classes, promise, len(values), fields)

    @property
    def outcomes(self) -> int:
        return sum(count for _, count in self.cases)

    def add(self, other: "Tally") -> None:
        self.predictions += other.predictions
        for own, theirs in zip(self.fields, other.fields, strict=True):
            own.counts = [one + two for one, two in zip(own.counts, theirs.counts, strict=True)]
        if other.cases:
            self.count(Counter(dict(other.cases)))

    def case(self, answer: int, confidence: float, is_sure: bool | None, outcome: Label) -> Case:
        rank = 0
        if len(self.classes) == 2:
            second = min(max(confidence if answer else 1 - confidence, 1e-6), 1 - 1e-6)
            rank = round(_BINS_A_LOGIT * math.log(second / (1 - second)))
        return Case(answer, outcome, is_sure, rank)

    def count(self, changes: Counter[Case]) -> None:
        changes.update(dict(self.cases))
        self.cases = list((+changes).items())

    def drift(self) -> list[Drift]:
        return [
            drift_of(
                one.name,
                one.kind,
                one.trained,
                np.divide(one.counts, self.predictions),
                self.predictions,
            )
            for one in self.fields
        ]

    def metrics(self) -> RealMetrics | None:
        """A class that the version never saw is one that it gets wrong."""
        if not self.cases:
            return None
        cases = [case for case, _ in self.cases]
        counts = np.array([count for _, count in self.cases])
        classes = list(dict.fromkeys([*self.classes, *(case.outcome for case in cases)]))
        place = {label: index for index, label in enumerate(classes)}
        labels = np.array([place[case.outcome] for case in cases])
        answers = np.array([case.answer for case in cases])
        confusion = np.zeros((len(classes), len(classes)), np.int64)
        np.add.at(confusion, (labels, answers), counts)
        metrics = cast(RealMetrics, from_confusion(confusion, classes))
        if len(classes) == 2 and confusion.sum(axis=1).all():
            ranks = np.array([case.rank for case in cases], float)
            metrics["roc_auc"] = area_under_roc(ranks, labels == 1, counts)
        if "sure_accuracy" in self.promise:
            sure = counts * [bool(case.is_sure) for case in cases]
            metrics["sure_coverage"] = figure(sure.sum() / counts.sum())
            if sure.any():
                metrics["sure_accuracy"] = figure(sure @ (labels == answers) / sure.sum())
        return metrics
