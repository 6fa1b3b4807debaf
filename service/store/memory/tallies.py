"""Each version's totals for each day, kept up as predictions and outcomes arrive."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import Any

import msgspec
import sqlalchemy as sa

from bpserve.models.evaluation.tally import Case, Tally
from bpserve.service.store.memory.index import Row
from bpserve.service.store.tables import tallies

DAY_SECONDS = 86_400

_decode = msgspec.msgpack.Decoder(Tally).decode


def add(connection: sa.Connection, model: str, version: int, at: float, tally: Tally) -> None:
    which = {"model": model, "day": int(at // DAY_SECONDS), "version": version}
    if (stored := _load(connection, which)) is None:
        connection.execute(sa.insert(tallies), {**which, "tally": msgspec.msgpack.encode(tally)})
    else:
        stored.add(tally)
        _save(connection, which, stored)


def count_outcomes(connection: sa.Connection, changes: Iterable[tuple[Row, int]]) -> None:
    """Add each prediction's outcome, or with -1 take it back."""
    grouped = defaultdict(list)
    for row, sign in changes:
        grouped[row.model, int(row.created_at // DAY_SECONDS), row.version].append((row, sign))
    for key, members in grouped.items():
        which = dict(zip(("model", "day", "version"), key, strict=True))
        if (tally := _load(connection, which)) is None:
            continue
        counts: Counter[Case] = Counter()
        for row, sign in members:
            outcome = msgspec.json.decode(row.outcome or "")
            counts[tally.case(row.answer or 0, row.confidence or 0, row.is_sure, outcome)] += sign
        tally.count(counts)
        _save(connection, which, tally)


def since(
    connection: sa.Connection, model: str | None, first_day: int = 0
) -> list[tuple[str, int, int, Tally]]:
    """Each model, day and version, with its tally."""
    query = sa.select(tallies).where(tallies.c.day >= first_day)
    query = query if model is None else query.filter_by(model=model)
    rows = connection.execute(query.order_by(tallies.c.day, tallies.c.version))
    return [(row.model, row.day, row.version, _decode(row.tally)) for row in rows]


def _load(connection: sa.Connection, which: dict[str, Any]) -> Tally | None:
    packed = connection.scalar(sa.select(tallies.c.tally).filter_by(**which))
    return None if packed is None else _decode(packed)


def _save(connection: sa.Connection, which: dict[str, Any], tally: Tally) -> None:
    packed = msgspec.msgpack.encode(tally)
    connection.execute(sa.update(tallies).filter_by(**which).values(tally=packed))
