"""Each version's totals for each day, kept up as predictions and outcomes arrive."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import msgspec
import numpy as np
import sqlalchemy as sa

from bpserve.models.evaluation.daily_stats import NO_OUTCOME, Cases, DailyStats
from bpserve.models.table.cells import Label
from bpserve.service.store.prediction_log import blocks, clock, renames
from bpserve.service.store.prediction_log.blocks import Rows
from bpserve.service.store.tables import row_blocks, tallies

_decode = msgspec.msgpack.Decoder(DailyStats).decode


class Daily(NamedTuple):
    day: int
    version: int
    stats: DailyStats


def _cases(stats: DailyStats, rows: Rows) -> Cases:
    return Cases.silent(stats.classes, rows["answer"], rows["confidence"], rows["sure"] > 0)


def add_predictions(
    connection: sa.Connection, model: str, version: int, of_records: DailyStats, rows: Rows
) -> None:
    """`rows` are of one day, and are some or all of those that `of_records` describes."""
    day = int(rows["at"][0] // clock.DAY)
    if (stats := _load(connection, model, day, version)) is None:
        stats = of_records.emptied()
        stats.rename(renames.load(connection, model))
        which = {"model": model, "day": day, "version": version}
        connection.execute(sa.insert(tallies), {**which, "tally": b""})
    stats.add_records(of_records, len(rows))
    stats.count(_cases(stats, rows))
    _save(connection, model, Daily(day, version, stats))


def change_outcomes(
    connection: sa.Connection,
    model: str,
    version: int,
    rows: Rows,
    changes: Sequence[tuple[Label | None, Label | None]],
) -> None:
    """Each of these predictions had the first outcome of its pair, and now has the second."""
    days = rows["at"] // clock.DAY
    for day in np.unique(days).tolist():
        if (stats := _load(connection, model, day, version)) is not None:
            own = np.flatnonzero(days == day)
            cases = _cases(stats, rows[own])
            before, after = zip(*map(changes.__getitem__, own.tolist()), strict=True)
            stats.count(cases.with_outcomes(before).negated(), cases.with_outcomes(after))
            _save(connection, model, Daily(day, version, stats))


def rename(connection: sa.Connection, model: str, renamed: Callable[[Label], Label]) -> None:
    for daily in since(connection, model):
        daily.stats.rename(renamed)
        _save(connection, model, daily)


def since(connection: sa.Connection, model: str, first_day: int = 0) -> list[Daily]:
    query = sa.select(tallies).filter_by(model=model).where(tallies.c.day >= first_day)
    found = connection.execute(query.order_by(tallies.c.day, tallies.c.version))
    return [Daily(row.day, row.version, _decode(row.tally)) for row in found]


def models_since(connection: sa.Connection, first_day: int) -> list[str]:
    query = sa.select(tallies.c.model).where(tallies.c.day >= first_day).distinct()
    return list(connection.scalars(query))


def silent_before(connection: sa.Connection, model: str, daily: Daily, due: int) -> Cases:
    """The day's predictions up to that time that have no outcome."""
    start = daily.day * clock.DAY
    if due >= start + clock.DAY:
        cases = daily.stats.cases()
        return cases.where(cases.outcomes == NO_OUTCOME)
    query = blocks.visible(model).filter_by(version=daily.version)
    query = query.where(row_blocks.c.silent_since <= due, row_blocks.c.last_at >= start)
    parts = [
        block.rows[block.silent & (block.rows["at"] >= start) & (block.rows["at"] <= due)]
        for block in (blocks.scan(connection, query) if due >= start else ())
    ]
    return _cases(daily.stats, np.concatenate([np.zeros(0, blocks.ROW), *parts]))


def _load(connection: sa.Connection, model: str, day: int, version: int) -> DailyStats | None:
    query = sa.select(tallies.c.tally).filter_by(model=model, day=day, version=version)
    packed = connection.scalar(query)
    return None if packed is None else _decode(packed)


def _save(connection: sa.Connection, model: str, daily: Daily) -> None:
    update = sa.update(tallies).filter_by(model=model, day=daily.day, version=daily.version)
    connection.execute(update.values(tally=msgspec.msgpack.encode(daily.stats)))
