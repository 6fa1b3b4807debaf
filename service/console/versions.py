"""A version's page, and trying it on a record or a file."""

from dataclasses import replace
from typing import Any
from urllib.parse import quote

from flask import Response, request

from bpserve.models.answers.kept import kept_cells
from bpserve.models.answers.sheets import as_csv
from bpserve.models.errors import InputError
from bpserve.models.formats.parsed import Expected, Parsed
from bpserve.models.formats.reading import Body
from bpserve.models.options import FileOptions
from bpserve.models.rules.sql import as_sql
from bpserve.models.validation import validate
from bpserve.service.console.common import VERSION, blueprint, form, page
from bpserve.service.console.drawing import draw_network
from bpserve.service.console.trial import try_record
from bpserve.service.operations.evaluating import evaluate
from bpserve.service.operations.model_cache import Loaded
from bpserve.service.options import PredictRequest
from bpserve.service.web.replies import current_service
from bpserve.service.web.reply_size import check_reply_size
from bpserve.service.web.uploads import receive_upload


@blueprint.route(VERSION, methods=["GET", "POST"])
def version(name: str, version: int | str) -> Response:
    service = current_service()
    loaded = service.model_cache.get(name, version)
    document, trained = service.registry.version(name, loaded.number), loaded.model
    typed = form() if request.method == "POST" else {}
    return page(
        "version.html",
        version=document,
        model=service.registry.detail(name),
        drawing=draw_network(trained) if "pruning" in document else None,
        schema=trained.schema,
        typed=typed,
        trial=try_record(loaded, typed, service.limits) if typed else None,
        **_rules(loaded),
    )


def _rules(loaded: Loaded) -> dict[str, Any]:
    model = loaded.model
    if (rules := model.rules) is None:
        return {}
    shown: dict[str, Any] = {"rules": rules.documents(model.classes)}
    shown["rule_list"] = rules.document(model.classes)
    try:
        shown["sql"] = {
            "PostgreSQL and SQLite": as_sql(rules, model.schema, model.classes, "standard"),
            "MySQL": as_sql(rules, model.schema, model.classes, "mysql"),
        }
    except InputError as error:
        shown["why_no_sql"] = error.message
    return shown


def _uploaded(expected: Expected) -> Parsed:
    service = current_service()
    upload = receive_upload(request.environ, service.settings)
    body = Body(upload.source, upload.read(), service.limits)
    return body.table(validate(FileOptions, upload.source.options), expected)


@blueprint.post(f"{VERSION}/score")
def score(name: str, version: int | str) -> Response:
    """The file's own columns with the answers beside them. A bad row gets its error."""
    service, options = current_service(), PredictRequest(on_error="record")
    loaded, limits = service.model_cache.get(name, version), service.limits
    parsed = _uploaded(replace(loaded.expected, keeps_all=True))
    kept = kept_cells(parsed, list(parsed.passable_columns(limits)), limits)
    check_reply_size(loaded, options, parsed.table.rows, kept, limits)
    made = loaded.predict(parsed.table, options, limits)
    disposition = f"attachment; filename*=UTF-8''{quote(name)}-{loaded.number}-answers.csv"
    body = as_csv(made, kept, with_errors=True, top_k=None)
    return Response(body, mimetype="text/csv", headers={"Content-Disposition": disposition})


@blueprint.post(f"{VERSION}/check")
def check(name: str, version: int | str) -> Response:
    service = current_service()
    loaded = service.model_cache.get(name, version)
    parsed = _uploaded(loaded.expected.with_target())
    with parsed:
        evaluation = evaluate(loaded, parsed.table, service.limits)
    return page("check.html", evaluation=evaluation, promise=loaded.model.report["metrics"])
