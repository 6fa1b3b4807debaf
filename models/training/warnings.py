"""Warnings about a trained model that its accuracy alone would hide."""

import re

import numpy as np

from bpserve.models.arrays import Floats
from bpserve.models.errors import Findings, quote, quote_some
from bpserve.models.evaluation.metrics import Metrics
from bpserve.models.training.dataset import Dataset

_TIME_NAME = re.compile(r"(^|[\W_])(time|timestamp|ts|date|day|week|month|year|epoch)$", re.I)


def add_warnings(data: Dataset, metrics: Metrics, findings: Findings) -> None:
    counts = np.bincount(data.labels)
    if metrics["evaluated_on"] == "training":
        findings.warn(
            "not_held_out",
            "No rows were held out, so the metrics are from training rows and flatter the model.",
        )
    elif scarce := [label for label, count in zip(data.classes, counts, strict=True) if count < 5]:
        findings.warn(
            "scarce_class", f"Too few rows to learn or check the class {quote_some(scarce)}."
        )
    if data.options.decision is None and data.options.class_weight is None:
        _warn_of_missed_class(data, metrics, findings)
        _warn_of_baseline(metrics, findings)
    if data.options.split is None and len(data.labels) >= 100:
        _warn_of_time_order(data, findings)
    _warn_of_new_groups(metrics, findings)


def _warn_of_missed_class(data: Dataset, metrics: Metrics, findings: Findings) -> None:
    for entry in metrics["per_class"]:
        share = entry["support"] / metrics["rows"]
        if entry["support"] and share < 0.2 / len(data.classes) and entry["recall"] < 0.5:
            findings.warn(
                "rare_class",
                f"The class {quote(entry['label'])} is {share:.1%} of the rows, and answering the "
                f"likeliest class catches {entry['recall']:.0%} of it. To catch more, set "
                '"class_weight": "balanced" or, for two classes, "decision" with a "flag_rate".',
            )
            return


def _warn_of_baseline(metrics: Metrics, findings: Findings) -> None:
    accuracy, baseline = metrics["accuracy"], metrics["baseline_accuracy"]
    margin = metrics["accuracy_margin"] if metrics["evaluated_on"] == "held_out" else 0
    if accuracy - margin <= baseline:
        findings.warn(
            "no_better_than_baseline",
            f"The model's accuracy, {accuracy:.1%} ± {margin:.1%}, is not clearly above the "
            f"{baseline:.1%} of always answering the commonest class.",
        )


def _warn_of_time_order(data: Dataset, findings: Findings) -> None:
    for feature, column in zip(data.schema.features, data.values.numbers.T, strict=False):
        field = feature.field
        is_time = field.kind == "date" or _TIME_NAME.search(field.name)
        if is_time and feature.name == field.name and _is_sorted(column):
            findings.warn(
                "time_order",
                f"The rows follow {quote(field.name)} in time, and the held-out rows lie among "
                "the training rows. To measure the model on what comes after them, send "
                f'"split": {{"time": "{field.name}"}}.',
            )
            return


def _is_sorted(column: Floats) -> bool:
    steps = np.sign(np.diff(column[~np.isnan(column)]))
    moves = np.count_nonzero(steps)
    return bool(moves >= 10 and abs(steps.sum()) >= 0.95 * moves)


def _warn_of_new_groups(metrics: Metrics, findings: Findings) -> None:
    new = metrics.get("new_groups")
    if new is None:
        return
    auc_drop = metrics.get("roc_auc", 0) - new.get("roc_auc", 1)
    if max(metrics["accuracy"] - new["accuracy"], auc_drop) > new["accuracy_margin"]:
        auc = f" (ROC AUC {new['roc_auc']:.2f})" if "roc_auc" in new else ""
        findings.warn(
            "grouped_rows",
            f"Several rows share each {quote(new['field'])}, and the metrics are for values that "
            f"training has seen. For new ones, accuracy is {new['accuracy']:.1%}{auc}. If the "
            f'model is meant for those, send "split": {{"group": "{new["field"]}"}}.',
        )
