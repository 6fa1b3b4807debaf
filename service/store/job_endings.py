"""Ending jobs, and deleting what they leave behind: results and errors quote users' records."""

import time
from typing import Any

import sqlalchemy as sa

from bpserve.service.store.tables import jobs, models, uploads

ACTIVE = ("queued", "running")
ERASED = "erased"
"""The status of a job that callers no longer see. Its bare row waits to expire, because only a
trainer can remove the job from the queue's own tables."""

_NO_OUTCOME = {"result": sa.null(), "error": sa.null()}


def finish(connection: sa.Connection, which: sa.ColumnElement[bool], **outcome: Any) -> int:
    """End those of these jobs that are active, and count them."""
    update = sa.update(jobs).where(which, jobs.c.status.in_(ACTIVE))
    update = update.values(source=None, finished_at=time.time(), **outcome)
    ended = connection.scalars(update.returning(jobs.c.id)).all()
    connection.execute(sa.delete(uploads).where(uploads.c.job.in_(ended)))
    return len(ended)


def erase_job(connection: sa.Connection, job_id: str) -> bool:
    """False if there is no such job."""
    finish(connection, jobs.c.id == job_id, status="cancelled")
    blanks = dict.fromkeys(("model", "idempotency_key", "request_digest", "progress"), sa.null())
    update = sa.update(jobs).where(jobs.c.id == job_id, jobs.c.status != ERASED)
    return bool(connection.execute(update.values(status=ERASED, **blanks, **_NO_OUTCOME)).rowcount)


def forget_version(connection: sa.Connection, name: str, number: int) -> None:
    # Compared here: PostgreSQL cannot look inside JSON that holds a NUL.
    query = sa.select(jobs.c.id, jobs.c.result).filter_by(model=name, status="succeeded")
    rows = connection.execute(query.execution_options(yield_per=100))
    made_it = [row.id for row in rows if row.result and row.result["version"] == number]
    connection.execute(sa.update(jobs).where(jobs.c.id.in_(made_it)).values(_NO_OUTCOME))


def forget_model(connection: sa.Connection, name: str, tick: int) -> bool:
    """Cancel a model's jobs and clear their outcomes. False if no job can have been affected."""
    cancelled = finish(connection, jobs.c.model == name, status="cancelled")
    has_outcome = jobs.c.result.is_not(None) | jobs.c.error.is_not(None)
    clear = sa.update(jobs).where(jobs.c.model == name, has_outcome).values(_NO_OUTCOME)
    cleared = connection.execute(clear).rowcount
    # A large JSON body hides its model's name until a trainer reads it, and calls `name_job`.
    unnamed = sa.select(jobs.c.id).where(jobs.c.model.is_(None), jobs.c.status.in_(ACTIVE))
    if connection.scalar(unnamed.limit(1)) is None:
        return bool(cancelled or cleared)
    mark = sa.update(models).filter_by(name=name).values(deleted_tick=tick)
    if not connection.execute(mark).rowcount:
        connection.execute(sa.insert(models).values(name=name, last_version=0, deleted_tick=tick))
    return True


def name_job(connection: sa.Connection, which: sa.ColumnElement[bool], name: str) -> bool:
    """Record a job's model. False if the job is over, as it is if that model was deleted since."""
    is_current = connection.execute(sa.update(jobs).where(which).values(model=name)).rowcount
    deleted = sa.select(models.c.deleted_tick).filter_by(name=name).scalar_subquery()
    is_too_old = which & (jobs.c.tick < deleted)
    return bool(is_current) and not finish(connection, is_too_old, status="cancelled")
