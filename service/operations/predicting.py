"""The one predict operation, behind every route and protocol."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NotRequired

from typing_extensions import TypedDict

from bpserve.models.arrays import Floats, Ints
from bpserve.models.errors import Findings, InputError, Notice, RecordError, quote
from bpserve.models.evaluation.explanations import Explanation, Word, explain
from bpserve.models.limits import Limits
from bpserve.models.rules.rule_list import RuleDocument, RuleList
from bpserve.models.table.cells import Label
from bpserve.models.table.columns import Table
from bpserve.service.operations.catalog import Loaded
from bpserve.service.options import PredictRequest

_PLAIN = PredictRequest()


class Prediction(TypedDict, total=False):
    label: Label
    probabilities: dict[str, float]
    contributions: dict[str, float]
    words: dict[str, list[Word]]
    activations: list[list[float]]
    score: float
    baseline_score: float
    rule: RuleDocument
    kept: dict[str, Any]
    error: RecordError


class Predictions(TypedDict):
    model: str
    version: int
    predictions: list[Prediction]
    warnings: list[Notice]
    baseline: NotRequired[str]


@dataclass(slots=True)
class Outcome:
    version: Loaded
    classes: Ints
    probabilities: Floats
    findings: Findings
    fired: Ints | None = None
    explanation: Explanation | None = None
    activations: list[Floats] | None = None

    def labels(self) -> list[Label]:
        return list(map(self.version.model.classes.__getitem__, self.classes.tolist()))

    def split(self, row_counts: list[int]) -> Iterator["Outcome"]:
        """The part of a plain outcome that belongs to each request."""
        start = 0
        for count in row_counts:
            rows = slice(start, start := start + count)
            yield Outcome(self.version, self.classes[rows], self.probabilities[rows], Findings())


def rules_of(version: Loaded) -> RuleList:
    if version.model.rules is None:
        raise InputError(
            "no_rules",
            f"Version {version.number} of {quote(version.name)} has no rules. "
            'Train with "rules": true.',
        )
    return version.model.rules


def predict(version: Loaded, table: Table, request: PredictRequest, limits: Limits) -> Outcome:
    model = version.model
    answers = len(model.classes) + request.explain * len(model.schema.used_fields)
    if request.activations:
        if model.network.members > 1:
            raise InputError(
                "invalid_option",
                f"'activations' needs a network of one member, not {model.network.members}. "
                'Train with "prune": true, or with "params": {"members": 1}.',
            )
        answers += sum(model.network.hidden_layers)
    limits.check("answers", table.rows * answers, "numbers in the reply; send smaller batches")
    findings = Findings(every_error=request.on_error == "record")
    values = model.schema.read(table, findings, limits, version.sentence_encoder)
    if not findings.every_error:
        findings.raise_errors()

    if request.using == "rules":
        if model.rules is None:
            raise InputError(
                "invalid_option", 'This version has no rules to use. Train with "rules": true.'
            )
        fired = model.rules.first_match(model.schema, values)
        classes, probabilities = model.rules.answers(fired)
        outcome = Outcome(version, classes, probabilities, findings, fired)
    else:
        probabilities = model.probabilities(values)
        outcome = Outcome(version, model.decide(probabilities), probabilities, findings)
    if request.explain:
        outcome.explanation = explain(model, values, outcome.classes)
        if model.rules is not None:
            outcome.fired = model.rules.first_match(model.schema, values)
    if request.activations:
        outcome.activations = model.activations(values)
    return outcome


def predict_together(
    version: Loaded, parts: list[tuple[Table, PredictRequest]], limits: Limits
) -> Outcome | None:
    """Several plain requests as one. None if they differ, or any has an error or a warning."""
    if any(request.shows_rules or request.activations for _, request in parts):
        return None
    if (table := Table.joined([table for table, _ in parts])) is None:
        return None
    try:
        outcome = predict(version, table, _PLAIN, limits)
    except Exception:  # scored apart, it will reach only the request that caused it
        return None
    return None if outcome.findings.warnings else outcome
