"""Scoring a version on new records."""

from typing import NotRequired

import numpy as np
from typing_extensions import TypedDict

from bpserve.models.errors import Diagnostics, InputError, Notice, quote, quote_some
from bpserve.models.fields.drift import Drift, drift
from bpserve.models.fields.field import Reading
from bpserve.models.limits import Limits
from bpserve.models.table.cells import ABSENT
from bpserve.models.table.columns import Table, cells_of, fill_absent, find_column
from bpserve.models.targets.labels import UNLABELLED, read_labels
from bpserve.models.targets.metrics import Metrics, measure
from bpserve.service.operations.model_cache import Loaded


class Evaluation(TypedDict):
    model: str
    version: int
    rows: int
    metrics: NotRequired[Metrics]
    drift: list[Drift]
    warnings: list[Notice]


def evaluate(version: Loaded, table: Table, limits: Limits) -> Evaluation:
    if not table.rows:
        raise InputError("no_records", "There are no records to evaluate.")
    model, diagnostics = version.model, Diagnostics()
    limits.check("answers", table.rows * len(model.classes), "probabilities; send fewer records")
    columns = model.schema.bind(table, diagnostics, limits)
    values = model.schema.read_bound(
        columns, Reading(table.rows, table.conventions, diagnostics, version.sentence_encoder)
    )
    diagnostics.raise_errors()
    model.range_check.unusual(values, diagnostics)
    evaluation: Evaluation = {
        "model": version.name,
        "version": version.number,
        "rows": table.rows,
        "drift": drift(model.schema, model.profiles, values, columns),
        "warnings": diagnostics.warnings,
    }
    if find_column(model.target, table.columns) is None:
        table = table.flattened(limits)
    target = find_column(model.target, table.columns)
    if target is None:
        diagnostics.warn(
            "no_labels", f"No record has {quote(model.target)}, so there are no metrics."
        )
        return evaluation

    default = model.schema.defaults.get(model.target, ABSENT)
    column = fill_absent(table.columns[target], (default,) * table.rows)
    strangers = Diagnostics(every_error=True)
    labels = read_labels(target, column, model.classes, strangers)
    classes = list(model.classes)
    if strangers.errors:
        # A class that the model never saw is one that it gets wrong, not one to leave out.
        rows = [error["record"] for error in strangers.errors]
        cells = cells_of(column)
        unknown = list(dict.fromkeys(str(cells[row]) for row in rows))
        diagnostics.warn(
            "unknown_labels",
            f"{len(rows)} records have labels that training never saw ({quote_some(unknown)}). "
            "They count as wrong, under the class '(other)'.",
        )
        labels[rows] = len(classes)
        classes.append("(other)")
    labelled = np.flatnonzero(labels != UNLABELLED)
    if len(labelled) < table.rows:
        diagnostics.warn(
            "unlabelled_records", f"{table.rows - len(labelled)} records have no label to check."
        )
    if len(labelled):
        probabilities = model.probabilities(values.take(labelled))
        padded = np.pad(probabilities, ((0, 0), (0, len(classes) - len(model.classes))))
        evaluation["metrics"] = measure(
            padded, labels[labelled], classes, model.cutoff, "given_records"
        )
    return evaluation
