"""Storing, finding and erasing remembered records and their outcomes."""

import time
from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

import msgspec
import sqlalchemy as sa

from bpserve.models.evaluation.tally import Tally
from bpserve.models.table.cells import Label
from bpserve.service.store import tables
from bpserve.service.store.database import Database
from bpserve.service.store.memory import blocks, index, tallies
from bpserve.service.store.memory.blocks import Entry
from bpserve.service.store.memory.index import Row
from bpserve.service.store.memory.staging import Staging, erase_staged
from bpserve.service.store.tables import record_blocks, records, versions

Order = Literal["newest", "unsure"]
Cursor = tuple[float, int, int]
"""A record's confidence, block and line."""


class Predicted(NamedTuple):
    """One version's answers, ready to store."""

    model: str
    version: int
    at: float
    expires_at: float
    ids: list[str]
    lines: list[bytes]
    answers: list[int]
    confidence: list[float]
    are_sure: Sequence[bool | None]
    tally: Tally


class RecordStore:
    def __init__(self, database: Database) -> None:
        self._database = database
        self.staging = Staging(database)

    def add_predictions(self, batch: Predicted) -> None:
        """A prediction replaces any record with its id, and takes over that one's outcome."""
        model = batch.model
        last_of = {key: at for at, key in enumerate(map(index.key_of, batch.ids))}
        with self._database.writing() as (connection, _):
            if not connection.scalar(
                sa.select(versions.c.number).filter_by(model=model, number=batch.version)
            ):
                return  # deleted since it answered
            earlier = index.find(connection, model, last_of)
            index.erase(connection, model, list(earlier.values()))
            places = blocks.append(
                connection, model, "predicted", [batch.lines[at] for at in last_of.values()]
            )
            rows = {
                key: Row(
                    key,
                    model,
                    *place,
                    batch.version,
                    batch.answers[at],
                    batch.confidence[at],
                    batch.are_sure[at],
                    batch.at,
                    batch.expires_at,
                )
                for (key, at), place in zip(last_of.items(), places, strict=True)
            }
            for key, old in earlier.items():
                if old.outcome is not None:
                    rows[key] = rows[key]._replace(
                        outcome=old.outcome,
                        outcome_at=old.outcome_at,
                        expires_at=None,
                        is_counted=old.block is None,
                    )
            index.insert(connection, list(rows.values()))
            tallies.add(connection, model, batch.version, batch.at, batch.tally)
            tallies.count_outcomes(
                connection, ((rows[key], 1) for key in earlier if rows[key].is_counted)
            )

    def set_outcomes(self, model: str, outcomes: dict[str, Label], wait_seconds: float) -> None:
        """One whose id is unknown waits this long for its prediction."""
        pairs, now = list(outcomes.items()), time.time()
        for start in range(0, len(pairs), index.AT_ONCE):
            labels = {
                index.key_of(record_id): label
                for record_id, label in pairs[start : start + index.AT_ONCE]
            }
            with self._database.writing() as (connection, _):
                earlier, rows = index.find(connection, model, labels), []
                for key, label in labels.items():
                    row = earlier.get(key) or Row(
                        key, model, None, None, None, None, None, None, now, None
                    )
                    rows.append(
                        row._replace(
                            outcome=msgspec.json.encode(label).decode(),
                            outcome_at=now,
                            expires_at=now + wait_seconds if row.block is None else None,
                            is_counted=row.version is not None,
                        )
                    )
                index.delete(connection, model, earlier.values())
                index.insert(connection, rows)
                signed = [(row, -1) for row in earlier.values()] + [(row, 1) for row in rows]
                tallies.count_outcomes(connection, (pair for pair in signed if pair[0].is_counted))

    def unknown(self, model: str, ids: Sequence[str]) -> list[str]:
        missing = []
        with self._database.engine.connect() as connection:
            for start in range(0, len(ids), index.AT_ONCE):
                keys = {index.key_of(one): one for one in ids[start : start + index.AT_ONCE]}
                known = {
                    key for key, row in index.find(connection, model, keys).items() if row.place
                }
                missing += [one for key, one in keys.items() if key not in known]
        return missing

    def get(self, model: str, record_id: str) -> tuple[Row, Entry] | None:
        query = _stored(model).where(records.c.key == index.key_of(record_id))
        return next(self._with_entries(query), None)

    def page(
        self, model: str, order: Order, after: Cursor | None, limit: int
    ) -> list[tuple[Row, Entry]]:
        place, query = (records.c.block, records.c.line), _stored(model).limit(limit)
        if order == "newest":
            query = query.order_by(*(column.desc() for column in place))
            query = query if after is None else query.where(sa.tuple_(*place) < after[1:])
        else:
            query = query.where(records.c.outcome.is_(None)).order_by(records.c.confidence, *place)
            query = (
                query
                if after is None
                else query.where(sa.tuple_(records.c.confidence, *place) > after)
            )
        return list(self._with_entries(query))

    def labelled(self, model: str) -> Iterator[tuple[Row, Entry]]:
        """In the order that they were stored."""
        query = _stored(model).where(records.c.outcome.is_not(None))
        return self._with_entries(query.order_by(records.c.block, records.c.line))

    def _with_entries(self, query: sa.Select) -> Iterator[tuple[Row, Entry]]:  # type: ignore[type-arg]
        with self._database.engine.connect() as connection:
            rows = index.select(connection, query)
            entries = blocks.entries_at(connection, filter(None, (row.place for row in rows)))
            for row, entry in zip(rows, entries, strict=True):
                if entry is not None and index.key_of(entry.id) == row.key:
                    yield row, entry

    def erase(self, model: str, record_id: str) -> bool:
        with self._database.writing() as (connection, _):
            found = list(index.find(connection, model, [index.key_of(record_id)]).values())
            index.erase(connection, model, found)
            was_staged = erase_staged(connection, model, record_id)
        self._database.forget_deleted()
        return bool(found) or was_staged

    def erase_all(self, model: str) -> None:
        with self._database.writing() as (connection, _):
            forget_records(connection, model)
        self._database.forget_deleted()

    def totals(self, model: str | None, first_day: int = 0) -> list[tuple[str, int, int, Tally]]:
        with self._database.engine.connect() as connection:
            return tallies.since(connection, model, first_day)

    def tidy(self, most_bytes: int) -> None:
        """Erase what has expired, and then the oldest unlabelled predictions of a model that holds
        too much."""
        expiring = sa.select(records).order_by(records.c.expires_at).limit(index.AT_ONCE)
        sizes = sa.select(record_blocks.c.model).where(record_blocks.c.kind != "staged")
        is_over = sa.func.sum(record_blocks.c.size) > sa.literal(most_bytes, sa.BigInteger)
        over = sizes.group_by(record_blocks.c.model).having(is_over)
        has_erased = self.staging.tidy()
        while self._erase_where(expiring.where(records.c.expires_at < time.time())):
            has_erased = True
        while True:
            with self._database.engine.connect() as connection:
                full = connection.scalars(over).all()
            oldest = expiring.where(
                records.c.model.in_(full),
                records.c.outcome.is_(None),
                records.c.expires_at.is_not(None),
            )
            if not full or not self._erase_where(oldest.limit(_evicted_at_once(most_bytes))):
                break
            has_erased = True
        if has_erased:
            self._database.forget_deleted()

    def _erase_where(self, query: sa.Select) -> bool:  # type: ignore[type-arg]
        with self._database.engine.connect() as connection:
            if connection.execute(query.limit(1)).first() is None:
                return False
        with self._database.writing() as (connection, _):
            rows = index.select(connection, query)
            for model in {row.model for row in rows}:
                index.erase(connection, model, [row for row in rows if row.model == model])
        return True


def forget_records(connection: sa.Connection, model: str) -> None:
    for table in (records, record_blocks, tables.staged_uploads, tables.tallies):
        connection.execute(sa.delete(table).filter_by(model=model))


def _evicted_at_once(most_bytes: int) -> int:
    """A small part of the limit, at a few hundred bytes for a record."""
    return min(1 + most_bytes // 10_000, index.AT_ONCE)


def _stored(model: str) -> sa.Select:  # type: ignore[type-arg]
    return sa.select(records).where(records.c.model == model, records.c.block.is_not(None))
