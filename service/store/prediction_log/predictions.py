"""Appending predictions to a model's log."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
import sqlalchemy as sa

from bpserve.models.arrays import Bools
from bpserve.models.evaluation.daily_stats import DailyStats
from bpserve.service.store import bulk
from bpserve.service.store.prediction_log import (
    blocks,
    clock,
    daily_stats,
    erasure,
    index,
    outcomes,
)
from bpserve.service.store.prediction_log.blocks import Block, Texts
from bpserve.service.store.tables import versions, write_tokens

_TOKENS_FOR = clock.HOUR
_CLOCKS_AGREE_TO = 60 * clock.SECOND


class Batch(NamedTuple):
    """One version's answers on one day, ready to store."""

    block: Block
    texts: Texts
    stats: DailyStats
    token: int
    """Random. If a commit is cut off, it shows whether the batch was stored."""
    keyed_requests: list[tuple[int, slice]]
    """The token and the rows of each request that came with an idempotency key."""
    are_ids_new: bool
    """Whether the service made every id."""


def append(connection: sa.Connection, batch: Batch, last_token: int = 0) -> None:
    """`last_token` is that of a batch known to be stored, which is no longer needed."""
    model, version, rows = batch.block.model, batch.block.version, batch.block.rows
    assert version is not None
    if not connection.scalar(sa.select(versions.c.number).filter_by(model=model).limit(1)):
        return  # deleted since it answered
    connection.execute(sa.delete(write_tokens).filter_by(token=last_token))
    is_first = _claim(connection, batch)
    is_uncounted, is_erased = erasure.erased(connection, model, rows)
    if (is_counted := is_first & ~is_uncounted).any():
        daily_stats.add_predictions(
            connection, model, version, batch.stats, rows.compress(is_counted)
        )
    kept = np.flatnonzero(is_first & ~is_erased)
    if not len(kept):
        return
    texts = batch.texts
    if len(kept) < len(rows):
        rows, texts = rows[kept], texts.take(kept)
    written = blocks.append(connection, replace(batch.block, rows=rows), texts)
    since = int(rows["at"].min()) - _CLOCKS_AGREE_TO if batch.are_ids_new else 0
    outcomes.match_predictions(connection, model, rows["key"], written, since)
    index.extend(connection, model)


def _claim(connection: sa.Connection, batch: Batch) -> Bools:
    """Which rows are written for the first time."""
    claims = [(batch.token, slice(None)), *batch.keyed_requests]
    are_wanted = bulk.among(connection, write_tokens.c.token, [token for token, _ in claims])
    taken = set(connection.scalars(sa.select(write_tokens.c.token).where(are_wanted)))
    is_first, new, expiry = np.ones(len(batch.block.rows), bool), [], clock.now() + _TOKENS_FOR
    for token, rows in claims:
        if token in taken:
            is_first[rows] = False
        else:
            taken.add(token)
            new.append((token, expiry))
    bulk.insert(connection, write_tokens, new)
    return is_first
