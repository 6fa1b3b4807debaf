"""Statements about thousands of rows, on each of which SQLAlchemy would be the slow part."""

from collections.abc import Collection, Sequence
from itertools import chain
from typing import Any

import msgspec
import sqlalchemy as sa

_ROWS_A_STATEMENT = 200


def among(
    connection: sa.Connection, column: sa.Column[int], numbers: Collection[int]
) -> sa.ColumnElement[bool]:
    """`IN`, with all the numbers in one parameter."""
    listed = msgspec.json.encode(list(numbers)).decode()
    if connection.dialect.name == "sqlite":
        return column.in_(sa.select(sa.column("value")).select_from(sa.func.json_each(listed)))
    array = sa.cast(sa.literal(f"{{{listed[1:-1]}}}", sa.Text), sa.ARRAY(sa.BigInteger))
    return column.in_(sa.select(sa.func.unnest(array)))  # = ANY would search it for every row


def insert(connection: sa.Connection, table: sa.Table, rows: Sequence[tuple[Any, ...]]) -> None:
    """Each row has a plain value for each of the table's columns, in order."""
    if not rows:
        return
    target = f"{table.name} ({', '.join(table.columns.keys())})"
    if connection.dialect.name == "sqlite":
        marks = f"({', '.join('?' * len(table.columns))})"
        # Many rows to a statement: executemany would queue for the GIL again after each.
        for start in range(0, len(rows), _ROWS_A_STATEMENT):
            some = rows[start : start + _ROWS_A_STATEMENT]
            statement = f"INSERT INTO {target} VALUES {', '.join([marks] * len(some))}"
            connection.exec_driver_sql(statement, tuple(chain.from_iterable(some)))
        return
    import psycopg

    try:
        with connection.connection.cursor().copy(f"COPY {target} FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)
    except psycopg.OperationalError as error:
        raise sa.exc.OperationalError("COPY", None, error) from error
