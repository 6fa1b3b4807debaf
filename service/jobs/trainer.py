"""A trainer process: takes one job at a time from the queue."""

import contextlib
import gc
import os
import signal
import sys
import threading
import time

from bpserve.service import logs
from bpserve.service.change_marker import ChangeMarker
from bpserve.service.jobs.queue import Queue
from bpserve.service.jobs.recovery import Recovery
from bpserve.service.jobs.runner import Runner
from bpserve.service.problems import DATABASE_FAULTS
from bpserve.service.settings import Settings
from bpserve.service.store.database import Database
from bpserve.service.store.jobs import JobStore

_TICK_SECONDS = 0.01
_LOOK_SECONDS = 0.25
_SWEEP_SECONDS = 1.0


def main(parent: int) -> None:
    logs.configure()
    settings = Settings()
    database = Database(settings)
    database.migrate()
    jobs = JobStore(database)
    recovery = Recovery(settings, jobs)
    doorbell = ChangeMarker(settings, "jobs")
    stopping = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stopping.set())
    queue = Queue(
        database,
        recovery.executor_id,
        lambda attempt: Runner(attempt, settings, database, jobs).run(),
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
                queue.offer(waiting := jobs.waiting())
                if waiting:
                    next_look = now + (_LOOK_SECONDS / 5 if queue.running else _TICK_SECONDS)
        except DATABASE_FAULTS:
            recovery.forget()
    with contextlib.suppress(*DATABASE_FAULTS):
        for attempt in list(queue.running):
            jobs.requeue(attempt, crashed=False)


if __name__ == "__main__":
    try:
        main(int(sys.argv[1]))
    except Exception as error:
        logs.log_fault("trainer failed", error)
        os._exit(1)
    os._exit(0)  # without waiting for the job's thread
