"""The DBOS queue that shares jobs out among trainers.

A web worker only records a job, which keeps DBOS out of its start-up time and memory. Trainers
enqueue each recorded attempt under its own workflow id, so enqueueing it twice does no harm.
"""

from collections.abc import Callable, Iterable

from dbos import DBOS, DBOSClient, DBOSPortableJSONSerializer, SetWorkflowID, WorkflowStatus

from bpserve.service.store.database import Database
from bpserve.service.store.jobs import Attempt

_QUEUE = "train"
_POLL_SECONDS = 0.25
_WORKFLOW_VERSION = "1"  # pinned, so that a job queued before an upgrade is picked up after it


class Queue:
    def __init__(
        self, database: Database, executor_id: str, work: Callable[[Attempt], None]
    ) -> None:
        self.running: set[Attempt] = set()
        self._enqueued: set[Attempt] = set()

        @DBOS.workflow(name="train", max_recovery_attempts=1)
        def train(job: str, number: int) -> None:
            run(job, number)

        @DBOS.step()
        def run(job: str, number: int) -> None:
            self.running.add(attempt := Attempt(job, number))
            try:
                work(attempt)
            finally:
                self.running.discard(attempt)

        self._train = train
        serializer = DBOSPortableJSONSerializer()
        with database.migration_lock():
            DBOS.migrate(database.url)
            # Registered before launch: DBOS would take up to a second to notice it afterwards.
            DBOSClient(
                system_database_engine=database.engine,
                serializer=serializer,
                application_name="bpserve",
            ).register_queue(_QUEUE, worker_concurrency=1, polling_interval_sec=_POLL_SECONDS)
        DBOS(
            config={
                "name": "bpserve",
                "system_database_engine": database.engine,
                "application_version": _WORKFLOW_VERSION,
                "executor_id": executor_id,
                "serializer": serializer,
                "log_level": "WARNING",
            }
        )
        DBOS.launch()

    def offer(self, waiting: list[Attempt]) -> None:
        for attempt in waiting:
            if attempt not in self._enqueued:
                with SetWorkflowID(attempt.workflow_id):
                    DBOS.enqueue_workflow(_QUEUE, self._train, attempt.job, attempt.number)
        self._enqueued = set(waiting)
        if waiting and not self.running:
            DBOS.wake_queue(_QUEUE)

    def workflows(self, attempts: Iterable[Attempt]) -> dict[str, WorkflowStatus]:
        ids = [attempt.workflow_id for attempt in attempts]
        if not ids:
            return {}
        listed = DBOS.list_workflows(workflow_ids=ids, load_input=False, load_output=False)
        return {workflow.workflow_id: workflow for workflow in listed}

    def forget(self, attempts: Iterable[Attempt]) -> None:
        DBOS.delete_workflows([attempt.workflow_id for attempt in attempts])
