"""A job's table under `remember`: each id once, after the remembered rows if it is to `add`."""

import contextlib
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
import sqlalchemy as sa

from bpserve.models.arrays import NO_ROWS, Ints
from bpserve.models.errors import InputError, Notice, quote, quote_some
from bpserve.models.fields.records import as_records, given_ids, made_ids, record_digest
from bpserve.models.fields.schema import Schema
from bpserve.models.fields.stray_keys import paths_in, without_strays
from bpserve.models.limits import Limits
from bpserve.models.options import Assume
from bpserve.models.pipeline import Trained
from bpserve.models.table.cells import Label, category_key, loose_name
from bpserve.models.table.columns import Table, cells_of, find_column
from bpserve.models.table.nesting import parents
from bpserve.service.options import TrainRequest
from bpserve.service.store.prediction_log import reading
from bpserve.service.store.prediction_log.feedback import Feedback
from bpserve.service.store.prediction_log.reading import Entry

Record = dict[str, Any]


class Remembered(NamedTuple):
    """A model's labelled rows."""

    entries: list[Entry]
    feedback: Feedback
    biased_versions: set[int]

    @classmethod
    def of(cls, connection: sa.Connection, model: str, assume: Assume | None) -> "Remembered":
        feedback = Feedback.of(connection, model, assume)
        entries = list(reading.every(connection, model, feedback.are_labelled))
        return cls(entries, feedback, feedback.biased_versions(connection))


@dataclass
class TrainingSet:
    table: Table
    new_ids: list[str]
    sent_rows: Ints
    """Where each of the request's rows that is used stood in it."""
    notes: list[Notice]
    old_ids: list[str] = field(default_factory=list)
    """Of the remembered rows, which come first."""
    chosen_rows: Ints = field(default_factory=lambda: NO_ROWS)
    """The remembered rows that got a label for being hard or wrong."""

    @classmethod
    def of(cls, table: Table, id_field: str | None) -> "TrainingSet":
        pairs = zip(given_ids(table, id_field), made_ids(table.rows), strict=True)
        ids = [given or made for given, made in pairs]
        last_rows = np.array(sorted({one: row for row, one in enumerate(ids)}.values()), np.intp)
        if (repeats := table.rows - len(last_rows)) == 0 or table.strays:
            return cls(table, ids, np.arange(table.rows), [])
        message = f"{repeats} record(s) have a later one with the same id, which alone was used."
        notes: list[Notice] = [{"code": "repeated_ids", "message": message}]
        return cls(table.take(last_rows), [ids[row] for row in last_rows], last_rows, notes)

    def after_remembered(
        self,
        remembered: Remembered,
        request: TrainRequest,
        schema: Schema,
        limits: Limits,
    ) -> "TrainingSet":
        if self.table.strays:
            return self  # training will name them
        target, notes = request.target, list(self.notes)
        sent = dict(zip(self.new_ids, as_records(self.table, schema), strict=True))
        feedback, biased = remembered.feedback, remembered.biased_versions
        entries = _distinct(remembered.entries, feedback, sent, target)
        if early := sum(map(feedback.is_too_early, entries)):
            entries = [one for one in entries if not feedback.is_too_early(one)]
            message = (
                f"{early:,} outcome(s) were not learnt yet, because silence has no meaning for "
                "predictions that recent. Alone, they would make their classes seem too common."
            )
            notes.append({"code": "early_outcomes", "message": message})
        trained = [one.record for one in entries if one.answer is None]
        names = {path for one in [*trained, *sent.values()] for path in paths_in(one, limits)}
        predicted, strays = without_strays(
            [one.record for one in entries if one.answer], schema, {*names, *request.fields}, limits
        )
        if strays := [path for path in strays if loose_name(path) != loose_name(target)]:
            message = (
                f"Few predictions had {quote_some(strays)}, and no training record did, so "
                'that was left out. To learn from such a key, name it in "fields".'
            )
            notes.append({"code": "stray_keys", "message": message})
        cleaned = iter(predicted)
        records = [
            _labelled(next(cleaned) if one.answer else one.record, target, feedback.label(one))
            for one in entries
        ]
        chosen = np.flatnonzero([feedback.is_chosen(one, biased) for one in entries])
        if len(chosen):
            message = (
                f"{len(chosen):,} outcome(s) are not a fair sample of the predictions. They were "
                "learnt, but the figures come from the other rows. If only mistakes or one class "
                'get reported, "remember": {"assume": ...} lets the model learn from the rest too.'
            )
            notes.append({"code": "outcomes_biased", "message": message})
        labels = _labels(self.table, request, feedback, limits)
        records += [
            record if label is None else _labelled(record, target, label)
            for record, label in zip(sent.values(), labels, strict=True)
        ]
        table, ids = Table.from_records(records, limits), [one.id for one in entries]
        return TrainingSet(table, self.new_ids, self.sent_rows, notes, ids, chosen)

    @contextlib.contextmanager
    def renumbering(self) -> Iterator[None]:
        """Errors count the request's records. One about a remembered record names its id."""
        try:
            yield
        except InputError as error:
            first, old = error.errors[0]["record"] if error.errors else None, len(self.old_ids)
            error.errors = [fault for fault in error.errors if fault["record"] >= old]
            for fault in error.errors:
                fault["record"] = int(self.sent_rows[fault["record"] - old])
            if first is not None and first < old:
                error.place = f"The remembered record {quote(self.old_ids[first])}"
            elif first is not None:
                error.place = f"Record {error.errors[0]['record']}"
            raise

    def new_rows(self, trained: Trained) -> Iterator[tuple[str, Record, int]]:
        """The id, the record and the class of each labelled record of the request."""
        old = len(self.old_ids)
        labelled = trained.labelled
        rows, labels = (
            labelled.source_rows[labelled.are_sent],
            labelled.target.labels[labelled.are_sent].tolist(),
        )
        table = self.table if len(rows) == self.table.rows else self.table.take(rows)
        ids = [self.new_ids[row - old] for row in rows.tolist()]
        return zip(ids, as_records(table, trained.model.schema), labels, strict=True)


