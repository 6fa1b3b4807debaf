"""Noticing that a trainer is gone, which DBOS cannot, and having DBOS recover its job."""

import fcntl
import time
import uuid

from dbos import WorkflowStatus

from bpserve.service.jobs.queue import MAIN, Queue
from bpserve.service.logs import log
from bpserve.service.problems import problem
from bpserve.service.settings import Settings
from bpserve.service.store.jobs import ActiveJob, JobStore


class Recovery:
    """Every trainer runs one. A trainer on this machine is known to be dead as soon as the lock on
    its file is free; one elsewhere, when its job's heartbeat has stood still for a lease."""

    def __init__(self, settings: Settings, jobs: JobStore) -> None:
        self._settings, self._jobs = settings, jobs
        self._folder = settings.folder("trainers")
        self._unchanged_since: dict[ActiveJob, float] = {}
        self.executor_id = uuid.uuid4().hex
        unlocked = self._folder / f".{self.executor_id}"
        self._lock = unlocked.open("w")
        fcntl.flock(self._lock, fcntl.LOCK_EX)
        unlocked.rename(self._folder / self.executor_id)

    def forget(self) -> None:
        """Start the leases again: during an outage, nobody could renew them."""
        self._unchanged_since = {}

    def sweep(self, queue: Queue) -> None:
        dead, workflows, now = self._dead_neighbours(), queue.unfinished(), time.monotonic()
        earlier, self._unchanged_since = self._unchanged_since, {}
        for job in self._jobs.active():
            workflow = workflows.pop(job.id, None)
            if workflow and (workflow.status, workflow.queue_name) == ("ENQUEUED", MAIN):
                continue
            since = earlier.get(job, now)
            died_here = workflow and workflow.status == "PENDING" and workflow.executor_id in dead
            if died_here or now - since > self._settings.job_lease_seconds:
                self._recover(job, workflow, queue)
            else:
                self._unchanged_since[job] = since
        # What is left belongs to jobs that have ended. A living trainer ends its own workflow.
        queue.cancel(
            [
                job_id
                for job_id, workflow in workflows.items()
                if workflow.status == "ENQUEUED" or workflow.executor_id in dead
            ]
        )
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

    def _recover(self, job: ActiveJob, workflow: WorkflowStatus | None, queue: Queue) -> None:
        tries = workflow.recovery_attempts or 0 if workflow else 0
        if tries >= self._settings.max_job_tries:
            detail = (
                f"The trainer died on each of {tries} tries at this job, most likely for lack of "
                "memory. Send fewer rows or fields, or give the trainer more memory."
            )
            self._jobs.fail(job.attempt, problem("trainer_died", detail))
            queue.cancel([job.id])
        elif not self._jobs.release(job.attempt):
            return  # another trainer has seen to it
        elif workflow and workflow.executor_id and workflow.queue_name == MAIN:
            queue.recover(workflow.executor_id)
        else:  # it was with a spare trainer, or its workflow is lost
            queue.forget([job.id])
            queue.enqueue(job, is_first=True)
        log("job lost its trainer", job=job.id, tries=tries)
