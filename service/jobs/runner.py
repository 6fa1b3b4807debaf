"""One attempt at a training job, inside a trainer process."""

import contextlib
import os
import sys
import threading
import time
from collections.abc import Callable
from typing import TypeVar, cast

from threadpoolctl import threadpool_limits

from bpserve.models.formats.reading import Body
from bpserve.models.training.loop import Progress, Runtime
from bpserve.service.formats.hints import model_in
from bpserve.service.jobs.training import Training
from bpserve.service.logs import log, log_fault
from bpserve.service.options import validate_training
from bpserve.service.problems import DATABASE_FAULTS, is_disk_full, problem_of, surviving
from bpserve.service.settings import Settings, usable_cpus
from bpserve.service.store.database import Database
from bpserve.service.store.jobs import Attempt, JobProgress, JobStore

_BEAT_SECONDS = 0.25
_TURN_SECONDS = 0.05
# How many stages will follow is not known, so each takes a share of what is left of the whole.
_TRAINING_SHARE, _STAGE_SHARE = 0.7, 0.15

Result = TypeVar("Result")


class _AttemptOverError(Exception):
    """The job was cancelled, timed out, or now belongs to another trainer."""


class Runner:
    attempt: Attempt

    def __init__(self, settings: Settings, database: Database, jobs: JobStore) -> None:
        self._settings, self._database, self._jobs = settings, database, jobs
        self._progress: JobProgress = {"stage": "reading"}
        self._curve: list[tuple[float, float]] = []
        self._stage_started = time.monotonic()
        self._stage_span = 0.0, 0.0
        self._over = threading.Event()
        self._ended = threading.Event()

    def run(self, job_id: str, running: dict[str, Attempt]) -> None:
        """`running` holds the attempt for as long as it lasts."""
        if (attempt := self._persist(lambda: self._jobs.claim(job_id), even_if_full=True)) is None:
            return
        running[job_id] = self.attempt = attempt
        self._tell_supervisor(f"{attempt.job} {attempt.number}")
        (heart := threading.Thread(target=self._beat, daemon=True)).start()
        try:
            self._train()
        except _AttemptOverError:
            log("job abandoned", job=self.attempt.job)
        except Exception as error:
            problem = problem_of(error)
            if problem["code"] == "internal_error":
                log_fault("job failed unexpectedly", error, job=self.attempt.job)
            self._persist(lambda: self._jobs.fail(self.attempt, problem), even_if_full=True)
            log("job failed", job=self.attempt.job, code=problem["code"])
        finally:
            self._ended.set()
            heart.join()
            self._tell_supervisor("")
            del running[job_id]
            with contextlib.suppress(*DATABASE_FAULTS):
                self._database.forget_deleted()

    def _train(self) -> None:
        limits = self._settings.training_limits
        upload = self._persist(lambda: self._jobs.upload(self.attempt))
        if upload is None:
            return
        body = Body(*upload, limits)
        del upload
        self._name(name := model_in(body.options))  # before any error can quote a record
        if validate_training({"add": body.options.get("add")}).add:
            self._wait_for_turn(name)
        running = sum(job.status == "running" for job in self._persist(self._jobs.active))
        cores = max(1, usable_cpus() // max(1, min(running, self._settings.trainers)))
        # Cores are spent on members, which leaves each result the same however many there are.
        runtime = Runtime(self._report, cores, self._settings.sentence_encoder)
        training = Training(
            self.attempt.job, self._settings, self._database, runtime, self._persist
        )
        with threadpool_limits(1):
            candidate = training.candidate(name, body)
        version = self._persist(lambda: self._jobs.succeed(self.attempt, candidate))
        if version is not None:
            log(
                "job succeeded",
                job=self.attempt.job,
                model=name,
                version=version["version"],
            )

    def _name(self, model: str) -> None:
        if not self._persist(lambda: self._jobs.name(self.attempt, model)):
            raise _AttemptOverError

    def _wait_for_turn(self, model: str) -> None:
        """An `add` must learn what earlier jobs bring. It does not wait on for one that stands
        still, which may need this very trainer."""
        last, since = None, time.monotonic()
        while ahead := self._persist(lambda: self._jobs.ahead_of(self.attempt.job, model)):
            if ahead != last:
                last, since = ahead, time.monotonic()
            elif time.monotonic() - since > self._settings.job_lease_seconds:
                return
            self._report({"stage": "waiting for an earlier job"})
            time.sleep(_TURN_SECONDS)

    def _persist(self, action: Callable[[], Result], even_if_full: bool = False) -> Result:
        """Wait out a database outage rather than throw the work away."""
        while True:
            try:
                return action()
            except DATABASE_FAULTS as error:
                if is_disk_full(error) and not even_if_full:
                    raise
                time.sleep(0.5)

    def _report(self, progress: Progress) -> None:
        if self._over.is_set():
            raise _AttemptOverError
        now = time.monotonic()
        overall = self._progress.get("overall", 0.0)
        if progress.get("stage") != self._progress.get("stage"):
            share = _TRAINING_SHARE if progress.get("stage") == "training" else _STAGE_SHARE
            self._stage_started, self._stage_span = now, (overall, (1 - overall) * share)
        latest = cast(JobProgress, dict(progress))
        start, length = self._stage_span
        latest["overall"] = round(max(overall, start + length * progress.get("done", 0)), 4)
        if done := progress.get("done"):
            latest["seconds_left"] = round((now - self._stage_started) * (1 - done) / done, 1)
        if "loss" in progress and progress["stage"].startswith("training"):
            if self._curve and progress["epoch"] < self._curve[-1][0]:  # a new network has begun
                self._curve = []
            # Points thin out as the run goes on, so that a long one has a few hundred.
            if not self._curve or progress["epoch"] > 1.03 * self._curve[-1][0]:
                self._curve = [*self._curve, (progress["epoch"], round(progress["loss"], 6))]
        if self._curve:
            latest["curve"] = self._curve
        self._progress = latest

    def _beat(self) -> None:
        """Publish progress until the attempt ends or is taken away. The supervisor ends a trainer
        that then stays silent, since it is in a call that cannot be interrupted."""
        while not self._ended.wait(_BEAT_SECONDS):
            with surviving("publishing a job's progress"):
                if not self._jobs.beat(self.attempt, self._progress):
                    break
            self._tell_supervisor(f"{self.attempt.job} {self.attempt.number}")
        self._over.set()

    def _tell_supervisor(self, line: str) -> None:
        with contextlib.suppress(BrokenPipeError):
            os.write(sys.stdout.fileno(), f"{line}\n".encode())
