"""Storing the predictions of models that remember, in batches and off the request's path."""

import atexit
import os
import threading
import time
from collections import Counter, deque
from typing import NamedTuple

from bpserve.service import telemetry
from bpserve.service.logs import log_fault, log_warning
from bpserve.service.operations import batching
from bpserve.service.operations.backlog import Backlogs
from bpserve.service.operations.batching import Part
from bpserve.service.operations.predicting import Served
from bpserve.service.problems import DATABASE_FAULTS, surviving
from bpserve.service.settings import Settings
from bpserve.service.store.database import Database
from bpserve.service.store.prediction_log import predictions, retention
from bpserve.service.store.prediction_log.predictions import Batch

CLOSING_SECONDS = 20
"""For writing what is left when the process stops."""

_PAUSE_SECONDS = 0.1  # between writes, unless someone is waiting
_RETRY_SECONDS = 0.5
_LOOK_SECONDS = 0.01
_BEHIND_RECORDS = 20_000  # a fraction of a second's writing, which is all that a kill can lose
_STUCK_SECONDS = 2.0
_TIDY_SECONDS = 2.0


class Prepared(NamedTuple):
    batch: Batch
    size: int


class Recorder:
    """Predictions wait as parts, which are cheap to make, and then as batches until stored."""

    def __init__(self, settings: Settings, database: Database, writes: bool = True) -> None:
        """One that never `writes` keeps its predictions for `hand_over`."""
        self._settings, self._database, self._writes = settings, database, writes
        self.backlogs = Backlogs(settings)
        self._threads: list[threading.Thread] = []
        self._parts: list[Part] = []
        self._prepared: deque[Prepared] = deque()
        self._records = self._bytes = self._oldest = self._last_token = self._pid = 0
        self._changed, self._has_work = threading.Condition(), threading.Event()
        self._last_progress, self._is_failing = 0.0, False
        self._unlogged, self._closed = Counter[tuple[str, str]](), threading.Event()

    @property
    def is_behind(self) -> bool:
        """Whether callers should wait for the writer. They never wait for an outage to end."""
        return self._writes and self._records > _BEHIND_RECORDS and not self._is_stuck

    @property
    def _is_stuck(self) -> bool:
        return self._is_failing or time.monotonic() - self._last_progress > _STUCK_SECONDS

    def start(self) -> None:
        with self._changed:
            if self._writes and self._pid != os.getpid():  # threads do not survive gunicorn's fork
                self.backlogs.open_own()
                self._pid = os.getpid()
                for task in (self._keep_writing, self._keep_tidy):
                    self._threads.append(threading.Thread(target=task, daemon=True))
                    self._threads[-1].start()
                atexit.register(self.close)

    def add(self, served: Served) -> None:
        """Call it before the reply is sent, so that its caller can look the ids up."""
        name = served.version.name
        try:
            parts = batching.parts_of(served)
        except Exception as error:  # its caller, and any scored with it, must still be answered
            self._give_up(name, len(served.predictions.classes), error)
            return
        with self._changed:
            for part in parts:
                if self._admit(name, len(part.ids), part.size, part.at):
                    self._parts.append(part)

    def hand_over(self) -> list[Prepared]:
        self._prepare()
        handed, self._prepared = list(self._prepared), deque()
        self._records = self._bytes = 0
        return handed

    def take_over(self, handed: list[Prepared]) -> None:
        with self._changed:
            for one in handed:
                block = one.batch.block
                if self._admit(block.model, len(block.rows), one.size, int(block.rows["at"][0])):
                    self._prepared.append(one)

    def _admit(self, model: str, count: int, size: int, at: int) -> bool:
        if not self._records:
            self.start()
            self._last_progress, self._oldest = time.monotonic(), at
            self._has_work.set()
        elif self._bytes > self._settings.remember_buffer_bytes and self._is_stuck:
            self._lose(model, count, "the database takes no writes, and the buffer is full")
            return False
        self._records, self._bytes = self._records + count, self._bytes + size
        self._oldest = min(self._oldest, at)
        if self._writes:
            self.backlogs.publish(self._oldest, self._records)
        return True

    def _release(self, count: int, size: int) -> None:
        self._records, self._bytes = self._records - count, self._bytes - size
        self._changed.notify_all()

    def _publish(self) -> None:
        """For when no part is on its way to becoming a batch."""
        times = [int(one.batch.block.rows["at"][0]) for one in self._prepared]
        self._oldest = min([*times, *(part.at for part in self._parts)], default=0)
        self.backlogs.publish(self._oldest, self._records)
        if not self._records and not self._closed.is_set():
            self._has_work.clear()

    def wait_until_caught_up(self) -> None:
        with self._changed:
            while self.is_behind:
                self._changed.wait(_PAUSE_SECONDS)

    def close(self) -> None:
        """Wait for the writer, and say what it could not store."""
        started = time.monotonic()
        with self._changed:
            while self._records and (now := time.monotonic()) < started + CLOSING_SECONDS:
                if self._is_failing and now > started + _STUCK_SECONDS:
                    break
                self.backlogs.hurry.change()
                self._changed.wait(_LOOK_SECONDS)
            if self._records:
                reason = "the process stopped before the database took them"
                log_warning("predictions were not kept", count=self._records, reason=reason)
                self.backlogs.publish(0, 0)
        atexit.unregister(self.close)
        self._closed.set()
        self._has_work.set()
        for thread in self._threads:
            thread.join(_RETRY_SECONDS)
        self._log_losses()

    def _keep_writing(self) -> None:
        while self._has_work.wait() and not self._closed.is_set():
            asked = self.backlogs.hurry.read()
            with surviving("storing predictions"):
                self._prepare()
                self._write()
            resume = time.monotonic() + (_RETRY_SECONDS if self._is_failing else _PAUSE_SECONDS)
            while time.monotonic() < resume and not self.is_behind:
                is_closed = self._closed.wait(_PAUSE_SECONDS if self._is_failing else _LOOK_SECONDS)
                if is_closed or self.backlogs.hurry.read() != asked:
                    break

    def _prepare(self) -> None:
        with self._changed:
            parts, self._parts = self._parts, []
        for group in batching.grouped(parts):
            size = sum(part.size for part in group)
            try:
                prepared = Prepared(batching.batch_of(group), size)
            except Exception as error:
                count = sum(len(part.ids) for part in group)
                self._give_up(group[0].version.name, count, error)
                with self._changed:
                    self._release(count, size)
                continue
            with self._changed:
                self._prepared.append(prepared)
                self._last_progress = time.monotonic()

    def _write(self) -> None:
        for _ in range(len(self._prepared)):
            batch, size = self._prepared[0]
            try:
                with self._database.writing() as (connection, _):
                    predictions.append(connection, batch, self._last_token)
            except DATABASE_FAULTS:
                self._is_failing = True
                return
            except Exception as error:  # trying again would hold up every later prediction
                self._give_up(batch.block.model, len(batch.block.rows), error)
            with self._changed:
                self._prepared.popleft()
                self._last_token, self._is_failing = batch.token, False
                self._last_progress = time.monotonic()
                self._release(len(batch.block.rows), size)
                self.backlogs.publish(self._oldest, self._records)
        with self._changed:
            self._publish()

    def _keep_tidy(self) -> None:
        reason = "the model holds BPSERVE_MAX_REMEMBERED_BYTES, so its oldest were erased"
        while True:
            if lost := self.backlogs.collect_lost():
                log_warning("predictions were not kept", count=lost, reason="a process was killed")
            if self._closed.wait(_TIDY_SECONDS):
                return
            with surviving("tidying remembered records"):
                evicted = retention.tidy(self._database, self._settings.max_remembered_bytes)
                for model, count in evicted.items():
                    self._lose(model, count, reason)
            self._log_losses()

    def _give_up(self, model: str, count: int, error: Exception) -> None:
        log_fault("predictions could not be stored", error, model=model)
        self._lose(model, count, "an unexpected error")

    def _lose(self, model: str, count: int, reason: str) -> None:
        """Counted now, and logged together with others, since there may be thousands a second."""
        telemetry.count_dropped(model, count)
        with self._changed:
            self._unlogged[model, reason] += count

    def _log_losses(self) -> None:
        with self._changed:
            losses, self._unlogged = self._unlogged, Counter()
        for (model, reason), count in losses.items():
            log_warning("predictions were not kept", model=model, count=count, reason=reason)
