"""The console's pages and forms."""

import io
from importlib.resources import files
from typing import Any

from flask import Blueprint, Response, redirect, render_template, request, url_for
from werkzeug.wrappers import Response as AnyResponse

from bpserve.models.errors import InputError
from bpserve.models.rules.rendering import condition_text
from bpserve.models.table.columns import Table
from bpserve.models.table.labels import label_text
from bpserve.service.console import charts
from bpserve.service.console.preview import preview_fields
from bpserve.service.formats.jsontext import parse_json
from bpserve.service.formats.upload import Source, Upload
from bpserve.service.operations.catalog import Loaded
from bpserve.service.operations.predicting import predict
from bpserve.service.options import (
    LIVE,
    AliasRequest,
    CompareQuery,
    PageQuery,
    PredictRequest,
    validate,
)
from bpserve.service.problems import Problem
from bpserve.service.store.promotion import objections
from bpserve.service.web import access
from bpserve.service.web.answers import as_json
from bpserve.service.web.bodies import receive_form
from bpserve.service.web.replies import current_service, query
from bpserve.service.web.uploads import receive_upload

blueprint = Blueprint(
    "console",
    __name__,
    template_folder="templates",
    static_folder="static",
    static_url_path="/console/static",
)
blueprint.add_app_template_filter(lambda share: f"{share:.1%}", "percent")
blueprint.add_app_template_filter(lambda count: f"{count:,}", "count")
blueprint.add_app_template_filter(label_text, "label")
blueprint.add_app_template_filter(condition_text, "condition")
blueprint.add_app_template_filter(lambda rows, x, y: [(row[x], row[y]) for row in rows], "pairs")
blueprint.add_app_template_filter(
    lambda numbers: sorted(numbers.items(), key=lambda pair: -abs(pair[1])), "weightiest"
)
blueprint.add_app_template_global(charts.plot)

_MODEL = "/console/models/<name:name>"
_VERSION = f"{_MODEL}/versions/<version:version>"
_RECENT_JOBS = 15
_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; "
        "connect-src 'self'; form-action 'self'; frame-ancestors 'none'; base-uri 'none'"
    ),
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "same-origin",
    "Cache-Control": "no-store",
}


def _page(template: str, status: int = 200, **context: Any) -> Response:
    has_keys = current_service().settings.has_keys
    return Response(render_template(template, has_keys=has_keys, **context), status, _HEADERS)


def _go(endpoint: str, **values: Any) -> AnyResponse:
    return redirect(url_for(f"console.{endpoint}", **values), 303)


def _form() -> dict[str, str]:
    return receive_form(request.environ, current_service().settings)


def error_page(problem: Problem) -> Response:
    if problem["code"] == "unauthorized":
        return _page("sign_in.html", 401)
    return _page("error.html", problem["status"], problem=problem)


@blueprint.post("/console/sign-in")
def sign_in() -> AnyResponse:
    key = current_service().settings.api_key
    if key is None or not access.is_key(_form().get("key", "").strip().encode(), key):
        return _page("sign_in.html", 401, is_wrong=True)
    response = _go("home")
    response.set_cookie(
        access.SESSION_COOKIE,
        access.session_signer(key).sign("console").decode(),
        max_age=access.SESSION_SECONDS,
        httponly=True,
        samesite="Strict",
        secure=request.headers.get("Origin", "").startswith("https:"),
    )
    return response


@blueprint.post("/console/sign-out")
def sign_out() -> AnyResponse:
    response = _go("home")
    response.delete_cookie(access.SESSION_COOKIE)
    return response


@blueprint.get("/")
def home() -> Response:
    service, page = current_service(), validate(PageQuery, {"after": request.args.get("after")})
    models = service.registry.page(page.after, page.limit)
    jobs = service.jobs.page(None, _RECENT_JOBS)["jobs"]
    return _page("home.html", models=models["models"], following=models["next"], jobs=jobs)


@blueprint.get("/console/train")
def new_model() -> Response:
    return _page("train.html")


@blueprint.post("/console/preview")
def preview() -> Response:
    service = current_service()
    try:
        fields = preview_fields(receive_upload(request.environ, service.settings), service.limits)
    except InputError as error:
        return _page("preview.html", message=error.message)
    return _page("preview.html", fields=fields)


@blueprint.post("/console/train")
def train() -> AnyResponse:
    service = current_service()
    return _go("job", id=service.submit(receive_upload(request.environ, service.settings)))


@blueprint.post("/console/example")
def train_example() -> AnyResponse:
    data = files("bpserve.examples").joinpath("penguins.csv").read_bytes()
    source = Source("csv", {"model": "penguins", "target": "species", "rules": True})
    return _go("job", id=current_service().submit(Upload(source, io.BytesIO(data), len(data))))


@blueprint.get("/console/jobs/<name:id>")
def job(id: str) -> AnyResponse:
    found = current_service().job(id)
    if found["result"] is not None:
        return _go("version", name=found["result"]["model"], version=found["result"]["version"])
    return _page("job.html", job=found)


@blueprint.post("/console/jobs/<name:id>/cancel")
def cancel(id: str) -> AnyResponse:
    current_service().jobs.cancel(id)
    return _go("job", id=id)


@blueprint.get(_MODEL)
def model(name: str) -> Response:
    return _page("model.html", model=current_service().registry.detail(name))


@blueprint.post(f"{_MODEL}/promote")
def promote(name: str) -> AnyResponse:
    current_service().set_alias(name, LIVE, validate(AliasRequest, _form()).version)
    return _go("model", name=name)


@blueprint.get(f"{_MODEL}/compare")
def compare(name: str) -> Response:
    registry, chosen = current_service().registry, query(CompareQuery)
    pair = registry.version(name, chosen.first), registry.version(name, chosen.second)
    return _page(
        "compare.html",
        model=registry.detail(name),
        pair=pair,
        harm=" ".join(one["message"] for one in objections(*pair)),
    )


@blueprint.route(_VERSION, methods=["GET", "POST"])
def version(name: str, version: int | str) -> Response:
    service = current_service()
    loaded = service.catalog.get(name, version)
    document, trained = service.registry.version(name, loaded.number), loaded.model
    typed = _form() if request.method == "POST" else {}
    return _page(
        "version.html",
        version=document,
        model=service.registry.detail(name),
        rules=None if trained.rules is None else trained.rules.documents(trained.classes),
        drawing=charts.draw_network(trained) if "pruning" in document else None,
        examples=[field.example for field in trained.schema.fields],
        typed=typed,
        trial=_try_record(loaded, typed) if typed else None,
    )


def _try_record(loaded: Loaded, typed: dict[str, str]) -> dict[str, Any]:
    """Inputs are named by position, since browsers rewrite some characters in names."""
    limits = current_service().limits
    try:
        record: dict[str, Any] = {}
        for index, field in enumerate(loaded.model.schema.fields):
            record[field.name] = text = typed.get(f"field{index}", "")
            if field.kind == "vector" and text.strip():
                record[field.name] = f"[{text.strip(' []')}]"
        outcome = predict(
            loaded, Table.from_records([record], limits), PredictRequest(explain=True), limits
        )
    except InputError as error:
        return {"error": error.message.removeprefix("Record 0, ")}
    reply = parse_json(as_json(outcome, {}))
    return {**reply["predictions"][0], "warnings": reply["warnings"]}
