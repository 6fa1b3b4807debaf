"""Console sessions that were signed out while their cookie was still valid."""

import time

import sqlalchemy as sa

from bpserve.service.store.database import Database
from bpserve.service.store.tables import ended_sessions


def end(database: Database, session: str, seconds: float) -> None:
    is_stale = (ended_sessions.c.expires_at < time.time()) | (ended_sessions.c.id == session)
    with database.writing() as (connection, _):
        connection.execute(sa.delete(ended_sessions).where(is_stale))
        connection.execute(
            sa.insert(ended_sessions).values(id=session, expires_at=time.time() + seconds)
        )


def has_ended(database: Database, session: str) -> bool:
    with database.engine.connect() as connection:
        return connection.scalar(sa.select(ended_sessions.c.id).filter_by(id=session)) is not None
