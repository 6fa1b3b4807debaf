"""Finding jobs whose trainer is gone, and queueing them again."""

import fcntl
import time
import uuid

from bpserve.service.jobs.queue import Queue
from bpserve.service.logs import log
from bpserve.service.problems import problem
from bpserve.service.settings import Settings
from bpserve.service.store.jobs import Attempt, JobStore


class Recovery:
    """Every trainer runs one. A trainer on this machine is known to be dead as soon as the lock on
    its file is free; one elsewhere, when its job's heartbeat has stood still for a lease."""

    def __init__(self, settings: Settings, jobs: JobStore) -> None:
        self._settings, self._jobs = settings, jobs
        self._folder = settings.folder("trainers")
        self._last_change: dict[tuple[Attempt, int], float] = {}
        self.executor_id = uuid.uuid4().hex
        unlocked = self._folder / f".{self.executor_id}"
        self._lock = unlocked.open("w")
        fcntl.flock(self._lock, fcntl.LOCK_EX)
        unlocked.rename(self._folder / self.executor_id)

    def forget(self) -> None:
        """Start the leases again: during an outage, nobody could renew them."""
        self._last_change = {}

    def sweep(self, queue: Queue) -> None:
        dead = self._dead_neighbours()
        active = {Attempt(job.id, job.turn): job for job in self._jobs.active()}
        workflows = queue.workflows(active)
        now, last_change = time.monotonic(), {}
        for attempt, job in active.items():
            workflow = workflows.get(attempt.workflow_id)
            if workflow is None or workflow.status == "ENQUEUED":
                continue
            since = last_change[attempt, job.beats] = self._last_change.get(
                (attempt, job.beats), now
            )
            died_here = workflow.executor_id in dead
            if died_here or now - since > self._settings.job_lease_seconds:
                self._recover(attempt, job.crashes + 1)
                log("job lost its trainer", job=attempt.job, crashes=job.crashes + 1)
        self._last_change = last_change
        for executor_id in dead:
            (self._folder / executor_id).unlink(missing_ok=True)

    def _dead_neighbours(self) -> set[str]:
        dead = set()
        for path in self._folder.glob("[!.]*"):
            try:
                with path.open() as file:
                    fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except (BlockingIOError, FileNotFoundError):
                continue
            dead.add(path.name)
        return dead

    def _recover(self, attempt: Attempt, crashes: int) -> None:
        if crashes < self._settings.max_job_tries:
            self._jobs.requeue(attempt, crashed=True)
            return
        detail = (
            f"The trainer died on each of {crashes} tries at this job, most likely for lack of "
            "memory. Send fewer rows or fields, or give the trainer more memory."
        )
        self._jobs.fail(attempt, problem("trainer_died", detail))
