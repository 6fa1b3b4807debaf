"""A trainer process: takes one job at a time from the queue."""

import contextlib
import gc
import os
import signal
import sys
import threading
import time
from collections.abc import Sequence

from bpserve.service import logs
from bpserve.service.change_marker import ChangeMarker
from bpserve.service.jobs.queue import MAIN, SPARE, Queue
from bpserve.service.jobs.recovery import Recovery
from bpserve.service.jobs.runner import Runner
from bpserve.service.problems import DATABASE_FAULTS
from bpserve.service.settings import Settings
from bpserve.service.store.database import Database
from bpserve.service.store.jobs import ActiveJob, Attempt, JobStore

_TICK_SECONDS = 0.01
_LOOK_SECONDS = 0.25
_SWEEP_SECONDS = 1.0
_OVERDUE_SECONDS = 0.3  # by now, a free main trainer would have taken the job


def main(parent: int, role: str) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # on Ctrl-C, the supervisor stops it in good order
    logs.configure()
    settings = Settings()
    database = Database(settings)
    database.prepare()
    jobs = JobStore(database)
    recovery = Recovery(settings, jobs)
    doorbell = ChangeMarker(settings, "jobs")
    stopping = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stopping.set())
    running: dict[str, Attempt] = {}
    queue = Queue(
        database,
        recovery.executor_id,
        SPARE if role == "spare" else MAIN,
        lambda job_id: Runner(settings, database, jobs).run(job_id, running),
    )
    gc.freeze()
    gc.set_threshold(100_000)  # parsing makes millions of objects, none of them in a cycle
    logs.log("trainer ready")

    rung, next_look, next_sweep = b"", 0.0, 0.0
    while not stopping.wait(_TICK_SECONDS) and os.getppid() == parent:
        now = time.monotonic()
        try:
            if now >= next_sweep:
                next_sweep = now + _SWEEP_SECONDS
                recovery.sweep(queue)
                jobs.expire(time.time() - settings.job_retention_seconds, queue.forget)
            if now >= next_look or doorbell.read() != rung:
                rung, next_look = doorbell.read(), now + _LOOK_SECONDS
                is_waiting = queue.offer(active := jobs.active())
                if is_waiting and not running:
                    queue.wake()
                    if queue.name == SPARE:
                        _take_overdue(queue, active)
                if is_waiting and queue.name == MAIN:
                    next_look = now + (_LOOK_SECONDS / 5 if running else _TICK_SECONDS)
        except DATABASE_FAULTS:
            recovery.forget()
    with contextlib.suppress(*DATABASE_FAULTS):
        for attempt in list(running.values()):
            if jobs.release(attempt):
                queue.move(attempt.job, MAIN)


def _take_overdue(queue: Queue, active: Sequence[ActiveJob]) -> None:
    """Not a job that has been tried, since moving it would clear the count of its tries."""
    before = time.time() - _OVERDUE_SECONDS
    overdue = [job for job in active if job.is_quick and not job.turn and job.created_at < before]
    if overdue:
        queue.move(overdue[0].id, SPARE)
        queue.wake()


if __name__ == "__main__":
    try:
        main(int(sys.argv[1]), sys.argv[2])
    except Exception as error:
        logs.log_fault("trainer failed", error)
        os._exit(1)
    os._exit(0)  # without waiting for the job's thread
