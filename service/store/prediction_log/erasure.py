"""Erasing records, and keeping them from coming back out of a buffer or a job."""

import numpy as np
import sqlalchemy as sa

from bpserve.models.arrays import Bools
from bpserve.service.store import tables
from bpserve.service.store.prediction_log import blocks, clock, index, outcomes
from bpserve.service.store.prediction_log.blocks import Rows
from bpserve.service.store.tables import erasures, row_blocks


def erase(connection: sa.Connection, model: str, key: int) -> bool:
    """False if nothing was stored under this key."""
    keys = np.array([key])
    connection.execute(sa.insert(erasures), {"model": model, "key": key, "at": clock.now()})
    found = index.blocks_with(connection, model, keys)
    index.remove_rows(connection, model, found, lambda block: block.rows["key"] == key)
    return outcomes.delete(connection, model, keys) or bool(found)


def erase_all(connection: sa.Connection, model: str) -> None:
    blocks.delete(connection, row_blocks.c.model == model)
    for table in (
        tables.row_index,
        tables.training_sets,
        tables.outcomes,
        tables.tallies,
        erasures,
    ):
        connection.execute(sa.delete(table).filter_by(model=model))
    connection.execute(sa.insert(erasures), {"model": model, "key": None, "at": clock.now()})


def erased(connection: sa.Connection, model: str, rows: Rows) -> tuple[Bools, Bools]:
    """Of rows that are not stored yet, those erased with everything, and those erased at all."""
    query = sa.select(erasures.c.key, erasures.c.at).filter_by(model=model)
    query = query.where(erasures.c.at >= int(rows["at"].min())).order_by(erasures.c.at)
    latest = {found.key: found.at for found in connection.execute(query)}
    with_everything = rows["at"] <= latest.pop(None, -1)
    if not latest:
        return with_everything, with_everything
    by_key = rows["at"] <= [latest.get(key, -1) for key in rows["key"].tolist()]
    return with_everything, with_everything | by_key
