"""Comparing two versions on the records that a model has recently been asked about."""

import math
from collections import Counter
from datetime import datetime
from typing import NamedTuple

import numpy as np
import sqlalchemy as sa
from typing_extensions import TypedDict

from bpserve.models.arrays import Bools
from bpserve.models.errors import Diagnostics, Notice
from bpserve.models.fields.records import record_digest
from bpserve.models.fields.stray_keys import table_for
from bpserve.models.rounding import round_metric
from bpserve.models.table.cells import Label
from bpserve.service.operations.model_cache import Loaded
from bpserve.service.operations.service import Service
from bpserve.service.options import ReplayQuery
from bpserve.service.store.prediction_log import clock, reading
from bpserve.service.store.prediction_log.feedback import Feedback
from bpserve.service.store.prediction_log.reading import Choice, Entry

Change = TypedDict("Change", {"from": Label, "to": Label, "count": int})


class PairedAccuracy(TypedDict):
    version: float
    against: float
    margin: float


class Replay(TypedDict):
    model: str
    version: int
    against: int
    records: int
    agreement: float | None
    changes: list[Change]
    outcomes: int
    outcomes_biased: bool
    accuracy: PairedAccuracy | None
    warnings: list[Notice]


class _Answers(NamedTuple):
    labels: list[Label]
    are_read: Bools
    are_learnt: Bools


def replay(service: Service, name: str, asked: ReplayQuery) -> Replay:
    pair = [service.model_cache.get(name, one) for one in (asked.version, asked.against)]
    target, diagnostics = pair[0].model.target, Diagnostics()
    with service.prediction_log.reading(name) as connection:
        feedback = Feedback.under_live(connection, name)
        biased = feedback.biased_versions(connection)
        recent = _latest(connection, name, target, asked.limit, lambda block: block.predictions)
        # Outcomes come late, so the latest records that have them may be older ones.
        labelled = _latest(connection, name, target, asked.limit, feedback.are_settled)
    entries = [*recent, *labelled]
    new, old = (_answers(service, one, entries, feedback, diagnostics) for one in pair)
    is_read, is_recent = new.are_read & old.are_read, np.arange(len(entries)) < len(recent)
    compared = np.flatnonzero(is_read & is_recent).tolist()
    changes = Counter((old.labels[at], new.labels[at]) for at in compared)
    agreeing = sum(count for (before, after), count in changes.items() if before == after)
    judged = np.flatnonzero(is_read & ~is_recent & ~new.are_learnt & ~old.are_learnt).tolist()
    truth = [feedback.label(entries[at]) for at in judged]
    right = [
        [side.labels[at] == one for at, one in zip(judged, truth, strict=True)]
        for side in (new, old)
    ]
    is_biased = any(feedback.is_chosen(entries[at], biased) for at in judged)
    if is_biased:
        diagnostics.warn(
            "outcomes_biased",
            "The outcomes are not a fair sample of the predictions, so these accuracies describe "
            "only the records that have them. Reported mistakes count against the version that "
            "made them.",
        )
    return {
        "model": name,
        "version": pair[0].number,
        "against": pair[1].number,
        "records": len(compared),
        "agreement": round_metric(agreeing / len(compared)) if compared else None,
        "changes": [
            {"from": before, "to": after, "count": count}
            for (before, after), count in changes.most_common()
            if before != after
        ],
        "outcomes": len(judged),
        "outcomes_biased": is_biased,
        "accuracy": _paired(*np.array(right)) if judged else None,
        "warnings": diagnostics.warnings,
    }


def _latest(
    connection: sa.Connection, name: str, target: str, limit: int, choose: Choice
) -> list[Entry]:
    """One for each id and record, however many versions answered it."""
    places = reading.first_places(connection, name, "newest", limit, choose=choose)
    entries = reading.at_places(connection, name, places)
    repeats = Counter(entry.id for entry in entries)
    distinct = {
        (one.id, repeats[one.id] > 1 and record_digest(one.record, target)): one for one in entries
    }
    return list(distinct.values())


def _answers(
    service: Service, version: Loaded, entries: list[Entry], feedback: Feedback, notes: Diagnostics
) -> _Answers:
    model, limits, diagnostics = version.model, service.limits, Diagnostics(every_error=True)
    limits.check("answers", len(entries) * len(model.classes), "probabilities; lower the limit")
    table = table_for(model.schema, [entry.record for entry in entries], limits)
    values = model.schema.read(table, diagnostics, limits, version.sentence_encoder)
    are_read = np.ones(len(entries), bool)
    are_read[[error["record"] for error in diagnostics.errors]] = False
    if diagnostics.errors:
        first = diagnostics.errors[0]
        notes.warn(
            "unreadable_records",
            f"Version {version.number} would refuse some of the records, which are left out. For "
            f"example, in {first['field']!r}: {first['message']}",
        )
    are_learnt = model.has_seen(values) if entries else None
    if are_learnt is None:  # it may then have learnt whatever was known when it was made
        created_at = service.registry.version(version.name, version.number)["created_at"]
        made = (datetime.fromisoformat(created_at).timestamp() + 1) * clock.SECOND
        are_learnt = np.array([feedback.labelled_at(entry) < made for entry in entries], bool)
    classes = list(map(feedback.renamed, model.classes))
    return _Answers([classes[at] for at in model.answers(values).tolist()], are_read, are_learnt)


def _paired(new: Bools, old: Bools) -> PairedAccuracy:
    """The margin is half the width of Agresti and Min's 95% interval for the difference."""
    gained, lost, rows = (new & ~old).sum() + 0.5, (old & ~new).sum() + 0.5, len(new) + 2
    margin = 1.96 * math.sqrt(gained + lost - (gained - lost) ** 2 / rows) / rows
    return {
        "version": round_metric(new.mean()),
        "against": round_metric(old.mean()),
        "margin": round_metric(margin),
    }
