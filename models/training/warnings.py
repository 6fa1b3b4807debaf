"""Warnings about a trained model that its accuracy alone would hide."""

import re

import numpy as np

from bpserve.models.arrays import Floats, Ints
from bpserve.models.errors import Findings, quote, quote_some
from bpserve.models.evaluation.metrics import Metrics
from bpserve.models.fields.field import FIRST_CATEGORY
from bpserve.models.table.columns import coded
from bpserve.models.training.dataset import Dataset

_TIME_NAME = re.compile(r"(^|[\W_])(time|timestamp|ts|date|day|week|month|year|epoch)$", re.I)
_ENTITY_NAME = re.compile(r"(?i:(^|[\W_])(id|customer|user|account|patient|device))$|[a-z]I[dD]$")


def add_cautions(data: Dataset, metrics: Metrics, findings: Findings) -> None:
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
    _warn_of_missed_class(data, metrics, findings)
    if data.options.split is None and len(data.labels) >= 100:
        _warn_of_time_order(data, findings)
        _warn_of_groups(data, findings)


def _warn_of_missed_class(data: Dataset, metrics: Metrics, findings: Findings) -> None:
    if data.options.decision is not None or data.options.class_weight is not None:
        return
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
    if metrics["accuracy"] <= metrics["baseline_accuracy"]:
        findings.warn(
            "no_better_than_baseline",
            "The model is no more accurate than always answering the commonest class.",
        )


def _warn_of_time_order(data: Dataset, findings: Findings) -> None:
    for field, column in zip(data.schema.number_fields, data.values.numbers.T, strict=True):
        is_time = field.kind == "date" or _TIME_NAME.search(field.name)
        if is_time and (
            _is_sorted(column) or (field.kind == "date" and _clusters(column, data.labels))
        ):
            findings.warn(
                "time_order",
                f"The rows follow {quote(field.name)} in time, and a random split lets the model "
                f'see the future. For honest metrics send "split": {{"time": "{field.name}"}}.',
            )
            return


def _is_sorted(column: Floats) -> bool:
    steps = np.sign(np.diff(column[~np.isnan(column)]))
    moves = np.count_nonzero(steps)
    return bool(moves >= 10 and abs(steps.sum()) >= 0.95 * moves)


def _clusters(column: Floats | Ints, labels: Ints, same_value: bool = False) -> bool:
    """Whether rows that are neighbours by `column` share a class far more often than chance."""
    shuffled = np.random.default_rng(0).permutation(len(labels))[:100_000]
    order = shuffled[np.argsort(column[shuffled], kind="stable")]
    agree = np.diff(labels[order]) == 0
    if same_value:
        agree = agree[np.diff(column[order]) == 0]
    chance = np.square(np.bincount(labels) / len(labels)).sum()
    return len(agree) >= 50 and bool(agree.mean() - chance > 0.4 * (1 - chance))


def _warn_of_groups(data: Dataset, findings: Findings) -> None:
    rows = len(data.labels)
    for field in data.schema.fields:
        is_named = bool(_ENTITY_NAME.search(field.name))
        if not is_named and FIRST_CATEGORY + len(field.categories) < max(30, rows / 100):
            continue
        codes = coded(data.table.columns[field.name]).codes
        groups = int(codes.max()) + 1
        if 20 <= groups <= rows / 1.5 and (is_named or _clusters(codes, data.labels, True)):
            findings.warn(
                "grouped_rows",
                f"Several rows share each {quote(field.name)}, and a random split puts them on "
                "both sides. If the model must work for new ones, send "
                f'"split": {{"group": "{field.name}"}}.',
            )
            return
