"""Outcomes, and which rows each belongs to.

An outcome goes to its id's latest row, and holds for every prediction with that id and record. A
row may reach the database after an outcome that was meant for it, so outcomes are matched to rows
again whenever either arrives. The order of arrival then makes no difference.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import msgspec
import numpy as np
import sqlalchemy as sa

from bpserve.models.arrays import Ints
from bpserve.models.fields.records import record_digest
from bpserve.models.table.cells import Label
from bpserve.service.store import bulk
from bpserve.service.store.prediction_log import blocks, clock, daily_stats, index, renames
from bpserve.service.store.tables import outcomes

_SUPERSEDED_FOR = clock.DAY  # it comes back if its successor turns out to be for a later row


class Report(NamedTuple):
    """An outcome as a caller sends it."""

    key: int
    label: Label | None
    """None withdraws the row's outcome."""
    before: int | None
    """It is for the latest row up to this time."""


class Outcome(msgspec.Struct, gc=False):
    model: str
    id: int
    """When it was reported, made unique."""
    key: int
    label: str | None
    """In JSON."""
    as_of: int | None
    """The time that the caller gave, if any."""
    row_at: int | None = None
    """The time of the row that it went to. None while it waits for one."""
    digest: int | None = None
    """Of that row's record."""
    expires_at: int | None = None
    is_counted: bool = True
    """False for a label that 0.2.0 passed from one row to the next, and left out of the totals."""

    @property
    def value(self) -> Label | None:
        return None if self.label is None else msgspec.json.decode(self.label)


class _Row(NamedTuple):
    at: int
    block: int
    position: int
    digest: int
    is_prediction: bool
    outcome: int


def add(
    connection: sa.Connection, model: str, reports: Sequence[Report], wait_for: int
) -> list[bool]:
    """Returns whether each found a row. One that did not is kept for `wait_for`, in case its
    prediction is still to come."""
    last = connection.scalar(sa.select(sa.func.max(outcomes.c.id)).filter_by(model=model))
    first, renamed = max(clock.now(), (last or 0) + 1), renames.load(connection, model)
    keys = np.array([report.key for report in reports])
    by_key = _with_keys(connection, model, keys)
    for outcome_id, (key, label, before) in enumerate(reports, first):
        text = None if label is None else _text(renamed(label))
        by_key[key].append(
            Outcome(model, outcome_id, key, text, before, None, None, first + wait_for)
        )
    _match(connection, model, by_key, first_new=first)
    placed = {one.id for own in by_key.values() for one in own if one.row_at is not None}
    return [first + at in placed for at in range(len(reports))]


def match_again(connection: sa.Connection, model: str, keys: Ints) -> None:
    """After rows with these keys have come or gone."""
    if by_key := _with_keys(connection, model, keys):
        _match(connection, model, by_key)


def match_predictions(
    connection: sa.Connection, model: str, keys: Ints, block_ids: list[int], since: int = 0
) -> None:
    """Give new predictions the outcomes reported from `since` on. As a rule, that needs no look at
    their ids' earlier rows."""
    recent = sa.select(outcomes.c.id).filter_by(model=model).where(outcomes.c.id >= since)
    if connection.scalar(recent.limit(1)) is None:
        return
    by_key = _with_keys(connection, model, keys)
    rows = _rows(connection, model, by_key, block_ids)
    moved = [key for key, own in by_key.items() if any(_target(one, rows[key]) for one in own)]
    for key in moved:
        del by_key[key]
    _point(connection, model, by_key, rows)
    match_again(connection, model, np.array(moved, np.int64))


def _match(
    connection: sa.Connection,
    model: str,
    by_key: dict[int, list[Outcome]],
    first_new: int | None = None,
) -> None:
    stored = {
        one.id: msgspec.structs.astuple(one)
        for own in by_key.values()
        for one in own
        if first_new is None or one.id < first_new
    }
    block_ids = index.blocks_with(connection, model, np.array(list(by_key)))
    rows = _rows(connection, model, by_key, block_ids)
    for key, own in by_key.items():
        for one in own:
            if row := _target(one, rows[key], is_new=one.id not in stored):
                one.row_at, one.digest, one.expires_at = row.at, row.digest, None
    in_use, expiry = _point(connection, model, by_key, rows), clock.now() + _SUPERSEDED_FOR
    changed = {}
    for own in by_key.values():
        labelled = {one.digest for one in own if one.id in in_use}
        for one in own:
            # A withdrawal must outlast an earlier outcome that a training record still has.
            if one.id in in_use or (one.label is None and one.digest in labelled):
                one.expires_at = None
            elif one.expires_at is None:
                one.expires_at = expiry
            if (values := msgspec.structs.astuple(one)) != stored.get(one.id):
                changed[one.id] = values
    if outdated := changed.keys() & stored.keys():
        are_outdated = bulk.among(connection, outcomes.c.id, outdated)
        connection.execute(sa.delete(outcomes).filter_by(model=model).where(are_outdated))
    bulk.insert(connection, outcomes, list(changed.values()))


def _target(outcome: Outcome, rows: list[_Row], is_new: bool = False) -> _Row | None:
    """The row that an outcome should move to, if any. `rows` are its id's, the oldest first."""
    earlier = len(rows)  # what is stored came first, whatever another machine's clock said
    if outcome.as_of is not None or not is_new:
        as_of = outcome.id if outcome.as_of is None else outcome.as_of
        earlier = bisect_right(rows, as_of, key=lambda row: row.at)
    if earlier:
        latest = rows[earlier - 1]
        return latest if outcome.row_at is None or latest.at > outcome.row_at else None
    if outcome.row_at is None and outcome.as_of is None:
        return next((row for row in rows if row.is_prediction), None)
    return None


