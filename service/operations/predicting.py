"""Predicting for a server's callers: with a stored version, ids, and several requests at once."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

import numpy as np

from bpserve.models.answers.predicting import Predictions
from bpserve.models.errors import InputError, quote
from bpserve.models.fields.records import given_ids, made_ids
from bpserve.models.formats.parsed import Parsed
from bpserve.models.limits import Limits
from bpserve.models.rules.rule_list import RuleList
from bpserve.models.table.columns import Table
from bpserve.service import telemetry
from bpserve.service.operations.model_cache import Loaded
from bpserve.service.options import PredictRequest

LONGEST_ID = 500
"""In characters, so that any id fits in a URL that a proxy accepts."""

_PLAIN = PredictRequest()


class Asker(Protocol):
    """A request that has been read."""

    version: Loaded
    options: PredictRequest
    parsed: Parsed
    digest: bytes | None


class Served(NamedTuple):
    version: Loaded
    predictions: Predictions
    keyed: Sequence[tuple[int, slice]] = ()
    """The token and the rows of each request that came with an idempotency key."""

    def count_answers(self) -> None:
        """Call it once for the predictions that a caller is given."""
        scored, errors = self.predictions.classes, self.predictions.diagnostics.errors
        if errors:
            scored = np.delete(scored, [error["record"] for error in errors])
        telemetry.count_predictions(self.version.name, self.version.model.class_names, scored)


def rules_of(version: Loaded) -> RuleList:
    if version.model.rules is None:
        raise InputError(
            "no_rules",
            f"Version {version.number} of {quote(version.name)} has no rules. "
            'Train with "rules": true.',
        )
    return version.model.rules


def serve(request: Asker, limits: Limits) -> Served:
    predictions = request.version.predict(request.parsed.table, request.options, limits)
    return _with_ids([request], predictions)


def serve_together(requests: Sequence[Asker], limits: Limits) -> Served | None:
    """Several plain requests as one. None if they differ, or any has an error or a warning."""
    if any(one.options.shows_rules or one.options.activations for one in requests):
        return None
    if (table := Table.joined([one.parsed.table for one in requests])) is None:
        return None
    try:
        served = _with_ids(requests, requests[0].version.predict(table, _PLAIN, limits))
    except Exception:  # scored apart, it will reach only the request that caused it
        return None
    return None if served.predictions.diagnostics.warnings else served


def _with_ids(requests: Sequence[Asker], predictions: Predictions) -> Served:
    """If they are to be remembered, which several `requests` must agree on."""
    version, remember = requests[0].version, predictions.model.remember
    if remember is None or not requests[0].options.remember:
        return Served(version, predictions)
    if len(requests) == 1:
        predictions.table = requests[0].parsed.whole_table()
    ids: list[str] = []
    keyed = []
    for one in requests:
        start = len(ids)
        ids += made_ids(one.parsed.table.rows, one.digest)
        if one.digest is not None:
            keyed.append((int.from_bytes(one.digest[-8:], signed=True), slice(start, len(ids))))
    if remember.id_field is not None:
        pairs = zip(given_ids(predictions.table, remember.id_field), ids, strict=True)
        ids = [given or made for given, made in pairs]
        if max(map(len, ids), default=0) > LONGEST_ID:
            fault, diagnostics = (
                f"an id may have at most {LONGEST_ID} characters.",
                predictions.diagnostics,
            )
            rows = [row for row, one in enumerate(ids) if len(one) > LONGEST_ID]
            diagnostics.reject(remember.id_field, [(row, fault) for row in rows])
            if not diagnostics.every_error:
                diagnostics.raise_errors()
    predictions.ids = ids
    return Served(version, predictions, keyed)