def _distinct(
    entries: list[Entry], feedback: Feedback, sent: dict[str, Record], target: str
) -> list[Entry]:
    """One labelled row for each id and record: the one whose label is the latest word on it."""
    repeats = Counter([*sent, *(entry.id for entry in entries)])

    def standing(entry: Entry) -> tuple[int, bool, int]:
        # An assumed label has no time, and so gives way to any other.
        return entry.outcome_at, feedback.history.was_live(entry), entry.at

    distinct: dict[tuple[str, int], Entry] = {}
    for entry in entries:
        digest = record_digest(entry.record, target) if repeats[entry.id] > 1 else 0
        if entry.id in sent and (
            not entry.answer or digest == record_digest(sent[entry.id], target)
        ):
            continue
        rival = distinct.setdefault((entry.id, digest), entry)
        if rival is not entry and standing(entry) > standing(rival):
            distinct[entry.id, digest] = entry
    return list(distinct.values())


def _labels(table: Table, request: TrainRequest, feedback: Feedback, limits: Limits) -> list[Any]:
    """The request's own labels, under their present names. None where a record has none."""
    if find_column(request.target, table.columns) is None:
        table = table.flattened(limits)
    if (name := find_column(request.target, table.columns)) is None:
        return [None] * table.rows
    new_names = {category_key(old, True): new for old, new in feedback.renamed.new_names.items()}
    return [
        new_names.get(category_key(cell, True), cell) if isinstance(cell, str | int) else None
        for cell in cells_of(table.columns[name])
    ]


def _labelled(record: Record, target: str, label: Label | None) -> Record:
    """With this label in place of any that it has, however that is spelt or nested."""
    return {target: label} | _without(record, target)


def _without(record: Record, path: str) -> Record:
    if (key := find_column(path, record)) is not None:
        del (record := dict(record))[key]
    for parent in parents(path):
        if (key := find_column(parent, record)) is not None and type(record[key]) is dict:
            record = record | {key: _without(record[key], path[len(parent) + 1 :])}
    return record
