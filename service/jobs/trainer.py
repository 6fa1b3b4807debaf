"""A trainer process: takes one job at a time from the DBOS queue."""

import contextlib
import gc
import os
import signal
import sys
import threading
import time

from dbos import DBOS, DBOSPortableJSONSerializer

from bpserve.service import logs
from bpserve.service.jobs.recovery import Recovery
from bpserve.service.jobs.runner import Runner
from bpserve.service.problems import DATABASE_FAULTS
from bpserve.service.settings import Settings
from bpserve.service.store.database import Database
from bpserve.service.store.jobs import (
    APPLICATION,
    QUEUE,
    WORKFLOW,
    WORKFLOW_VERSION,
    JobStore,
    Turn,
)

_POLL_SECONDS = 0.025
_SWEEP_SECONDS = 1.0


def main(parent: int) -> None:
    logs.configure()
    settings = Settings()
    database = Database(settings)
    database.migrate()
    jobs = JobStore(database)
    recovery = Recovery(settings, jobs)
    turns: set[Turn] = set()

    @DBOS.workflow(name=WORKFLOW, max_recovery_attempts=1)
    def train(job_id: str, number: int) -> None:
        run(job_id, number)

    @DBOS.step()
    def run(job_id: str, number: int) -> None:
        turns.add(turn := Turn(job_id, number))
        try:
            Runner(turn, settings, database, jobs).run()
        finally:
            turns.discard(turn)

    # Registered before launch: DBOS would take up to a second to notice it afterwards.
    jobs.queue.register_queue(QUEUE, worker_concurrency=1, polling_interval_sec=_POLL_SECONDS)
    DBOS(
        config={
            "name": APPLICATION,
            "system_database_engine": database.engine,
            "application_version": WORKFLOW_VERSION,
            "executor_id": recovery.executor_id,
            "serializer": DBOSPortableJSONSerializer(),
            "log_level": "WARNING",
        }
    )
    stopping = threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stopping.set())
    gc.freeze()
    gc.set_threshold(100_000)  # parsing makes millions of objects, none of them in a cycle
    DBOS.launch()
    logs.log("trainer ready")

    while not stopping.is_set() and os.getppid() == parent:
        try:
            recovery.sweep()
            jobs.expire(time.time() - settings.job_retention_seconds)
        except DATABASE_FAULTS:
            recovery.forget()
        stopping.wait(_SWEEP_SECONDS)
    with contextlib.suppress(*DATABASE_FAULTS):
        for turn in list(turns):
            jobs.requeue(turn, crashed=False)


if __name__ == "__main__":
    try:
        main(int(sys.argv[1]))
    except Exception as error:
        logs.log_fault("trainer failed", error)
        os._exit(1)
    os._exit(0)  # without waiting for the job's thread
