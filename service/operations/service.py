"""The parts of a running service, and the operations that need several of them."""

import threading
import time
from collections.abc import Sequence
from dataclasses import replace

from bpserve.models.errors import InputError, quote
from bpserve.models.export import bundle
from bpserve.models.report import Origin
from bpserve.service.change_marker import ChangeMarker
from bpserve.service.formats.hints import hints_of
from bpserve.service.formats.upload import Upload
from bpserve.service.operations.model_cache import ModelCache
from bpserve.service.operations.prediction_log import PredictionLog
from bpserve.service.operations.recorder import Recorder
from bpserve.service.problems import DATABASE_FAULTS, NO_DATABASE
from bpserve.service.settings import Settings
from bpserve.service.store.database import Database
from bpserve.service.store.job_endings import ACTIVE
from bpserve.service.store.jobs import Job, JobStore
from bpserve.service.store.registry import Candidate, Promote, Registry, Version


class Service:
    """Whatever changes a model goes through here, so that every worker hears of it first."""

    def __init__(self, settings: Settings, writes_predictions: bool = True) -> None:
        self.settings = settings
        self.limits = settings.limits
        self.database = Database(settings)
        self.registry = Registry(self.database)
        self.jobs = JobStore(self.database)
        self.model_cache = ModelCache(settings, self.database, self.registry)
        self.recorder = Recorder(settings, self.database, writes_predictions)
        self.prediction_log = PredictionLog(
            self.database, self.recorder, self.registry, self.model_cache
        )
        self._doorbell = ChangeMarker(settings, "jobs")
        self.stopping = threading.Event()

    def close(self) -> None:
        """Store the last predictions, and end the background threads."""
        self.recorder.close()
        self.model_cache.close()
        self.database.engine.dispose()

    def check_ready(self) -> None:
        if self.stopping.is_set():
            raise InputError("shutting_down", "This server is stopping. Call another.")
        if not self.database.answers():
            raise InputError("database_unavailable", NO_DATABASE)

    def submit(self, upload: Upload, idempotency_key: str | None = None) -> str:
        hints = hints_of(upload, self.settings.training_limits)
        job_id = self.jobs.submit(upload, hints, idempotency_key, self.settings.max_queued_jobs)
        self._doorbell.change()
        return job_id

    def job(self, job_id: str, wait: float = 0, abandoned: threading.Event | None = None) -> Job:
        """The job, once it has ended or `wait` seconds have passed."""
        started = time.monotonic()
        job = self.jobs.get(job_id)
        while job["status"] in ACTIVE and (waited := time.monotonic() - started) < wait:
            # Asking ever less often adds at most 3% to a wait, and keeps many waits cheap.
            if self.stopping.wait(min(max(0.03 * waited, 0.008), 0.5, wait - waited)):
                break
            if abandoned is not None and abandoned.is_set():
                break
            try:
                job = self.jobs.get(job_id)
            except DATABASE_FAULTS:
                break  # the job is safe, and its caller needs the id to follow it
        if job["status"] == "succeeded":
            self.model_cache.sync()
        return job

    def cancel(self, job_id: str) -> Job:
        self.jobs.cancel(job_id)
        job = self.job(job_id)
        if job["status"] != "cancelled":
            raise InputError(
                "job_finished",
                f"The job has already {job['status']}. To erase it, send "
                f"DELETE /jobs/{job_id}?erase=true.",
            )
        return job

    def export_bundle(self, name: str, reference: int | str) -> bytes:
        """With its origin, unless it already has one from further back."""
        loaded = self.model_cache.get(name, reference)
        created_at = self.registry.version(name, loaded.number)["created_at"]
        origin = Origin(model=name, version=loaded.number, created_at=created_at)
        report = loaded.model.report.copy()
        report.setdefault("origin", origin)
        return bundle.dumps(replace(loaded.model, report=report))

    def import_bundle(
        self, name: str, packed: bytes, promote: Promote, allow: Sequence[str] = ()
    ) -> Version:
        model = bundle.loads_untrusted(packed, self.settings.training_limits)
        version = self.registry.add(Candidate(name, model.report, packed, promote, allow))
        self.model_cache.sync()
        return version

    def set_alias(self, name: str, alias: str, reference: int | str) -> int:
        if alias.isdigit():
            raise InputError("invalid_option", f"The alias {quote(alias)} would read as a number.")
        number = self.registry.set_alias(name, alias, reference)
        self.model_cache.sync()
        return number

    def delete_alias(self, name: str, alias: str) -> None:
        self.registry.delete_alias(name, alias)
        self.model_cache.sync()

    def delete_version(self, name: str, reference: int | str) -> None:
        self.registry.delete_version(name, reference)
        self.model_cache.sync()
        self.database.forget_deleted()

    def delete_model(self, name: str) -> None:
        self.registry.delete_model(name)
        self.model_cache.sync()
        self.database.forget_deleted()
