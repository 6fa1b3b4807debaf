"""Connecting to the database, migrating it, and taking turns to write."""

import contextlib
import fcntl
import math
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future
from datetime import UTC, datetime
from typing import Any

import msgspec
import sqlalchemy as sa

from bpserve.service.logs import log
from bpserve.service.problems import surviving
from bpserve.service.settings import Settings
from bpserve.service.store import migrating
from bpserve.service.store.tables import counters

_MIGRATION_LOCK = int.from_bytes(b"bpserve")
_BUSY_SECONDS = 30
_PROBE_SECONDS = 2
_SQLITE_PRAGMAS = (
    f"busy_timeout = {_BUSY_SECONDS * 1000}",
    "foreign_keys = ON",
    "synchronous = FULL",  # a 201 outlives a power cut too
    "secure_delete = ON",  # deleted training records are overwritten
)
_POSTGRES_CONNECTION = {
    "connect_timeout": 3,
    "tcp_user_timeout": 10_000,
    "keepalives_idle": 5,
    "keepalives_interval": 2,
}


def database_url(settings: Settings) -> sa.URL:
    if settings.database_url is None:
        return sa.URL.create("sqlite", database=str(settings.data_dir.resolve() / "bpserve.sqlite"))
    return sa.make_url(settings.database_url.get_secret_value())


class Database:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        if settings.database_url is None:
            settings.folder()
        url = database_url(settings)
        self.is_sqlite = url.get_backend_name() == "sqlite"
        if not self.is_sqlite:
            if url.get_backend_name() not in ("postgres", "postgresql"):
                raise sa.exc.ArgumentError("the URL must start with postgresql:// or sqlite://")
            url = url.set(drivername="postgresql+psycopg")
        self.url = f"sqlite:///{url.database}" if self.is_sqlite else url.render_as_string(False)
        self.engine = sa.create_engine(
            url,
            connect_args={} if self.is_sqlite else _POSTGRES_CONNECTION,
            pool_pre_ping=not self.is_sqlite,
            pool_size=4,
            max_overflow=60 if self.is_sqlite else 6,
            hide_parameters=True,
            json_serializer=lambda value: msgspec.json.encode(value).decode(),
            json_deserializer=msgspec.json.decode,
        )
        sa.event.listen(self.engine, "connect", self._configure)
        self._probe: Future[bool] | None = None
        self._asking, self._emptying = threading.Lock(), threading.Lock()

    def _configure(self, connection: Any, _record: object) -> None:
        if self.is_sqlite:
            for pragma in _SQLITE_PRAGMAS:
                connection.execute(f"PRAGMA {pragma}")
        else:  # a machine that freezes in mid-transaction must not keep the others from writing
            connection.execute("SET idle_in_transaction_session_timeout = '15s'")
            connection.commit()

    @contextlib.contextmanager
    def writing(self) -> Iterator[tuple[sa.Connection, int]]:
        """A transaction that no other writer overlaps, and its place in their order."""
        with self.engine.begin() as connection:
            yield connection, next_tick(connection)

    def counters(self) -> sa.Row[Any]:
        with self.engine.connect() as connection:
            return connection.execute(sa.select(counters)).one()

    def answers(self) -> bool:
        """Within two seconds. A frozen server never answers, so the query has its own thread."""
        with self._asking:
            if self._probe is None or self._probe.done():
                self._probe = Future()
                threading.Thread(target=self._ask, args=[self._probe], daemon=True).start()
            probe = self._probe
        try:
            return probe.result(_PROBE_SECONDS)
        except TimeoutError:
            return False

    def _ask(self, probe: Future[bool]) -> None:
        try:
            probe.set_result(bool(self.counters()))
        except Exception:
            probe.set_result(False)

    def forget_deleted(self) -> None:
        """Empty SQLite's write-ahead log, which still holds what was just deleted. If a reader is
        in the way, that is done as soon as it has finished."""
        if not self.is_sqlite or self._empty_log(time.monotonic() + _PROBE_SECONDS):
            return
        if self._emptying.acquire(blocking=False):
            log("a long reader keeps deleted data in the write-ahead log until it ends")
            threading.Thread(target=self._empty_log_later, daemon=True).start()

    def _empty_log_later(self) -> None:
        with surviving("emptying the write-ahead log"):
            self._empty_log(math.inf, pause=0.5)
        self._emptying.release()

    def _empty_log(self, deadline: float, pause: float = 0.02) -> bool:
        with self.engine.connect() as connection:
            # While a checkpoint waits for a reader, it holds off every writer.
            connection.exec_driver_sql("PRAGMA busy_timeout = 10")
            try:
                while connection.exec_driver_sql("PRAGMA wal_checkpoint(TRUNCATE)").scalar():
                    if time.monotonic() > deadline:
                        return False
                    time.sleep(pause)
            finally:
                connection.exec_driver_sql(f"PRAGMA {_SQLITE_PRAGMAS[0]}")
        return True

    def prepare(self) -> None:
        """Check the database and bring it up to date. Any number of processes may do so at once."""
        with self.engine.connect() as connection:
            migrating.check_fitness(connection)
            is_ready = migrating.is_current(connection) and (
                not self.is_sqlite or connection.scalar(sa.text("PRAGMA journal_mode")) == "wal"
            )
        if not is_ready:
            with self.migration_lock(), self.engine.begin() as connection:
                if self.is_sqlite:
                    _set_up_file(connection)
                    connection.exec_driver_sql("BEGIN IMMEDIATE")  # or DDL would commit piecemeal
                migrating.upgrade(connection)
        self.engine.dispose()  # connections must not be inherited through a fork

    @contextlib.contextmanager
    def migration_lock(self) -> Iterator[None]:
        if self.is_sqlite:
            with (self._settings.folder("run") / "migration.lock").open("w") as lock:
                fcntl.flock(lock, fcntl.LOCK_EX)
                yield
            return
        with self.engine.connect().execution_options(isolation_level="AUTOCOMMIT") as connection:
            # Polled, because DBOS builds indexes concurrently, which waits for blocked statements.
            while not connection.scalar(sa.select(sa.func.pg_try_advisory_lock(_MIGRATION_LOCK))):
                time.sleep(0.05)
            try:
                yield
            finally:
                connection.execute(sa.select(sa.func.pg_advisory_unlock(_MIGRATION_LOCK)))


def _set_up_file(connection: sa.Connection) -> None:
    if not connection.exec_driver_sql("PRAGMA auto_vacuum").scalar():
        connection.exec_driver_sql("PRAGMA auto_vacuum = FULL")  # so that the file can shrink
        try:
            connection.exec_driver_sql("VACUUM")  # a file with tables needs this to take it up
        except sa.exc.OperationalError:
            log("the file could not be rewritten, so it will not shrink until you run VACUUM")
    connection.exec_driver_sql("PRAGMA journal_mode = WAL")


def next_tick(connection: sa.Connection) -> int:
    """Wait for the other writers, and hold them off until this transaction ends."""
    advance = sa.update(counters).values(tick=counters.c.tick + 1).returning(counters.c.tick)
    tick: int = connection.execute(advance).scalar_one()
    return tick


def iso_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="seconds").replace("+00:00", "Z")
