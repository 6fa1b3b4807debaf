"""The DBOS queue, which orders jobs, shares them out among trainers, and counts their tries.

A web worker only records a job, which keeps DBOS out of its start-up time and memory. Any trainer
then enqueues it with the job's id as the workflow's, so enqueueing it twice does no harm.
"""

import logging
from collections.abc import Callable, Sequence

from dbos import (
    DBOS,
    DBOSClient,
    DBOSPortableJSONSerializer,
    SetEnqueueOptions,
    SetWorkflowID,
    WorkflowStatus,
    error,
)

from bpserve.service.store.database import Database
from bpserve.service.store.jobs import ActiveJob

MAIN, SPARE = "train", "spare"

_POLL_SECONDS = 2  # only a safety net: a free trainer wakes its queue when it sees a job waiting
_WORKFLOW_VERSION = "2"  # pinned, so that a job queued before an upgrade is picked up after it
_HEAD_START_SECONDS = 600  # of a quick job; a long one that has waited this long is not overtaken
_PRIORITY_EPOCH = 1_700_000_000  # priorities are 32-bit


class Queue:
    def __init__(
        self, database: Database, executor_id: str, name: str, work: Callable[[str], None]
    ) -> None:
        self.name = name
        self._enqueued: set[str] = set()

        @DBOS.workflow(name="train", max_recovery_attempts=None)
        def train(job: str) -> None:
            run(job)

        @DBOS.step()
        def run(job: str) -> None:
            work(job)

        self._train = train
        serializer = DBOSPortableJSONSerializer()
        with database.migration_lock():
            DBOS.migrate(database.url)
            # Registered before launch: DBOS would take up to a second to notice them afterwards.
            client = DBOSClient(
                system_database_engine=database.engine,
                serializer=serializer,
                application_name="bpserve",
            )
            for queue in (MAIN, SPARE):
                client.register_queue(
                    queue, worker_concurrency=1, polling_interval_sec=_POLL_SECONDS
                )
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
        DBOS.logger.addFilter(_is_news)
        DBOS.listen_queues([name])
        DBOS.launch()

    def offer(self, active: Sequence[ActiveJob]) -> bool:
        """Enqueue the jobs that this trainer has not yet seen waiting. False if none waits."""
        waiting = [job for job in active if job.status == "queued"]
        for job in waiting:
            if job.id not in self._enqueued:
                self.enqueue(job, is_first=job is active[0])
        self._enqueued = {job.id for job in waiting}
        return bool(waiting)

    def wake(self) -> None:
        DBOS.wake_queue(self.name)

    def enqueue(self, job: ActiveJob, is_first: bool = False) -> None:
        delay = 0 if job.is_quick or is_first else _HEAD_START_SECONDS
        priority = max(int(job.created_at) - _PRIORITY_EPOCH + delay, 1)
        with SetWorkflowID(job.id), SetEnqueueOptions(priority=priority):
            DBOS.enqueue_workflow(MAIN, self._train, job.id)

    def move(self, job_id: str, queue: str) -> None:
        """The job keeps its priority, and its tries start again."""
        DBOS.resume_workflow(job_id, queue_name=queue)

    def unfinished(self) -> dict[str, WorkflowStatus]:
        listed = DBOS.list_workflows(
            status=["ENQUEUED", "PENDING"], load_input=False, load_output=False
        )
        return {workflow.workflow_id: workflow for workflow in listed}

    def recover(self, executor_id: str) -> None:
        DBOS.recover_workflows([executor_id])

    def cancel(self, job_ids: list[str]) -> None:
        if job_ids:
            DBOS.cancel_workflows(job_ids)

    def forget(self, job_ids: list[str]) -> None:
        DBOS.delete_workflows(job_ids)


def _is_news(record: logging.LogRecord) -> bool:
    """DBOS logs an error for a workflow that is cancelled just as a trainer takes it."""
    return not (record.exc_info and record.exc_info[0] is error.DBOSAwaitedWorkflowCancelledError)
