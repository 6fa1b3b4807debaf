"""Starting trainer processes, and watching them from outside, where no stuck call can interfere."""

import contextlib
import os
import re
import signal
import subprocess
import threading
import time

from bpserve.service.logs import log
from bpserve.service.problems import DATABASE_FAULTS, problem
from bpserve.service.settings import Settings
from bpserve.service.spawning import spawn
from bpserve.service.store.database import Database
from bpserve.service.store.jobs import Attempt, JobStore

_STOP_SECONDS = 5
_SILENT_SECONDS = 1.0  # a trainer at work reports four times a second
_BUSY_SECONDS = 0.5
_NICENESS = 10  # predictions come first
_REPORT = re.compile(r"^(?:(\w+) (\d+))?\n", re.M)  # and not what a library may print


class _Trainer:
    """It writes a line with its attempt while that is current, and an empty one when it is free."""

    def __init__(self, settings: Settings, role: str) -> None:
        arguments = [str(os.getpid()), role]
        self.process = spawn("bpserve.service.jobs.trainer", arguments, settings, _NICENESS)
        assert self.process.stdout is not None
        self._pipe = self.process.stdout
        os.set_blocking(self._pipe.fileno(), False)
        self.role = role
        self.attempt: Attempt | None = None
        self.since = self.last_heard = time.monotonic()

    def listen(self) -> None:
        if reports := _REPORT.findall((self._pipe.read() or b"").decode(errors="replace")):
            job, number = reports[-1]
            attempt, self.last_heard = Attempt(job, int(number)) if job else None, time.monotonic()
            if attempt != self.attempt:
                self.attempt, self.since = attempt, self.last_heard


class Supervisor:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._database = Database(settings)
        self._jobs = JobStore(self._database)
        self._wanted = ["main"] * settings.trainers
        self._trainers: list[_Trainer] = []

    def tend(self) -> None:
        """Call it about once a second."""
        for trainer in list(self._trainers):
            if trainer.process.poll() is None:
                self._watch(trainer)
            else:
                log("restarting a trainer")
                self._trainers.remove(trainer)
                self._wanted.append(trainer.role)
        if self._needs_a_spare():
            self._wanted.append("spare")
        while self._wanted:
            self._trainers.append(_Trainer(self._settings, self._wanted.pop()))

    def _needs_a_spare(self) -> bool:
        """It is started only once it is of use, which saves most servers its memory."""
        long_ago = time.monotonic() - _BUSY_SECONDS
        return (
            bool(self._settings.spare_trainer and self._trainers and not self._wanted)
            and all(trainer.role == "main" for trainer in self._trainers)
            and all(trainer.attempt and trainer.since < long_ago for trainer in self._trainers)
        )

    def _watch(self, trainer: _Trainer) -> None:
        trainer.listen()
        now, limit = time.monotonic(), self._settings.max_job_seconds
        is_late, is_silent = now - trainer.since > limit, now - trainer.last_heard > _SILENT_SECONDS
        if trainer.attempt is None or not (is_late or is_silent):
            return
        with contextlib.suppress(*DATABASE_FAULTS):
            if is_late:
                detail = (
                    f"The job passed its time limit of {limit:g} seconds "
                    '(BPSERVE_MAX_JOB_SECONDS). Try fewer epochs or rows, or the recipe "fast".'
                )
                self._jobs.fail(trainer.attempt, problem("time_limit", detail))
            if is_silent and not self._jobs.is_current(trainer.attempt):
                log("ending a trainer to drop its job", job=trainer.attempt.job)
                trainer.process.kill()
        self._database.engine.dispose()  # gunicorn forks this process

    def ask_to_stop(self) -> None:
        """Each trainer puts its job back in the queue."""
        for trainer in self._trainers:
            trainer.process.terminate()

    def stop(self) -> None:
        self.ask_to_stop()
        deadline = time.monotonic() + _STOP_SECONDS
        for trainer in self._trainers:
            try:
                trainer.process.wait(max(deadline - time.monotonic(), 0))
            except subprocess.TimeoutExpired:
                trainer.process.kill()

    def run(self) -> None:
        """Supervise until SIGTERM or Ctrl-C."""
        stopping = threading.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: stopping.set())
        while not stopping.is_set():
            self.tend()
            stopping.wait(0.5)
        self.stop()
