"""A job's records: set aside with its version, and remembered once that version has been live."""

import time
from collections.abc import Iterable
from itertools import islice

import msgspec
import sqlalchemy as sa

from bpserve.service.options import LIVE
from bpserve.service.store.database import Database
from bpserve.service.store.memory import blocks, index
from bpserve.service.store.memory.blocks import Entry
from bpserve.service.store.memory.index import Row
from bpserve.service.store.tables import (
    alias_moves,
    jobs,
    record_blocks,
    records,
    staged_uploads,
    versions,
)

_BLOCKS_AT_ONCE = 16


class _Head(msgspec.Struct):
    id: str
    label: msgspec.Raw


class Staging:
    def __init__(self, database: Database) -> None:
        self._database = database

    def stage(
        self, job: str, model: str, entries: Iterable[Entry], replaces: bool, seconds: float
    ) -> int:
        """Returns the bytes that they take."""
        with self._database.writing() as (connection, _):
            _drop(connection, [job])  # what an earlier attempt left
            created_at = connection.scalar(sa.select(jobs.c.created_at).filter_by(id=job))
            upload = {"job": job, "model": model, "replaces": replaces, "created_at": created_at}
            connection.execute(
                sa.insert(staged_uploads), upload | {"expires_at": time.time() + seconds}
            )
        lines, size = map(blocks.encode_entry, entries), 0
        while some := list(islice(lines, index.AT_ONCE)):
            with self._database.writing() as (connection, _):
                if connection.scalar(sa.select(staged_uploads.c.job).filter_by(job=job)) is None:
                    break  # everything has been erased meanwhile
                blocks.append(connection, model, "staged", some, job)
            size += sum(map(len, some))
        return size

    def adopt(self, model: str) -> None:
        """In short steps, each of which any process may take. Call it before reading records."""
        has_been_live = sa.exists().where(
            alias_moves.c.model == model,
            alias_moves.c.alias == LIVE,
            alias_moves.c.version == staged_uploads.c.version,
        )
        due = sa.select(staged_uploads).filter_by(model=model).where(has_been_live)
        due = due.order_by(staged_uploads.c.version).limit(1)
        with self._database.engine.connect() as connection:
            if connection.execute(due).first() is None:
                return
        while True:
            with self._database.writing() as (connection, _):
                if (upload := connection.execute(due).first()) is None:
                    break
                (_drop_earlier if upload.replaces else _adopt_some)(connection, upload)
        self._database.forget_deleted()

    def tidy(self) -> bool:
        """Adopt what is due. Drop uploads whose job made no version, whose version is gone, or
        that have waited too long; True if there were any."""
        is_running = sa.exists().where(
            jobs.c.id == staged_uploads.c.job, jobs.c.finished_at.is_(None)
        )
        is_stored = sa.exists().where(
            versions.c.model == staged_uploads.c.model,
            versions.c.number == staged_uploads.c.version,
        )
        is_wanted = is_running | (is_stored & (staged_uploads.c.expires_at > time.time()))
        query = sa.select(staged_uploads.c.model, staged_uploads.c.job).where(~is_wanted)
        with self._database.engine.connect() as connection:
            waiting = set(connection.scalars(sa.select(staged_uploads.c.model)))
            models = set(connection.scalars(query))
        for model in waiting:
            self.adopt(model)
        for model in models:
            with self._database.writing() as (connection, _):
                unwanted = connection.execute(query.filter_by(model=model))
                _drop(connection, [row.job for row in unwanted])
        return bool(models)


def erase_staged(connection: sa.Connection, model: str, record_id: str) -> bool:
    start, found = b'{"id":%b,' % msgspec.json.encode(record_id), False
    for block in connection.scalars(_blocks(model, "staged")).all():
        lines = blocks.read(connection, block)
        kept = [b"" if line.startswith(start) else line for line in lines]
        if kept != lines:
            blocks.write(connection, block, kept)
            found = True
    return found


def _blocks(model: str, kind: blocks.Kind) -> sa.Select[int]:
    return (
        sa.select(record_blocks.c.id).filter_by(model=model, kind=kind).order_by(record_blocks.c.id)
    )


def _drop(connection: sa.Connection, job_ids: list[str]) -> None:
    models = sa.select(staged_uploads.c.model).where(staged_uploads.c.job.in_(job_ids))
    for model in set(connection.scalars(models)):
        theirs = sa.delete(record_blocks).filter_by(model=model, kind="staged")
        connection.execute(theirs.where(record_blocks.c.job.in_(job_ids)))
    connection.execute(sa.delete(staged_uploads).where(staged_uploads.c.job.in_(job_ids)))


def _drop_earlier(connection: sa.Connection, upload: sa.Row) -> None:  # type: ignore[type-arg]
    earlier = connection.scalars(_blocks(upload.model, "trained").limit(_BLOCKS_AT_ONCE)).all()
    theirs = sa.delete(records).filter_by(model=upload.model)
    connection.execute(theirs.where(records.c.block.in_(earlier)))
    connection.execute(sa.delete(record_blocks).where(record_blocks.c.id.in_(earlier)))
    if not earlier:
        connection.execute(
            sa.update(staged_uploads).filter_by(job=upload.job).values(replaces=False)
        )


def _adopt_some(connection: sa.Connection, upload: sa.Row) -> None:  # type: ignore[type-arg]
    staged = _blocks(upload.model, "staged").filter_by(job=upload.job)
    some = connection.scalars(staged.limit(_BLOCKS_AT_ONCE)).all()
    if not some:
        _drop(connection, [upload.job])
        return
    rows, at = {}, upload.created_at
    for block in some:
        for line, text in enumerate(blocks.read(connection, block)):
            if text:
                head = msgspec.json.decode(text, type=_Head)
                key, label = index.key_of(head.id), bytes(head.label).decode()
                rows[key] = Row(
                    key, upload.model, block, line, None, None, None, None, at, None, label, at
                )
    replaced = list(index.find(connection, upload.model, rows).values())
    for old in replaced:
        if (old.outcome_at or 0) > at:  # it was reported after the records were sent
            rows[old.key] = rows[old.key]._replace(outcome=old.outcome, outcome_at=old.outcome_at)
    index.erase(connection, upload.model, replaced)
    index.insert(connection, list(rows.values()))
    adopted = sa.update(record_blocks).where(record_blocks.c.id.in_(some))
    connection.execute(adopted.values(kind="trained", job=None))
