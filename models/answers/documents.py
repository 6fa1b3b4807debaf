"""Writing predictions as JSON, or as the dicts that it would hold."""

from collections.abc import Mapping
from itertools import repeat
from typing import Any

import msgspec
from typing_extensions import TypedDict

from bpserve.models.answers.kept import Kept
from bpserve.models.answers.predicting import Predictions
from bpserve.models.errors import RecordError
from bpserve.models.evaluation.explanations import BASELINE, Explanation, Word
from bpserve.models.fields.records import struct_with_keys
from bpserve.models.rules.rule_list import RuleDocument
from bpserve.models.table.cells import Label, is_missing, plain

Heading = Mapping[str, object]
"""The keys with which a server starts its reply."""

_NO_HEADING: Heading = {}
_FEW_ANSWERS = 8  # up to here, dicts are quicker than structs


class Prediction(TypedDict, total=False):
    id: str
    label: Label
    sure: bool
    probabilities: dict[str, float]
    contributions: dict[str, float]
    words: dict[str, list[Word]]
    activations: list[list[float]]
    score: float
    baseline_score: float
    rule: RuleDocument
    kept: dict[str, Any]
    error: RecordError


class _Plain(msgspec.Struct, gc=False):
    label: Any
    probabilities: Any
    sure: Any = msgspec.UNSET
    id: Any = msgspec.UNSET


def as_json(
    made: Predictions, kept: Kept, own: Kept | None, top_k: int | None, heading: Heading
) -> bytes:
    extras = kept or top_k or made.diagnostics.errors or made.explanation or made.activations
    is_plain = not extras and made.fired is None and len(made.classes) > _FEW_ANSWERS
    shares = struct_with_keys(tuple(made.model.class_names)) if is_plain else None
    if shares is None:
        return msgspec.json.encode(as_document(made, kept, own, top_k, heading))
    marks = made.marks()
    columns = (marks.get(key, repeat(msgspec.UNSET)) for key in ("sure", "id") if marks)
    chances = map(shares, *made.probabilities.T.tolist())
    return msgspec.json.encode(
        _reply(heading, made, list(map(_Plain, made.labels(), chances, *columns)))
    )


def _reply(heading: Heading, made: Predictions, predictions: list[Any]) -> dict[str, Any]:
    return {**heading, "predictions": predictions, "warnings": made.diagnostics.warnings}


def as_document(
    made: Predictions,
    kept: Kept,
    own: Kept | None = None,
    top_k: int | None = None,
    heading: Heading = _NO_HEADING,
) -> dict[str, Any]:
    """With `own`, the records' cells by field, a rule names no category but the record's."""
    model = made.model
    names, rows = model.class_names, made.probabilities
    if top_k is None:
        chances = [dict(zip(names, row, strict=True)) for row in rows.tolist()]
    else:
        ranked = zip(*(one.tolist() for one in made.likeliest(top_k)), strict=True)
        chances = [dict(zip(map(names.__getitem__, at), row, strict=True)) for at, row in ranked]
    predictions: list[dict[str, Any]] = [
        {"label": label, "probabilities": shares}
        for label, shares in zip(made.labels(), chances, strict=True)
    ]
    reply = _reply(heading, made, predictions)
    for key, column in made.marks().items():
        for prediction, mark in zip(predictions, column, strict=True):
            prediction[key] = mark
    if made.explanation is not None:
        reply["baseline"] = BASELINE
        _add_explanation(predictions, made.explanation)
    if made.activations is not None:
        layers = [layer.tolist() for layer in made.activations]
        for row, prediction in enumerate(predictions):
            prediction["activations"] = [layer[row] for layer in layers]
    if made.fired is not None and model.rules is not None:
        documents = model.rules.documents(model.classes)
        for row, index in enumerate(made.fired.tolist()):
            rule = documents[index]
            predictions[row]["rule"] = rule if own is None else _with_own_values(rule, own, row)
    for error in made.diagnostics.errors:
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
