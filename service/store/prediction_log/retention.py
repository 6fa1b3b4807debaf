"""Removing what has expired, and what a model has no room for."""

from collections import Counter
from typing import Any

import numpy as np
import sqlalchemy as sa

from bpserve.models.arrays import Bools
from bpserve.service.store import tables
from bpserve.service.store.database import Database
from bpserve.service.store.prediction_log import blocks, clock, index, training_sets
from bpserve.service.store.prediction_log.blocks import Block
from bpserve.service.store.tables import erasures, jobs, row_blocks, versions

_BLOCKS_AT_ONCE = 64
_ERASURES_FOR = 7 * clock.DAY  # longer than any buffer waits for its database


def tidy(database: Database, most_bytes: int) -> Counter[str]:
    """Any number of processes may run it. Returns how many predictions each model lost for room."""
    now, evicted = clock.now(), Counter[str]()
    has_removed = _drop_unwanted_sets(database, now)
    expired = blocks.ALL.where(row_blocks.c.expires_at < now).order_by(row_blocks.c.expires_at)

    def are_expired(block: Block) -> Bools:
        are_old: Bools = block.rows["at"] + (block.keep_for or 0) < now
        return block.silent & are_old

    while models := _read(database, expired.with_only_columns(row_blocks.c.model).limit(1)):
        with database.writing() as (connection, _):
            some = expired.filter_by(model=models[0]).limit(_BLOCKS_AT_ONCE)
            index.remove_rows(connection, models[0], blocks.ids_of(connection, some), are_expired)
        has_removed = True
    size = sa.func.sum(row_blocks.c.size)
    full = sa.select(row_blocks.c.model).filter_by(is_staged=False).group_by(row_blocks.c.model)
    for model in _read(database, full.having(size > sa.literal(most_bytes, sa.BigInteger))):
        while count := _evict_some(database, model, most_bytes):
            evicted[model] += count
    is_job_older = sa.exists().where(
        jobs.c.finished_at.is_(None), jobs.c.created_at * clock.SECOND <= erasures.c.at
    )
    for column, has_expired in (
        (tables.outcomes.c.id, tables.outcomes.c.expires_at < now),
        (tables.write_tokens.c.token, tables.write_tokens.c.expires_at < now),
        (erasures.c.at, (erasures.c.at < now - _ERASURES_FOR) & ~is_job_older),
    ):
        if _read(database, sa.select(column).where(has_expired).limit(1)):
            with database.writing() as (connection, _):
                connection.execute(sa.delete(column.table).where(has_expired))
    if has_removed or evicted:
        database.forget_deleted()
    return evicted


def _read(database: Database, query: sa.Select[Any]) -> list[Any]:
    """Looking first spares an idle database any write."""
    with database.engine.connect() as connection:
        return list(connection.scalars(query))


def _drop_unwanted_sets(database: Database, now: int) -> bool:
    """Those whose job made no version, whose version is gone, or that have waited too long."""
    sets = tables.training_sets
    is_running = sa.exists().where(jobs.c.id == sets.c.id, jobs.c.finished_at.is_(None))
    is_stored = sa.exists().where(
        versions.c.model == sets.c.model, versions.c.number == sets.c.version
    )
    is_wanted = is_running | (is_stored & (sets.c.expires_at > now))
    unwanted = sa.select(sets.c.model, sets.c.id).filter_by(is_staged=True).where(~is_wanted)
    if not _read(database, unwanted):
        return False
    with database.writing() as (connection, _):
        for model, set_id in connection.execute(unwanted).all():
            training_sets.drop(connection, model, [set_id])
    return True


def _evict_some(database: Database, model: str, most_bytes: int) -> int:
    """The oldest predictions without an outcome, and no more of them than it takes."""
    oldest = sa.select(row_blocks.c.id, row_blocks.c.size / row_blocks.c.row_count)
    oldest = oldest.filter_by(model=model).where(row_blocks.c.silent_since.is_not(None))
    used = sa.select(sa.func.sum(row_blocks.c.size)).filter_by(model=model, is_staged=False)
    with database.writing() as (connection, _):
        excess = float(connection.scalar(used) or 0) - most_bytes
        found = connection.execute(
            oldest.order_by(row_blocks.c.silent_since).limit(_BLOCKS_AT_ONCE)
        )
        row_bytes = {block_id: float(size) for block_id, size in found}

        def are_in_excess(block: Block) -> Bools:
            nonlocal excess
            freed = np.cumsum(block.silent) * row_bytes[block.id]
            doomed: Bools = block.silent & (freed - row_bytes[block.id] < excess)
            excess -= doomed.sum() * row_bytes[block.id]
            return doomed

        return len(index.remove_rows(connection, model, row_bytes, are_in_excess))
