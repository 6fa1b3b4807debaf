"""One attempt at a training job, inside a trainer process."""

import contextlib
import os
import threading
import time
from collections.abc import Callable
from functools import partial
from typing import TypeVar, cast

from threadpoolctl import threadpool_limits

from bpserve.models.errors import InputError
from bpserve.models.export import bundle
from bpserve.models.training.loop import Progress, Runtime
from bpserve.models.training.pipeline import train
from bpserve.service.formats.reading import read_training
from bpserve.service.logs import log, log_fault
from bpserve.service.options import DEFAULT_MODEL
from bpserve.service.problems import DATABASE_FAULTS, is_disk_full, problem_of
from bpserve.service.sentence_encoder import load_sentence_encoder
from bpserve.service.settings import Settings, usable_cpus
from bpserve.service.store.database import Database
from bpserve.service.store.field_order import in_order_of
from bpserve.service.store.jobs import Attempt, JobProgress, JobStore
from bpserve.service.store.registry import Registry

_BEAT_SECONDS = 0.25
_GRACE_SECONDS = 1.0

Result = TypeVar("Result")


class _AttemptOverError(Exception):
    """The job was cancelled, timed out, or now belongs to another trainer."""


class Runner:
    def __init__(
        self, attempt: Attempt, settings: Settings, database: Database, jobs: JobStore
    ) -> None:
        self.attempt = attempt
        self._settings, self._database, self._jobs = settings, database, jobs
        self._progress: JobProgress = {"stage": "reading"}
        self._curve: list[tuple[float, float]] = []
        self._started = self._stage_started = time.monotonic()
        self._over = threading.Event()
        self._ended = threading.Event()

    def run(self) -> None:
        threading.Thread(target=self._watch, daemon=True).start()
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
            with contextlib.suppress(*DATABASE_FAULTS):
                self._database.forget_deleted()

    def _train(self) -> None:
        limits = self._settings.training_limits
        upload = self._persist(lambda: self._jobs.start(self.attempt))
        if upload is None:
            return
        request, parsed = read_training(*upload, limits, self._name)
        del upload
        running = sum(job.status == "running" for job in self._persist(self._jobs.active))
        threads = max(1, usable_cpus() // max(1, min(running, self._settings.trainers)))
        # Threads are spent on members, which leaves each result the same however many there are.
        with parsed, threadpool_limits(1):
            model = train(
                parsed.table,
                request,
                limits,
                Runtime(self._report, threads, partial(load_sentence_encoder, self._settings)),
                parsed.notes,
            )
        del parsed
        if request.model != DEFAULT_MODEL:
            registry = Registry(self._database)
            model = in_order_of(self._persist(lambda: registry.live_fields(request.model)), model)
        packed = bundle.dumps(model)
        version = self._persist(
            lambda: self._jobs.succeed(
                self.attempt, request.model, model.report, packed, request.promote
            )
        )
        if version is not None:
            log(
                "job succeeded",
                job=self.attempt.job,
                model=request.model,
                version=version["version"],
            )

    def _name(self, model: str) -> None:
        if not self._persist(lambda: self._jobs.name(self.attempt, model)):
            raise _AttemptOverError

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
        if progress.get("stage") != self._progress.get("stage"):
            self._stage_started = now
        latest = cast(JobProgress, dict(progress))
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

    def _watch(self) -> None:
        """Publish progress, enforce the time limit, and notice when the attempt is taken away."""
        while not self._ended.wait(_BEAT_SECONDS):
            with contextlib.suppress(*DATABASE_FAULTS):
                if time.monotonic() - self._started > self._settings.max_job_seconds:
                    self._jobs.fail(self.attempt, problem_of(self._time_limit_error()))
                if not self._jobs.beat(self.attempt, self._progress):
                    break
        self._over.set()
        if not self._ended.wait(_GRACE_SECONDS):
            log("trainer restarts to drop a job", job=self.attempt.job)
            os._exit(0)  # it is in a step that cannot be interrupted, such as parsing

    def _time_limit_error(self) -> InputError:
        return InputError(
            "time_limit",
            f"The job passed its time limit of {self._settings.max_job_seconds:g} seconds "
            '(BPSERVE_MAX_JOB_SECONDS). Try fewer epochs or rows, or the recipe "fast".',
        )
