"""The training form, its preview, and jobs."""

import io
import re
import secrets
from importlib.resources import files
from itertools import count
from pathlib import PurePath
from typing import Any

from flask import Response, request
from werkzeug.wrappers import Response as AnyResponse

from bpserve.models.errors import InputError
from bpserve.models.fields.kinds import KINDS
from bpserve.models.formats.source import Source
from bpserve.service.console.common import blueprint, go, page
from bpserve.service.console.preview import preview_of
from bpserve.service.formats.upload import Upload
from bpserve.service.options import DEFAULT_MODEL
from bpserve.service.problems import problem_of
from bpserve.service.web.replies import current_service
from bpserve.service.web.uploads import receive_upload

_MOST_JOBS = 1_000


@blueprint.get("/console/train")
def new_model(status: int = 200, **context: Any) -> Response:
    typed = {"model": request.args.get("model", "")}
    return page("train.html", status, token=secrets.token_hex(16), **({"typed": typed} | context))


@blueprint.post("/console/preview")
def preview() -> Response:
    service = current_service()
    upload = receive_upload(request.environ, service.settings)
    return page(
        "preview.html", preview=preview_of(upload, service.settings.training_limits), kinds=KINDS
    )


@blueprint.post("/console/train")
def train() -> AnyResponse:
    service = current_service()
    upload = receive_upload(request.environ, service.settings)
    options = upload.source.options
    token = options.pop("token", None)
    key, typed = token and f"{token} {upload.digest()}", dict(options)  # one job for a double click
    try:
        if (job_id := key and service.jobs.with_key(key)) is None:
            options.setdefault("model", _unused_name(upload.filename))
            job_id = service.submit(upload, key)
    except InputError as error:
        problem = problem_of(error)
        return new_model(problem["status"], problem=problem, typed=typed)
    return go("job", id=job_id)


def _unused_name(filename: str) -> str:
    """From the file's name, but never that of a model which exists or is on its way."""
    service = current_service()
    stem = PurePath(filename.removesuffix(".gz")).stem
    stem = re.sub(r"[\W_]+", "-", stem).strip("-")[:50] or "model"
    pages = (service.jobs.page(None, _MOST_JOBS, status) for status in ("queued", "running"))
    taken = {job["model"] for one in pages for job in one["jobs"]}
    taken |= {DEFAULT_MODEL, *service.registry.names()}
    names = (stem if number == 1 else f"{stem}-{number}" for number in count(1))
    return next(name for name in names if name not in taken)


@blueprint.post("/console/example")
def train_example() -> AnyResponse:
    data = files("bpserve.examples").joinpath("penguins.csv").read_bytes()
    source = Source("csv", {"model": "penguins", "target": "species", "rules": True})
    return go("job", id=current_service().submit(Upload(source, io.BytesIO(data), len(data))))


@blueprint.get("/console/jobs/<name:id>")
def job(id: str) -> AnyResponse:
    found = current_service().job(id)
    if found["result"] is not None:
        return go("version", name=found["result"]["model"], version=found["result"]["version"])
    return page("job.html", job=found)


@blueprint.post("/console/jobs/<name:id>/cancel")
def cancel(id: str) -> AnyResponse:
    current_service().jobs.cancel(id)
    return go("job", id=id)
