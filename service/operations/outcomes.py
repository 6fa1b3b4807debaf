"""Taking in the true classes that callers report."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from typing_extensions import TypedDict

from bpserve.models.errors import (
    LISTED_ERRORS,
    Diagnostics,
    InputError,
    Notice,
    RecordError,
    quote,
    quote_some,
)
from bpserve.models.fields.records import given_ids
from bpserve.models.formats.escaping import unescaped
from bpserve.models.limits import Limits
from bpserve.models.model import Model
from bpserve.models.table.cells import Label, category_key, loose_name
from bpserve.models.table.columns import Table, cells_of, find_column
from bpserve.models.table.dates import to_seconds
from bpserve.models.targets.labels import outcome_reader
from bpserve.service.operations.prediction_log import PredictionLog
from bpserve.service.settings import Settings
from bpserve.service.store.prediction_log import clock, outcomes, renames
from bpserve.service.store.prediction_log.outcomes import Report

_LISTED_IDS = 1_000
_AT_ONCE = 10_000  # in a transaction, which holds off every other writer
_WAITING_BYTES = 200  # of one outcome in the database
_WAITING_SHARE = 0.1  # of a model's storage, so that stray ids cannot crowd its records out


class Receipt(TypedDict):
    model: str
    stored: int
    unknown_ids: list[str]
    errors: list[RecordError]
    warnings: list[Notice]


class _Sent(NamedTuple):
    id: str
    label: Label | None
    before: int | None


def column_names(model: Model) -> list[str]:
    """Those that a file of outcomes may have."""
    id_field = model.remember.id_field if model.remember else None
    return ["id", "label", "at", model.target, *filter(None, [id_field])]


def report_outcomes(
    prediction_log: PredictionLog,
    settings: Settings,
    name: str,
    table: Table,
    nulls_withdraw: bool = True,
) -> Receipt:
    model, diagnostics = prediction_log.live(name), Diagnostics(every_error=True)
    assert model.remember is not None
    with prediction_log.database.engine.connect() as connection:
        renamed = renames.load(connection, name)
    expected = list(
        dict.fromkeys([*model.classes, *renamed.new_names, *renamed.new_names.values()])
    )

    def other_classes() -> list[Label]:
        with prediction_log.database.engine.connect() as connection:
            return outcomes.classes(connection, name)

    read = outcome_reader(expected, table.conventions.is_sheet, other_classes, settings.limits)
    sent = _read(table, model, read, nulls_withdraw, diagnostics, settings.limits)
    if not sent:
        diagnostics.raise_errors()
    keys, places = prediction_log.find(name, [one.id for one in sent])
    unknown = list(dict.fromkeys(one.id for one, at in zip(sent, places, strict=True) if not at))
    order = sorted(range(len(sent)), key=places.__getitem__)  # so that each block is written once
    if unknown and not _has_room(prediction_log, settings, name, unknown, any(places), diagnostics):
        order = [at for at in order if places[at]]
    wait_for, too_early = int(model.remember.days * clock.DAY), []
    for start in range(0, len(order), _AT_ONCE):
        some = order[start : start + _AT_ONCE]
        with prediction_log.database.writing() as (connection, _):
            reports = [Report(keys[at], *sent[at][1:]) for at in some]
            placed = zip(some, outcomes.add(connection, name, reports, wait_for), strict=True)
        too_early += [
            sent[at].id
            for at, is_placed in placed
            if places[at] and sent[at].before and not is_placed
        ]
    if too_early:
        diagnostics.warn(
            "no_earlier_row",
            f"{len(too_early):,} outcome(s) went to no prediction, because their ids have none as "
            f"early as their 'at': {quote_some(too_early)}.",
        )
    if diagnostics.errors:
        diagnostics.warn("invalid_outcomes", f"{len(diagnostics.errors)} outcome(s) were refused.")
    known = {None, *expected}
    if new := {sent[at].label: sent[at].id for at in order if sent[at].label not in known}:
        diagnostics.warn(
            "new_class",
            f"Live does not know {quote_some(list(new))}, given for the ids "
            f"{quote_some(list(new.values()))}. If that is a slip, send those outcomes again. To "
            'learn a new class, retrain with "add": true and "allow": ["classes_changed"].',
        )
    return {
        "model": name,
        "stored": len(order),
        "unknown_ids": unknown[:_LISTED_IDS],
        "errors": sorted(diagnostics.errors, key=lambda error: error["record"])[:LISTED_ERRORS],
        "warnings": diagnostics.warnings,
    }


def _read(
    table: Table,
    model: Model,
    read_label: Callable[[Any], Label],
    nulls_withdraw: bool,
    diagnostics: Diagnostics,
    limits: Limits,
) -> list[_Sent]:
    """Where two are for the same id and time, the later."""
    table.reject_strays(diagnostics)
    id_field = model.remember.id_field if model.remember else None
    if any(find_column(one, table.columns) is None for one in ("id", "label")):
        table = table.flattened(limits)
    ids = given_ids(table, _column_name(table, "id", id_field))
    labels = _cells(table, _column_name(table, "label", model.target))
    is_taken = "at" in map(loose_name, [model.target, id_field or ""])
    times = _cells(table, None if is_taken else find_column("at", table.columns))
    sent = {}
    for row, (record_id, cell, time) in enumerate(zip(ids, labels, times, strict=True)):
        if record_id is None:
            diagnostics.reject("id", [(row, "an outcome needs the id of its prediction.")])
            continue
        field = "label"
        try:
            cell = unescaped(cell) if table.conventions.is_sheet and cell else cell
            label = None if cell is None and nulls_withdraw else read_label(cell)
            field = "at"
            before = None if time is None else _moment(time)
        except ValueError as error:
            diagnostics.reject(field, [(row, f"for the id {quote(record_id)}, {error}")])
            continue
        sent[record_id, before] = _Sent(record_id, label, before)
    return list(sent.values())


def _moment(cell: object) -> int | None:
    """None for the present. The future would claim predictions that are still to come."""
    try:
        seconds = to_seconds(cell)
    except ValueError:
        raise ValueError(
            f"{quote(cell)} is no clear time. Write it as 2026-12-25T10:00:00Z."
        ) from None
    if math.isnan(seconds):
        return None
    moment = round(seconds * clock.SECOND)
    if isinstance(cell, str) and ":" not in cell and not moment % clock.DAY:
        moment += clock.DAY - 1  # a date alone includes its whole day
    return moment if moment < clock.now() else None


def _column_name(table: Table, name: str, other_name: str | None) -> str | None:
    found, other = (find_column(one, table.columns) for one in (name, other_name or name))
    if table.rows and not (found or other):
        raise InputError(
            "unknown_field",
            f"Outcomes need 'id' and 'label', but these have {quote_some(list(table.columns))}.",
        )
    if found and other and found != other:
        for pair in zip(given_ids(table, found), given_ids(table, other), strict=True):
            if None not in pair and len({category_key(one, fold_case=True) for one in pair}) > 1:
                raise InputError(
                    "invalid_records",
                    f"Either {quote(found)} or {quote(other)} could be the {name} of these "
                    f"outcomes, and they differ ({quote_some(pair)}). Send only one of the two.",
                )
    return found or other


def _cells(table: Table, name: str | None) -> Sequence[Any]:
    return (None,) * table.rows if name is None else cells_of(table.columns[name])


def _has_room(
    prediction_log: PredictionLog,
    settings: Settings,
    name: str,
    unknown: list[str],
    are_some_known: bool,
    diagnostics: Diagnostics,
) -> bool:
    """Whether the outcomes of unknown ids can wait for their predictions. Says so either way."""
    with prediction_log.database.engine.connect() as connection:
        waiting = outcomes.count_waiting(connection, name)
    most = int(settings.max_remembered_bytes * _WAITING_SHARE / _WAITING_BYTES)
    found = f"No record has {len(unknown):,} of the ids: {quote_some(unknown)}."
    if waiting + len(unknown) <= most:
        kept = "Their outcomes are kept, in case the predictions are still to come."
        diagnostics.warn("unknown_ids", f"{found} {kept}")
        return True
    refusal = (
        f"{found} Their outcomes were not kept: at most {most:,} may wait for a prediction "
        f"(BPSERVE_MAX_REMEMBERED_BYTES), and {waiting:,} already do. Check the column of ids."
    )
    if not are_some_known:
        raise InputError("limit_exceeded", refusal)
    diagnostics.warn("limit_exceeded", refusal)
    return False
