"""Writing predictions as JSON or CSV."""

import csv
import io
from itertools import repeat
from typing import Any

import msgspec
import numpy as np

from bpserve.models.arrays import Floats, Ints
from bpserve.models.evaluation.explanations import BASELINE, Explanation
from bpserve.models.fields.records import struct_with_keys
from bpserve.models.rules.rule_list import RuleDocument
from bpserve.models.table.cells import is_missing, plain
from bpserve.models.table.labels import label_text
from bpserve.service.formats.escaping import escaped
from bpserve.service.operations.predicting import Outcome
from bpserve.service.web.kept import Kept

_FEW_ANSWERS = 8  # up to here, dicts are quicker than structs


class _Plain(msgspec.Struct, gc=False):
    label: Any
    probabilities: Any
    sure: Any = msgspec.UNSET
    id: Any = msgspec.UNSET


def as_json(outcome: Outcome, kept: Kept, own: Kept | None, top_k: int | None) -> bytes:
    extras = kept or top_k or outcome.findings.errors or outcome.explanation or outcome.activations
    is_plain = not extras and outcome.fired is None and len(outcome.classes) > _FEW_ANSWERS
    shares = struct_with_keys(tuple(outcome.version.model.class_names)) if is_plain else None
    if shares is None:
        return msgspec.json.encode(as_document(outcome, kept, own, top_k))
    marks = outcome.marks()
    columns = (marks.get(key, repeat(msgspec.UNSET)) for key in ("sure", "id") if marks)
    chances = map(shares, *outcome.probabilities.T.tolist())
    return msgspec.json.encode(
        _reply(outcome, list(map(_Plain, outcome.labels(), chances, *columns)))
    )


def _reply(outcome: Outcome, predictions: list[Any]) -> dict[str, Any]:
    return {
        "model": outcome.version.name,
        "version": outcome.version.number,
        "predictions": predictions,
        "warnings": outcome.findings.warnings,
    }


def as_document(
    outcome: Outcome, kept: Kept, own: Kept | None = None, top_k: int | None = None
) -> dict[str, Any]:
    """With `own`, the records' cells by field, a rule names no category but the record's."""
    model = outcome.version.model
    names, rows = model.class_names, outcome.probabilities
    if top_k is None:
        chances = [dict(zip(names, row, strict=True)) for row in rows.tolist()]
    else:
        ranked = zip(*(one.tolist() for one in _likeliest(outcome, top_k)), strict=True)
        chances = [dict(zip(map(names.__getitem__, at), row, strict=True)) for at, row in ranked]
    predictions: list[dict[str, Any]] = [
        {"label": label, "probabilities": shares}
        for label, shares in zip(outcome.labels(), chances, strict=True)
    ]
    reply = _reply(outcome, predictions)
    for key, column in outcome.marks().items():
        for prediction, mark in zip(predictions, column, strict=True):
            prediction[key] = mark
    if outcome.explanation is not None:
        reply["baseline"] = BASELINE
        _add_explanation(predictions, outcome.explanation)
    if outcome.activations is not None:
        layers = [layer.tolist() for layer in outcome.activations]
        for row, prediction in enumerate(predictions):
            prediction["activations"] = [layer[row] for layer in layers]
    if outcome.fired is not None and model.rules is not None:
        documents = model.rules.documents(model.classes)
        for row, index in enumerate(outcome.fired.tolist()):
            rule = documents[index]
            predictions[row]["rule"] = rule if own is None else _with_own_values(rule, own, row)
    for error in outcome.findings.errors:
        predictions[error["record"]] = {"error": error}
    for name, cells in kept.items():
        for prediction, cell in zip(predictions, cells, strict=True):
            prediction.setdefault("kept", {})[name] = None if is_missing(cell) else cell
    return reply


def _add_explanation(predictions: list[dict[str, Any]], explanation: Explanation) -> None:
    arrays = explanation.contributions, explanation.scores, explanation.baseline_scores
    contributions, scores, baseline_scores = (array.tolist() for array in arrays)
    for row, prediction in enumerate(predictions):
        prediction["contributions"] = dict(zip(explanation.fields, contributions[row], strict=True))
        if explanation.words is not None:
            prediction["words"] = explanation.words[row]
        prediction["score"], prediction["baseline_score"] = scores[row], baseline_scores[row]


def _likeliest(outcome: Outcome, count: int) -> tuple[Ints, Floats]:
    places = np.argsort(-outcome.probabilities, axis=1, kind="stable")[:, :count]
    return places, np.take_along_axis(outcome.probabilities, places, axis=1)


def _with_own_values(rule: RuleDocument, own: Kept, row: int) -> RuleDocument:
    conditions = list(rule["if"])
    for at, condition in enumerate(conditions):
        if condition["op"] in ("in", "not_in"):
            cells = own.get(condition["field"], ())[row : row + 1]
            conditions[at] = {
                "field": condition["field"],
                "op": "in",
                "value": [*map(plain, cells)],
            }
    return {**rule, "if": conditions}


def as_csv(outcome: Outcome, kept: Kept, with_errors: bool, top_k: int | None) -> bytes:
    model = outcome.version.model
    labels = list(map(_cell, model.classes))
    columns: dict[str, list[Any]] = {"label": [labels[index] for index in outcome.classes.tolist()]}
    columns |= {key: list(map(_cell, marks)) for key, marks in outcome.marks().items()}
    if top_k is None:
        for name, probabilities in zip(model.class_names, outcome.probabilities.T, strict=True):
            columns[f"probability_{name}"] = _numbers(probabilities)
    else:
        places, chances = _likeliest(outcome, top_k)
        for rank in range(places.shape[1]):
            columns[f"class_{rank + 1}"] = [labels[at] for at in places[:, rank].tolist()]
            columns[f"probability_{rank + 1}"] = _numbers(chances[:, rank])
    if (explanation := outcome.explanation) is not None:
        for name, shares in zip(explanation.fields, explanation.contributions.T, strict=True):
            columns[f"contribution_{name}"] = _numbers(shares)
    for index, layer in enumerate(outcome.activations or []):
        for unit, activations in enumerate(layer.T):
            columns[f"activation_{index}_{unit}"] = _numbers(activations)
    if outcome.fired is not None and model.rules is not None:
        names = [*range(1, len(model.rules.rules) + 1), "default"]
        columns["rule"] = [names[index] for index in outcome.fired.tolist()]
    if with_errors:
        messages = [""] * len(outcome.classes)
        for error in outcome.findings.errors:
            row = error["record"]
            messages[row] = _cell(f"{error['field'] or 'record'}: {error['message']}")
            for column in columns.values():
                column[row] = ""
        columns["error"] = messages
    passed = {
        f"input_{name}" if name in columns else name: list(map(_cell, cells))
        for name, cells in kept.items()
    }
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(_cell, [*passed, *columns]))
    writer.writerows(zip(*passed.values(), *columns.values(), strict=True))
    return text.getvalue().encode()


def _numbers(numbers: Any) -> list[str]:
    """The digits that JSON would carry, five times as fast as repr writes them."""
    return msgspec.json.encode(numbers.tolist())[1:-1].decode().split(",")[: len(numbers)]


def _cell(value: Any) -> str:
    """A cell that no spreadsheet runs as a formula."""
    if is_missing(value):
        return ""
    if isinstance(value, list | dict):
        return msgspec.json.encode(value).decode()
    if not isinstance(value, str):
        return label_text(plain(value))
    return escaped(value)