def _outcome_of(row: _Row, own: list[Outcome]) -> Outcome | None:
    """A training record has a label of its own, so it takes only what was reported for it."""
    for one in reversed(own):
        if one.digest == row.digest and (row.is_prediction or one.row_at == row.at):
            return None if one.label is None else one
    return None


def _point(
    connection: sa.Connection,
    model: str,
    by_key: dict[int, list[Outcome]],
    rows: dict[int, list[_Row]],
) -> set[int]:
    """Point each row at its outcome, and move it in the totals. Returns the outcomes in use."""
    in_use, changes = set(), defaultdict(list)
    for key, own in by_key.items():
        for row in rows[key]:
            new = _outcome_of(row, own)
            in_use.add(new_id := 0 if new is None else new.id)
            if new_id != row.outcome:
                old = next((one for one in own if one.id == row.outcome), None)
                changes[row.block].append((row.position, new_id, (_counted(old), _counted(new))))
    by_version = defaultdict(list)
    for block_id, own_changes in changes.items():
        positions, new_ids, labels = map(list, zip(*own_changes, strict=True))
        block = blocks.load(connection, block_id)
        block = replace(block, rows=block.rows.copy())
        block.rows["outcome"][positions] = new_ids
        blocks.save(connection, block)
        if block.version is not None:
            by_version[block.version].append((block.rows[positions], labels))
    for version, parts in by_version.items():
        moved = np.concatenate([part for part, _ in parts])
        pairs = [pair for _, labels in parts for pair in labels]
        daily_stats.change_outcomes(connection, model, version, moved, pairs)
    return in_use


def _counted(outcome: Outcome | None) -> Label | None:
    return outcome.value if outcome is not None and outcome.is_counted else None


def _rows(
    connection: sa.Connection, model: str, keys: Collection[int], block_ids: list[int]
) -> dict[int, list[_Row]]:
    found: dict[int, list[_Row]] = defaultdict(list)
    wanted = np.sort(np.fromiter(keys, np.int64))
    for block_id in block_ids if len(wanted) else ():
        whole = blocks.load_whole(connection, model, block_id)
        if whole is None or whole[0].is_staged:
            continue
        block, texts = whole
        positions = np.flatnonzero(index.are_among(block.rows["key"], wanted))
        numbers = block.rows[positions][["key", "at", "outcome"]].tolist()
        for position, (key, at, outcome) in zip(positions.tolist(), numbers, strict=True):
            digest = record_digest(msgspec.json.decode(texts.records[position]), texts.target)
            found[key].append(_Row(at, block_id, position, digest, bool(block.version), outcome))
    for own in found.values():
        own.sort()
    return found


def _has_key(connection: sa.Connection, model: str, keys: Ints) -> sa.ColumnElement[bool]:
    is_models = outcomes.c.model + "" == model  # or a planner may walk all of the model's outcomes
    return bulk.among(connection, outcomes.c.key, keys.tolist()) & is_models


def _with_keys(connection: sa.Connection, model: str, keys: Ints) -> dict[int, list[Outcome]]:
    by_key = defaultdict(list)
    query = sa.select(outcomes).where(_has_key(connection, model, keys)) if len(keys) else None
    for found in () if query is None else connection.execute(query.order_by(outcomes.c.id + 0)):
        by_key[found.key].append(Outcome(*found))
    return by_key


def labels_of(connection: sa.Connection, model: str, ids: Iterable[int]) -> dict[int, Label]:
    are_wanted = bulk.among(connection, outcomes.c.id, set(ids))
    query = sa.select(outcomes.c.id, outcomes.c.label).filter_by(model=model).where(are_wanted)
    return {one: msgspec.json.decode(label) for one, label in connection.execute(query)}


def _current(model: str) -> sa.ColumnElement[bool]:
    is_current = outcomes.c.expires_at.is_(None) | outcomes.c.row_at.is_(None)
    return (outcomes.c.model == model) & outcomes.c.label.is_not(None) & is_current


def classes(connection: sa.Connection, model: str) -> list[Label]:
    query = sa.select(outcomes.c.label).where(_current(model)).distinct()
    return list(map(msgspec.json.decode, sorted(connection.scalars(query))))


def count_waiting(connection: sa.Connection, model: str) -> int:
    are_waiting = outcomes.c.expires_at.is_not(None) & outcomes.c.row_at.is_(None)
    query = sa.select(sa.func.count()).where(are_waiting, outcomes.c.model + "" == model)
    count: int = connection.execute(query).scalar_one()
    return count


def rename(connection: sa.Connection, model: str, new_names: dict[Label, Label]) -> None:
    texts: Any = {_text(old): _text(new) for old, new in new_names.items()}
    update = sa.update(outcomes).filter_by(model=model).where(outcomes.c.label.in_(texts))
    connection.execute(update.values(label=sa.case(texts, value=outcomes.c.label)))


def delete(connection: sa.Connection, model: str, keys: Ints) -> bool:
    return bool(
        connection.execute(sa.delete(outcomes).where(_has_key(connection, model, keys))).rowcount
    )


def _text(label: Label) -> str:
    return msgspec.json.encode(label).decode()
