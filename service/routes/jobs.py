"""POST /train, and the jobs that it makes."""

from flask import Blueprint, Response, request, url_for

from bpserve.models.errors import InputError
from bpserve.models.validation import validate
from bpserve.service.options import CancelQuery, JobQuery, JobsQuery, TrainRequest, WaitQuery
from bpserve.service.store.jobs import Job, JobPage
from bpserve.service.store.registry import Version
from bpserve.service.web.bodies import ABANDONED
from bpserve.service.web.openapi import documented
from bpserve.service.web.replies import (
    current_service,
    json_reply,
    no_content,
    problem_reply,
    query,
)
from bpserve.service.web.uploads import receive_upload

blueprint = Blueprint("jobs", __name__)


@blueprint.post("/train")
@documented(
    {201: Version, 202: Job},
    records=TrainRequest,
    query=WaitQuery,
    example={
        "model": "example",
        "records": [{"a": a, "b": b, "label": a != b} for a in (0, 1) for b in (0, 1)],
    },
    headers={"Idempotency-Key": "Repeating a key gives the same job, not a second one."},
)
def train() -> Response:
    """Train a new version of a model.

    Answers 201 with the version, or 202 with the job if that takes longer than `wait`.
    """
    service = current_service()
    upload = receive_upload(request.environ, service.settings)
    with upload.file:
        options = upload.source.options
        wait = validate(WaitQuery, {"wait": options.pop("wait", WaitQuery.wait)}).wait
        job_id = service.submit(upload, request.headers.get("Idempotency-Key") or None)
    job = service.job(job_id, wait, request.environ.get(ABANDONED))
    if job["error"] is not None:
        response = problem_reply(job["error"])
    elif job["status"] == "cancelled":
        raise InputError("job_cancelled", f"The job {job_id} was cancelled.")
    elif (version := job["result"]) is not None:
        response = json_reply(version, 201)
        response.location = url_for(
            "models.get_version", name=version["model"], version=version["version"]
        )
    elif job["finished_at"] is not None:
        raise InputError(
            "outcome_deleted",
            f"The job {job_id} {job['status']}, but its model or version has since been deleted.",
        )
    else:
        response = json_reply(job, 202)
        response.location = url_for("jobs.get_job", id=job_id)
    response.headers["X-Job-ID"] = job_id
    return response


@blueprint.get("/jobs")
@documented({200: JobPage}, query=JobsQuery)
def list_jobs() -> Response:
    """List jobs, the newest first."""
    page = query(JobsQuery)
    return json_reply(current_service().jobs.page(page.after, page.limit, page.status))


@blueprint.get("/jobs/<name:id>")
@documented({200: Job}, query=JobQuery)
def get_job(id: str) -> Response:
    """Show a job's status, progress and result."""
    return json_reply(
        current_service().job(id, query(JobQuery).wait, request.environ.get(ABANDONED))
    )


@blueprint.delete("/jobs/<name:id>")
@documented({200: Job, 204: None}, query=CancelQuery)
def cancel_job(id: str) -> Response:
    """Cancel a queued or running job, or erase any job."""
    if query(CancelQuery).erase:
        current_service().jobs.erase(id)
        return no_content()
    return json_reply(current_service().cancel(id))
