"""The one predict operation, behind every route and protocol."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NotRequired, Protocol

import numpy as np
from typing_extensions import TypedDict

from bpserve.models.arrays import Bools, Floats, Ints
from bpserve.models.errors import Findings, InputError, Notice, RecordError, quote
from bpserve.models.evaluation.explanations import Explanation, Word, explain
from bpserve.models.fields.records import given_ids, made_ids
from bpserve.models.fields.values import Values
from bpserve.models.limits import Limits
from bpserve.models.rules.rule_list import RuleDocument, RuleList
from bpserve.models.table.cells import Label
from bpserve.models.table.columns import Table
from bpserve.service import telemetry
from bpserve.service.formats.parsed import Parsed
from bpserve.service.operations.catalog import Loaded
from bpserve.service.options import PredictRequest

LONGEST_ID = 500
"""In characters, so that any id fits in a URL that a proxy accepts."""

_PLAIN = PredictRequest()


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


class Predictions(TypedDict):
    model: str
    version: int
    predictions: list[Prediction]
    warnings: list[Notice]
    baseline: NotRequired[str]


class Asker(Protocol):
    """A request that has been read."""

    options: PredictRequest
    parsed: Parsed
    digest: bytes | None


@dataclass(slots=True)
class Outcome:
    version: Loaded
    classes: Ints
    probabilities: Floats
    findings: Findings
    table: Table
    values: Values
    sure: Bools | None = None
    ids: list[str] | None = None
    keyed: Sequence[tuple[int, slice]] = ()
    """The token and the rows of each request that came with an idempotency key."""
    fired: Ints | None = None
    explanation: Explanation | None = None
    activations: list[Floats] | None = None

    def labels(self) -> list[Label]:
        return list(map(self.version.model.classes.__getitem__, self.classes.tolist()))

    def marks(self) -> dict[str, list[Any]]:
        """`sure` and `id` for each answer, where the version gives them."""
        marks: dict[str, list[Any]] = {} if self.sure is None else {"sure": self.sure.tolist()}
        return marks if self.ids is None else {**marks, "id": self.ids}

    def identify(self, requests: Sequence[Asker]) -> None:
        """Give each answer its id, if it is to be remembered. Several `requests` must be alike."""
        remember = self.version.model.remember
        if remember is None or not requests[0].options.remember:
            return
        if len(requests) == 1:
            self.table = requests[0].parsed.whole_table()
        ids: list[str] = []
        keyed = []
        for one in requests:
            start = len(ids)
            ids += made_ids(one.parsed.table.rows, one.digest)
            if one.digest is not None:
                keyed.append((int.from_bytes(one.digest[-8:], signed=True), slice(start, len(ids))))
        if remember.id_field is not None:
            pairs = zip(given_ids(self.table, remember.id_field), ids, strict=True)
            ids = [given or made for given, made in pairs]
            if max(map(len, ids), default=0) > LONGEST_ID:
                fault = f"an id may have at most {LONGEST_ID} characters."
                rows = [row for row, one in enumerate(ids) if len(one) > LONGEST_ID]
                self.findings.reject(remember.id_field, [(row, fault) for row in rows])
                if not self.findings.every_error:
                    self.findings.raise_errors()
        self.ids, self.keyed = ids, keyed

    def count(self) -> None:
        """Call it once for the predictions that a caller is given."""
        scored = self.classes
        if self.findings.errors:
            scored = np.delete(scored, [error["record"] for error in self.findings.errors])
        telemetry.count_predictions(self.version.name, self.version.model.class_names, scored)

    def take(self, rows: Ints) -> "Outcome":
        """What is remembered of these rows."""
        sure = None if self.sure is None else self.sure[rows]
        ids = self.ids and [self.ids[row] for row in rows.tolist()]
        answers = self.classes[rows], self.probabilities[rows], Findings()
        return Outcome(
            self.version, *answers, self.table.take(rows), self.values.take(rows), sure, ids
        )

    def split(self, row_counts: list[int]) -> Iterator["Outcome"]:
        """The part of a plain outcome that each request's reply is written from."""
        start = 0
        for count in row_counts:
            rows = slice(start, start := start + count)
            sure = None if self.sure is None else self.sure[rows]
            parts = (
                self.classes[rows],
                self.probabilities[rows],
                Findings(),
                self.table,
                self.values,
            )
            yield Outcome(self.version, *parts, sure, self.ids and self.ids[rows])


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
        outcome = Outcome(version, classes, probabilities, findings, table, values, fired=fired)
    else:
        probabilities = model.probabilities(values)
        outcome = Outcome(
            version, model.decide(probabilities), probabilities, findings, table, values
        )
    unusual = model.watch.unusual(values, findings)
    if "sure" in model.report:
        # A rule's answer is sure where it is also the network's, and that is sure.
        by_network = probabilities if request.using == "network" else model.probabilities(values)
        outcome.sure = model.are_sure(by_network, outcome.classes, unusual)
    if request.explain:
        outcome.explanation = explain(model, values, outcome.classes)
        if model.rules is not None:
            outcome.fired = model.rules.first_match(model.schema, values)
    if request.activations:
        outcome.activations = model.activations(values)
    return outcome


def predict_together(version: Loaded, requests: Sequence[Asker], limits: Limits) -> Outcome | None:
    """Several plain requests as one. None if they differ, or any has an error or a warning."""
    if any(one.options.shows_rules or one.options.activations for one in requests):
        return None
    if (table := Table.joined([one.parsed.table for one in requests])) is None:
        return None
    try:
        outcome = predict(version, table, _PLAIN, limits)
        outcome.identify(requests)
    except Exception:  # scored apart, it will reach only the request that caused it
        return None
    return None if outcome.findings.warnings else outcome
