"""Job records and their uploads."""

import hashlib
import time
import uuid
from collections.abc import Callable
from functools import partial
from typing import Any, Literal, NamedTuple

import msgspec
import sqlalchemy as sa
from typing_extensions import TypedDict

from bpserve.models.errors import InputError, quote
from bpserve.models.formats.source import Source
from bpserve.models.training.loop import Progress
from bpserve.service.formats.hints import JobHints
from bpserve.service.formats.upload import Upload
from bpserve.service.problems import Problem
from bpserve.service.settings import MIB
from bpserve.service.store.database import Database, iso_time, next_tick
from bpserve.service.store.job_endings import ACTIVE, ERASED, erase_job, finish, name_job
from bpserve.service.store.registry import Candidate, Version, add_version
from bpserve.service.store.tables import counters, jobs, uploads

Status = Literal["queued", "running", "succeeded", "failed", "cancelled"]


class JobProgress(Progress, total=False):
    seconds_left: float
    overall: float
    curve: list[tuple[float, float]]


class Job(TypedDict):
    id: str
    status: Status
    model: str | None
    created_at: str
    finished_at: str | None
    progress: JobProgress | None
    result: Version | None
    error: Problem | None


class JobPage(TypedDict):
    jobs: list[Job]
    next: str | None


class Attempt(msgspec.Struct, frozen=True):
    """One go at a job. A later attempt takes away this one's right to write."""

    job: str
    number: int

    def is_current(self) -> sa.ColumnElement[bool]:
        return (jobs.c.id == self.job) & (jobs.c.turn == self.number) & jobs.c.status.in_(ACTIVE)


class ActiveJob(NamedTuple):
    id: str
    status: Status
    turn: int
    beats: int
    is_quick: bool
    created_at: float

    @property
    def attempt(self) -> Attempt:
        return Attempt(self.id, self.turn)


# Built once, since every idle trainer runs it several times a second.
_ACTIVE_JOBS = (
    sa.select(*jobs.c[ActiveJob._fields]).where(jobs.c.status.in_(ACTIVE)).order_by(jobs.c.tick)
)


