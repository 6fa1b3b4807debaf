"""How good a set of predictions is."""

from collections.abc import Sequence
from typing import Literal, NotRequired

import numpy as np
from typing_extensions import TypedDict

from bpserve.models.arrays import Bools, Floats, Ints
from bpserve.models.options import Label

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


class Metrics(TypedDict):
    evaluated_on: EvaluatedOn
    rows: int
    accuracy: float
    baseline_accuracy: float
    log_loss: float
    macro_f1: float
    calibration_error: float
    calibration: list[CalibrationBin]
    per_class: list[ClassMetrics]
    confusion: list[list[int]]
    positive: NotRequired[Label]
    roc_auc: NotRequired[float]
    average_precision: NotRequired[float]
    by_flag_rate: NotRequired[list[FlagRate]]


def figure(value: float | np.floating) -> float:
    return round(float(value), 6)


def measure(
    probabilities: Floats,
    predicted: Ints,
    labels: Ints,
    classes: Sequence[Label],
    positive: int,
    evaluated_on: EvaluatedOn,
) -> Metrics:
    """`confusion` has a row for each true class. `positive` matters only with two classes."""
    count, rows = len(classes), len(labels)
    cells = labels.astype(np.int64) * count + predicted
    confusion = np.bincount(cells, minlength=count * count).reshape(count, count)
    right, support, answered = confusion.diagonal(), confusion.sum(axis=1), confusion.sum(axis=0)
    f1 = 2 * right / np.maximum(support + answered, 1)
    bins = _calibration(probabilities.max(axis=1), probabilities.argmax(axis=1) == labels)
    metrics: Metrics = {
        "evaluated_on": evaluated_on,
        "rows": rows,
        "accuracy": figure(right.sum() / rows),
        "baseline_accuracy": figure(support.max() / rows),
        "log_loss": figure(-np.log(probabilities[np.arange(rows), labels].clip(1e-15)).mean()),
        "macro_f1": figure(f1[support + answered > 0].mean()),
        "calibration_error": figure(
            sum(abs(part["confidence"] - part["accuracy"]) * part["rows"] for part in bins) / rows
        ),
        "calibration": bins,
        "per_class": [
            {
                "label": label,
                "support": int(support[index]),
                "precision": figure(right[index] / max(answered[index], 1)),
                "recall": figure(right[index] / max(support[index], 1)),
                "f1": figure(f1[index]),
            }
            for index, label in enumerate(classes)
        ],
        "confusion": confusion.tolist(),
    }
    if count == 2 and support.all():
        metrics["positive"] = classes[positive]
        _add_ranking(metrics, probabilities[:, positive], labels == positive)
    return metrics


def _calibration(confidence: Floats, right: Bools) -> list[CalibrationBin]:
    tenth = np.minimum(confidence * 10, 9).astype(int)
    sums = zip(*(np.bincount(tenth, part) for part in (None, confidence, right)), strict=True)
    return [
        {"confidence": figure(sure / rows), "accuracy": figure(hits / rows), "rows": int(rows)}
        for rows, sure, hits in sums
        if rows
    ]


def _add_ranking(metrics: Metrics, scores: Floats, is_positive: Bools) -> None:
    negated, level = np.unique(-scores, return_inverse=True)
    flagged = np.bincount(level).cumsum()
    caught = np.bincount(level, is_positive).cumsum()
    precision, recall = caught / flagged, caught / caught[-1]
    false_rate = (flagged - caught) / (flagged[-1] - caught[-1])
    metrics["roc_auc"] = figure(np.trapezoid(np.append(0, recall), np.append(0, false_rate)))
    metrics["average_precision"] = figure(np.diff(recall, prepend=0) @ precision)
    rates = [rate for rate in _FLAG_RATES if rate * len(scores) >= 1]
    metrics["by_flag_rate"] = [
        {
            "flag_rate": rate,
            "threshold": figure(-negated[at]),
            "precision": figure(precision[at]),
            "recall": figure(recall[at]),
        }
        for rate, at in zip(
            rates, flagged.searchsorted(np.multiply(rates, len(scores))), strict=True
        )
    ]
