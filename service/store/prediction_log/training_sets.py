"""A job's records. They are staged with its version, and count once that version has been live."""

from collections.abc import Callable, Iterable, Sequence
from itertools import islice
from typing import Any, NamedTuple

import msgspec
import numpy as np
import sqlalchemy as sa

from bpserve.models.arrays import Bools
from bpserve.models.table.cells import Label
from bpserve.service.options import LIVE
from bpserve.service.store.database import Database
from bpserve.service.store.prediction_log import blocks, clock, erasure, index, outcomes, renames
from bpserve.service.store.prediction_log.blocks import Block, Texts
from bpserve.service.store.tables import alias_moves, jobs, row_blocks, training_sets

_ROWS_AT_ONCE = 10_000  # in a transaction, which holds off every other writer


class StagedSet(NamedTuple):
    job: str
    model: str
    target: str
    classes: Sequence[Label]
    replaces: bool
    """Whether it takes the place of the earlier sets, or is added to them."""
    keep_for: int
    """How long it waits for its version to go live."""


def stage(
    database: Database, staged: StagedSet, rows: Iterable[tuple[str, dict[str, Any], int]]
) -> int:
    """`rows` have an id, a record and a class. Returns the bytes that they take."""
    model, job = staged.model, staged.job
    with database.writing() as (connection, _):
        drop(connection, model, [job])  # what an earlier attempt left
        sent_at = connection.scalar(sa.select(jobs.c.created_at).filter_by(id=job)) or 0
        classes = list(map(renames.load(connection, model), staged.classes))
        values = {"id": job, "model": model, "classes": classes, "replaces": staged.replaces}
        waiting = {"is_staged": True, "expires_at": clock.now() + staged.keep_for}
        connection.execute(sa.insert(training_sets), values | waiting)
    remaining = iter(rows)
    while some := list(islice(remaining, _ROWS_AT_ONCE)):
        ids, records, labels = map(list, zip(*some, strict=True))
        texts = Texts(staged.target, [], ids, list(map(msgspec.json.encode, records)))
        numbers = np.zeros(len(ids), blocks.ROW)
        numbers["line"], numbers["key"] = np.arange(len(ids)), index.keys_of(ids)
        numbers["at"], numbers["answer"], numbers["sure"] = int(sent_at * clock.SECOND), labels, -1
        with database.writing() as (connection, _):
            kept = np.flatnonzero(~erasure.erased(connection, model, numbers)[1])
            if len(kept):
                block = Block(model, numbers[kept], training_set=job, is_staged=True)
                blocks.append(connection, block, texts.take(kept))
                index.extend(connection, model)
    size = sa.select(sa.func.sum(row_blocks.c.size)).filter_by(model=model, training_set=job)
    with database.engine.connect() as connection:
        return int(connection.scalar(size) or 0)


def adopt_due(connection: sa.Connection) -> None:
    """Call it in the transaction that moves `live`."""
    has_been_live = sa.exists().where(
        alias_moves.c.model == training_sets.c.model,
        alias_moves.c.alias == LIVE,
        alias_moves.c.version == training_sets.c.version,
    )
    due = sa.select(training_sets).filter_by(is_staged=True).where(has_been_live)
    for one in connection.execute(due.order_by(training_sets.c.version)).all():
        _adopt(connection, one.model, one.id, one.replaces)


def _adopt(connection: sa.Connection, model: str, set_id: str, replaces: bool) -> None:
    own = blocks.ALL.filter_by(model=model, training_set=set_id)
    keys = [block.rows["key"] for block in blocks.scan(connection, own)]
    changed = np.unique(np.concatenate([np.zeros(0, np.int64), *keys]))
    if replaces:
        earlier = sa.select(training_sets.c.id).filter_by(model=model, is_staged=False)
        changed = np.append(changed, drop(connection, model, connection.scalars(earlier).all()))
    else:

        def are_replaced(block: Block) -> Bools:
            is_earlier_set = block.version is None and not block.is_staged
            return index.are_among(block.rows["key"], changed) & is_earlier_set

        found = index.blocks_with(connection, model, changed)
        index.remove_rows(connection, model, found, are_replaced)
    in_set = sa.update(row_blocks).filter_by(model=model, training_set=set_id)
    connection.execute(in_set.values(is_staged=False))
    connection.execute(sa.update(training_sets).filter_by(id=set_id).values(is_staged=False))
    for start in range(0, len(changed), _ROWS_AT_ONCE):
        outcomes.match_again(connection, model, changed[start : start + _ROWS_AT_ONCE])


def drop(connection: sa.Connection, model: str, set_ids: Sequence[str]) -> Any:
    """Returns the keys of their rows."""
    connection.execute(sa.delete(training_sets).where(training_sets.c.id.in_(set_ids)))
    theirs = blocks.ALL.filter_by(model=model).where(row_blocks.c.training_set.in_(set_ids))
    found = blocks.ids_of(connection, theirs)
    return index.remove_rows(connection, model, found, lambda block: np.ones(len(block.rows), bool))


def classes(connection: sa.Connection, model: str) -> dict[str, list[Label]]:
    """Of each set."""
    query = sa.select(training_sets.c.id, training_sets.c.classes).filter_by(model=model)
    return {found.id: found.classes for found in connection.execute(query)}


def rename(connection: sa.Connection, model: str, renamed: Callable[[Label], Label]) -> None:
    for set_id, labels in classes(connection, model).items():
        update = sa.update(training_sets).filter_by(id=set_id)
        connection.execute(update.values(classes=list(map(renamed, labels))))