class JobStore:
    def __init__(self, database: Database) -> None:
        self._database = database

    def submit(self, upload: Upload, hints: JobHints, key: str | None, most_queued: int) -> str:
        """Queue a job and return its id, or the id of the job that already has this key."""
        digest = None
        if key is not None:
            key, digest = _hashed(key), upload.digest()
        job_id = uuid.uuid4().hex
        with self._database.engine.connect() as connection:
            if earlier := _admit(connection, key, digest, most_queued):
                return earlier
            upload.file.seek(0)
            for part, data in enumerate(iter(partial(upload.file.read, MIB), b"")):
                connection.execute(sa.insert(uploads), {"job": job_id, "part": part, "data": data})
            tick = next_tick(connection)  # only now, so that a long upload holds nobody up
            if earlier := _admit(connection, key, digest, most_queued):
                return earlier
            job = {"id": job_id, "tick": tick, "status": "queued", **hints._asdict()}
            request = {"idempotency_key": key, "request_digest": digest}
            start = {"turn": 0, "beats": 0, "created_at": time.time()}
            source = msgspec.to_builtins(upload.source)
            connection.execute(sa.insert(jobs), {**job, **request, **start, "source": source})
            connection.commit()
        return job_id

    def with_key(self, key: str) -> str | None:
        with self._database.engine.connect() as connection:
            found: str | None = connection.scalar(
                sa.select(jobs.c.id).filter_by(idempotency_key=_hashed(key))
            )
        return found

    def get(self, job_id: str) -> Job:
        with self._database.engine.connect() as connection:
            row = connection.execute(sa.select(jobs).filter_by(id=job_id)).first()
        if row is None or row.status == ERASED:
            raise job_not_found(job_id)
        return _job(row)

    def page(self, after: str | None, limit: int, status: Status | None = None) -> JobPage:
        """The newest first."""
        query = sa.select(jobs).where(jobs.c.status != ERASED)
        query = query.order_by(jobs.c.tick.desc()).limit(limit + 1)
        if after is not None:
            last = sa.select(jobs.c.tick).filter_by(id=after).correlate(None).scalar_subquery()
            query = query.where(jobs.c.tick < last)
        if status is not None:
            query = query.filter_by(status=status)
        with self._database.engine.connect() as connection:
            rows = connection.execute(query).all()
        following = rows[limit - 1].id if len(rows) > limit else None
        return {"jobs": list(map(_job, rows[:limit])), "next": following}

    def active(self) -> list[ActiveJob]:
        """The oldest first."""
        with self._database.engine.connect() as connection:
            return list(map(ActiveJob._make, connection.execute(_ACTIVE_JOBS)))

    def ahead_of(self, job_id: str, model: str) -> list[ActiveJob]:
        """The earlier jobs that are for this model, or have not yet shown which they are for."""
        own = sa.select(jobs.c.tick).filter_by(id=job_id).correlate(None).scalar_subquery()
        query = _ACTIVE_JOBS.where(
            jobs.c.tick < own, (jobs.c.model == model) | jobs.c.model.is_(None)
        )
        with self._database.engine.connect() as connection:
            return list(map(ActiveJob._make, connection.execute(query)))

    def cancel(self, job_id: str) -> None:
        with self._database.writing() as (connection, _):
            finish(connection, jobs.c.id == job_id, status="cancelled")
        self._database.forget_deleted()

    def erase(self, job_id: str) -> None:
        with self._database.writing() as (connection, _):
            if not erase_job(connection, job_id):
                raise job_not_found(job_id)
        self._database.forget_deleted()

    def claim(self, job_id: str) -> Attempt | None:
        """Start the next attempt, which fences off every earlier one. None if the job has ended."""
        update = sa.update(jobs).where(jobs.c.id == job_id, jobs.c.status.in_(ACTIVE))
        update = update.values(
            status="running", turn=jobs.c.turn + 1, progress={"stage": "reading"}
        )
        with self._database.engine.begin() as connection:
            number = connection.scalar(update.returning(jobs.c.turn))
        return None if number is None else Attempt(job_id, number)

    def is_current(self, attempt: Attempt) -> bool:
        with self._database.engine.connect() as connection:
            return connection.scalar(sa.select(jobs.c.id).where(attempt.is_current())) is not None

    def upload(self, attempt: Attempt) -> tuple[Source, bytearray] | None:
        """None if this attempt is over."""
        parts = sa.select(uploads.c.data).filter_by(job=attempt.job).order_by(uploads.c.part)
        data = bytearray()
        with self._database.engine.connect() as connection:
            for part in connection.scalars(parts.execution_options(yield_per=4)):
                data += part
            source = connection.scalar(sa.select(jobs.c.source).where(attempt.is_current()))
        return None if source is None else (msgspec.convert(source, Source), data)

    def name(self, attempt: Attempt, model: str) -> bool:
        """Record which model the job is for. False means that the attempt is over."""
        with self._database.writing() as (connection, _):
            return name_job(connection, attempt.is_current(), model)

    def beat(self, attempt: Attempt, progress: JobProgress) -> bool:
        """Show that the trainer lives. False means that the job is no longer this attempt's."""
        changes = {"beats": jobs.c.beats + 1, "progress": progress}
        with self._database.engine.begin() as connection:
            update = sa.update(jobs).where(attempt.is_current()).values(changes)
            return bool(connection.execute(update).rowcount)

    def succeed(self, attempt: Attempt, candidate: Candidate) -> Version | None:
        """Store the version and end the job together, so that a job makes exactly one."""
        with self._database.writing() as (connection, _):
            asked = connection.scalar(sa.select(jobs.c.tick).where(attempt.is_current()))
            if asked is None:
                return None
            version = add_version(connection, candidate, asked)
            name, report = candidate.name, candidate.report
            result = {key: value for key, value in version.items() if key != "history"}
            done = {"stage": "done", "done": 1, "epoch": report["training"]["epochs"]}
            outcome = {"status": "succeeded", "model": name, "result": result, "progress": done}
            finish(connection, attempt.is_current(), **outcome)
            seconds = counters.c.training_seconds + report["training"]["seconds"]
            totals = {"trainings": counters.c.trainings + 1, "training_seconds": seconds}
            connection.execute(sa.update(counters).values(totals))
        return version

    def fail(self, attempt: Attempt, error: Problem) -> None:
        with self._database.writing() as (connection, _):
            finish(connection, attempt.is_current(), status="failed", error=error)

    def release(self, attempt: Attempt) -> bool:
        """End this attempt, and show the job as waiting. False if the attempt was already over."""
        update = sa.update(jobs).where(attempt.is_current())
        with self._database.writing() as (connection, _):
            changes = {"status": "queued", "turn": attempt.number + 1}
            return bool(connection.execute(update.values(changes)).rowcount)

    def expire(self, before: float, forget: Callable[[list[str]], None]) -> None:
        query = sa.select(jobs.c.id).where(jobs.c.finished_at < before).limit(200)
        with self._database.engine.connect() as connection:
            old = list(connection.scalars(query))
        if old:
            forget(old)
            with self._database.writing() as (connection, _):
                connection.execute(sa.delete(jobs).where(jobs.c.id.in_(old)))


def job_not_found(job_id: str) -> InputError:
    return InputError("job_not_found", f"There is no job {quote(job_id)}. Finished jobs expire.")


def _hashed(key: str) -> str:
    return hashlib.sha256(key.encode()).hexdigest()


def _admit(connection: sa.Connection, key: str | None, digest: str | None, most: int) -> str | None:
    if key is not None:
        query = sa.select(jobs.c.id, jobs.c.request_digest).filter_by(idempotency_key=key)
        if earlier := connection.execute(query).first():
            if earlier.request_digest != digest:
                raise InputError(
                    "idempotency_key_reused",
                    f"This Idempotency-Key belongs to job {earlier.id}, which had another request.",
                )
            return str(earlier.id)
    queued = sa.select(sa.func.count()).select_from(jobs).filter_by(status="queued")
    if connection.execute(queued).scalar_one() >= most:
        raise InputError(
            "queue_full", f"{most} jobs are already waiting (BPSERVE_MAX_QUEUED_JOBS). Try later."
        )
    return None


def _job(row: sa.Row[Any]) -> Job:
    return {
        "id": row.id,
        "status": row.status,
        "model": row.model,
        "created_at": iso_time(row.created_at),
        "finished_at": None if row.finished_at is None else iso_time(row.finished_at),
        "progress": row.progress,
        "result": row.result,
        "error": row.error,
    }
