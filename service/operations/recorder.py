"""Storing the predictions of models that remember, in batches and off the request's path."""

import atexit
import os
import threading
import time
from collections import deque
from collections.abc import Iterator
from itertools import chain
from typing import NamedTuple

import numpy as np

from bpserve.models.arrays import Ints
from bpserve.models.evaluation.tally import Tally
from bpserve.models.fields.records import as_records
from bpserve.models.fields.values import Values
from bpserve.service import telemetry
from bpserve.service.logs import log_fault
from bpserve.service.operations.predicting import Outcome
from bpserve.service.problems import DATABASE_FAULTS, surviving
from bpserve.service.settings import Settings
from bpserve.service.store.memory.blocks import Entry, encode_entry
from bpserve.service.store.memory.index import AT_ONCE
from bpserve.service.store.memory.records import Predicted, RecordStore
from bpserve.service.store.memory.tallies import DAY_SECONDS

FLUSH_SECONDS = 0.1

_BEHIND_RECORDS = 5_000  # about a third of a second's writing, which is all that a kill can lose
_STUCK_SECONDS = 2.0
_TIDY_SECONDS = 5.0
_BYTES_A_CELL = 50
_BYTES_A_REQUEST = 2_000


class _Part(NamedTuple):
    outcome: Outcome
    rows: range
    at: float
    size: int


class Recorder:
    def __init__(self, settings: Settings, store: RecordStore) -> None:
        self._settings, self._store = settings, store
        self._parts: deque[_Part] = deque()
        self._records = self._bytes = 0
        self._changed, self._writing = threading.Condition(), threading.Lock()
        self._last_progress, self._is_failing, self._writer_pid = 0.0, False, 0

    @property
    def is_behind(self) -> bool:
        """Whether callers should wait for the writer. They never wait for an outage to end."""
        return self._records > _BEHIND_RECORDS and not self._is_stuck

    @property
    def _is_stuck(self) -> bool:
        return self._is_failing or time.monotonic() - self._last_progress > _STUCK_SECONDS

    def add(self, outcome: Outcome) -> None:
        self._start_writing()
        count, now = len(outcome.classes), time.time()
        width = len(outcome.table.columns) + outcome.probabilities.shape[1]
        with self._changed:
            if not self._parts:
                self._last_progress = time.monotonic()
            if self._is_stuck and self._bytes > self._settings.remember_buffer_bytes:
                telemetry.count_dropped(outcome.version.name, count)
                return
            for start in range(0, count, AT_ONCE):
                rows = range(start, min(start + AT_ONCE, count))
                size = _BYTES_A_REQUEST + len(rows) * (
                    width * _BYTES_A_CELL + outcome.sent_bytes // count
                )
                self._parts.append(_Part(outcome, rows, now, size))
                self._records, self._bytes = self._records + len(rows), self._bytes + size

    def wait_until_caught_up(self) -> None:
        with self._changed:
            while self.is_behind:
                self._changed.wait(FLUSH_SECONDS)

    def flush(self) -> None:
        """Write what is in hand. In an outage, that stays for later."""
        if not self._writing.acquire(timeout=_STUCK_SECONDS):
            return
        try:
            left = len(self._parts)
            while left > 0:
                left -= self._write_some(left)
        except DATABASE_FAULTS:
            self._is_failing = True
        finally:
            self._writing.release()

    def _write_some(self, most: int) -> int:
        """The oldest part, with as many others of its version as fit one transaction."""
        with self._changed:
            waiting = list(self._parts)[:most]
        version, parts, count = waiting[0].outcome.version, [], 0
        for part in waiting:
            is_alike = part.outcome.version is version and part.at - waiting[0].at < 1
            if is_alike and count + len(part.rows) <= AT_ONCE:
                parts.append(part)
                count += len(part.rows)
        try:
            if (batch := _predicted(parts)).ids:
                self._store.add_predictions(batch)
        except DATABASE_FAULTS:
            raise
        except Exception as error:  # trying again would hold up every later prediction
            log_fault("predictions could not be stored", error, model=version.name)
            telemetry.count_dropped(version.name, count)
        written = set(map(id, parts))
        with self._changed:
            self._parts = deque(part for part in self._parts if id(part) not in written)
            self._records -= count
            self._bytes -= sum(part.size for part in parts)
            self._last_progress, self._is_failing = time.monotonic(), False
            self._changed.notify_all()
        return len(parts)

    def _start_writing(self) -> None:
        if self._writer_pid != os.getpid():  # threads do not survive gunicorn's fork
            self._writer_pid = os.getpid()
            threading.Thread(target=self._keep_writing, daemon=True).start()
            atexit.register(self.flush)

    def _keep_writing(self) -> None:
        next_tidy = time.monotonic() + _TIDY_SECONDS
        while True:
            time.sleep(FLUSH_SECONDS * (5 if self._is_failing else not self.is_behind))
            with surviving("storing predictions"):
                self.flush()
                if time.monotonic() > next_tidy:
                    next_tidy = time.monotonic() + _TIDY_SECONDS
                    self._store.tidy(self._settings.max_remembered_bytes)


def _predicted(parts: list[_Part]) -> Predicted:
    version, at = parts[0].outcome.version, parts[0].at
    model, ids, lines = version.model, [], []
    assert model.remember is not None
    pairs = [(part.outcome, _answered(part)) for part in parts]
    answers = np.concatenate([outcome.classes[rows] for outcome, rows in pairs])
    probabilities = np.concatenate([outcome.probabilities[rows] for outcome, rows in pairs])
    sure = [outcome.sure[rows].tolist() for outcome, rows in pairs if outcome.sure is not None]
    values = Values.joined([outcome.values.take(rows) for outcome, rows in pairs])
    sent = chain.from_iterable(_sent(outcome, rows) for outcome, rows in pairs)
    for (record_id, record), answer, chances in zip(
        sent, answers.tolist(), probabilities.tolist(), strict=True
    ):
        shares = dict(zip(model.class_names, chances, strict=True))
        ids.append(record_id)
        lines.append(encode_entry(Entry(record_id, record, model.classes[answer], shares)))
    return Predicted(
        version.name,
        version.number,
        at,
        at + model.remember.days * DAY_SECONDS,
        ids,
        lines,
        answers.tolist(),
        probabilities[np.arange(len(answers)), answers].tolist(),
        list(chain.from_iterable(sure)) or [None] * len(ids),
        Tally.of(model, values),
    )


def _answered(part: _Part) -> Ints:
    rows = np.arange(part.rows.start, part.rows.stop)
    refused = [error["record"] for error in part.outcome.findings.errors]
    return np.setdiff1d(rows, refused) if refused else rows


def _sent(outcome: Outcome, rows: Ints) -> Iterator[tuple[str, dict[str, object]]]:
    table, ids = outcome.table, outcome.ids or []
    if len(rows) < table.rows:
        table, ids = table.take(rows), [ids[row] for row in rows.tolist()]
    return zip(ids, as_records(table, outcome.version.model.schema), strict=True)
