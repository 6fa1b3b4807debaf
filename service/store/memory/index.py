"""The row that says where a record lies, under a key that does not give its id away."""

import hashlib
import os
import re
import time
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import NamedTuple

import sqlalchemy as sa

from bpserve.models.fields.records import given_ids
from bpserve.models.limits import Limits
from bpserve.models.table.columns import Table
from bpserve.service.store.memory import blocks
from bpserve.service.store.tables import records

AT_ONCE = 4_000
"""Records in a transaction, which holds off every other writer."""

_ROWS_A_STATEMENT = 200
_OWN_ID = re.compile(r"p-[0-9a-f]{32}")


class Row(NamedTuple):
    key: bytes
    model: str
    block: int | None
    line: int | None
    version: int | None
    answer: int | None
    confidence: float | None
    is_sure: bool | None
    created_at: float
    expires_at: float | None
    outcome: str | None = None
    outcome_at: float | None = None
    is_counted: bool = False

    @property
    def place(self) -> blocks.Place | None:
        return None if self.block is None or self.line is None else (self.block, self.line)


def ids_of(table: Table, id_field: str | None, limits: Limits) -> list[str]:
    """Those that the service makes rise with time, so that the index grows at its end."""
    start = f"p-{time.time_ns() // 1_000_000:012x}{os.urandom(7).hex()}"
    given = enumerate(given_ids(table, id_field, limits))
    return [own or f"{start}{row:06x}" for row, own in given]


def key_of(record_id: str) -> bytes:
    if _OWN_ID.fullmatch(record_id):
        return bytes.fromhex(record_id[2:])
    return hashlib.blake2b(record_id.encode(errors="replace"), digest_size=16).digest()


def select(connection: sa.Connection, query: sa.Select) -> list[Row]:  # type: ignore[type-arg]
    return list(map(Row._make, connection.execute(query)))


def _among(connection: sa.Connection, model: str, keys: list[bytes]) -> sa.ColumnElement[bool]:
    is_models = records.c.model + "" == model  # or a planner may walk all of the model's records
    if connection.dialect.name == "sqlite":
        return records.c.key.in_(keys) & is_models
    return (records.c.key == sa.any_(sa.literal(keys, sa.ARRAY(sa.LargeBinary)))) & is_models


def find(connection: sa.Connection, model: str, keys: Iterable[bytes]) -> dict[bytes, Row]:
    query = sa.select(records).where(_among(connection, model, list(keys)))
    return {row.key: row for row in select(connection, query)}


def insert(connection: sa.Connection, rows: Sequence[Row]) -> None:
    """Through the driver, since SQLAlchemy would take longer over each row than the database."""
    if not rows:
        return
    table = f"records ({', '.join(Row._fields)})"
    if connection.dialect.name == "sqlite":
        marks = f"({', '.join('?' * len(Row._fields))})"
        # Many rows to a statement: executemany would queue for the GIL again after each.
        for start in range(0, len(rows), _ROWS_A_STATEMENT):
            some = rows[start : start + _ROWS_A_STATEMENT]
            statement = f"INSERT INTO {table} VALUES {', '.join([marks] * len(some))}"
            connection.exec_driver_sql(statement, tuple(chain.from_iterable(some)))
        return
    import psycopg

    try:
        with connection.connection.cursor().copy(f"COPY {table} FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)
    except psycopg.OperationalError as error:
        raise sa.exc.OperationalError("COPY", None, error) from error


def delete(connection: sa.Connection, model: str, rows: Iterable[Row]) -> None:
    if keys := [row.key for row in rows]:
        connection.execute(sa.delete(records).where(_among(connection, model, keys)))


def erase(connection: sa.Connection, model: str, rows: Sequence[Row]) -> None:
    """With their text."""
    blocks.erase(connection, filter(None, (row.place for row in rows)))
    delete(connection, model, rows)
