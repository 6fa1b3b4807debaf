"""Checking that a database can serve, and bringing its tables up to date."""

import sqlite3
from pathlib import Path

import sqlalchemy as sa

from bpserve.service.store.tables import REVISION, VERSION_TABLE, metadata, row_blocks

_OLDEST_SQLITE = (3, 35)  # for RETURNING
_MAY_QUEUE = sa.text(
    "SELECT coalesce("
    " (SELECT has_schema_privilege(oid, 'USAGE') FROM pg_namespace WHERE nspname = 'dbos'),"
    " has_database_privilege(current_database(), 'CREATE'))"
)


class UnusableDatabaseError(Exception):
    pass


def check_fitness(connection: sa.Connection) -> None:
    """For what would let the service start, but no job ever run."""
    if connection.dialect.name != "sqlite":
        if not connection.scalar(_MAY_QUEUE):
            raise UnusableDatabaseError(
                "this role may neither create nor use the schema dbos, which holds the job queue. "
                "Run GRANT CREATE ON DATABASE name TO role."
            )
    elif sqlite3.sqlite_version_info < _OLDEST_SQLITE:
        raise UnusableDatabaseError(
            f"this Python has SQLite {sqlite3.sqlite_version}, and 3.35 or later is needed. "
            "Use a newer Python, or PostgreSQL."
        )


def is_current(connection: sa.Connection) -> bool:
    """Without importing Alembic, which would add a third to the start-up time."""
    revision = sa.text(f"SELECT version_num FROM {VERSION_TABLE}")
    return (
        sa.inspect(connection).has_table(VERSION_TABLE) and connection.scalar(revision) == REVISION
    )


def upgrade(connection: sa.Connection) -> None:
    from alembic import command
    from alembic.config import Config
    from alembic.util import CommandError

    from bpserve.service.store.prediction_log import index, training_sets

    present = set(sa.inspect(connection).get_table_names())
    if VERSION_TABLE not in present:
        if present >= {"alembic_version", "counters", "aliases", "uploads"}:  # as 0.1.0 left it
            connection.exec_driver_sql(f"ALTER TABLE alembic_version RENAME TO {VERSION_TABLE}")
        elif taken := sorted(present & metadata.tables.keys()):
            raise UnusableDatabaseError(
                f"another application has tables called {', '.join(taken)}. "
                "Give bpserve a database or a schema of its own."
            )
    config = Config()
    folder = Path(__file__).parent / "migrations"
    config.set_main_option("script_location", str(folder).replace("%", "%%"))
    config.attributes["connection"] = connection
    try:
        command.upgrade(config, "head")
    except CommandError as error:
        raise UnusableDatabaseError(f"it is from a newer release. {error}") from None
    # Migrations only store rows. What follows from them is left to today's code.
    for model in connection.scalars(sa.select(row_blocks.c.model).distinct()).all():
        index.extend(connection, model)
    training_sets.adopt_due(connection)
