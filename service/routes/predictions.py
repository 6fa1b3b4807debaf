"""POST /predict"""

from functools import partial
from typing import cast
from wsgiref.types import WSGIEnvironment

from flask import Blueprint
from werkzeug.datastructures import MIMEAccept
from werkzeug.http import parse_accept_header

from bpserve.models.errors import InputError, did_you_mean, quote
from bpserve.models.limits import Limits
from bpserve.models.table.columns import cells_of, find_column
from bpserve.service.formats.parsed import Parsed
from bpserve.service.formats.reading import Body
from bpserve.service.operations.catalog import Loaded
from bpserve.service.operations.predicting import Predictions, predict, rules_of
from bpserve.service.operations.service import Service
from bpserve.service.options import PredictRequest, validate
from bpserve.service.web.access import only_predicts
from bpserve.service.web.answers import Kept, as_csv, as_json
from bpserve.service.web.direct import Reply, direct
from bpserve.service.web.openapi import documented
from bpserve.service.web.uploads import receive_upload

blueprint = Blueprint("predictions", __name__)

_BODY, _PARSED = "bpserve.body", "bpserve.parsed"


@blueprint.post("/predict")
@documented({200: Predictions}, records=PredictRequest, other_media=("text/csv",))
@direct
def predict_records(service: Service, environ: WSGIEnvironment) -> Reply:
    """Classify records.

    One prediction for each record, in order. `Accept: text/csv` answers in CSV.
    """
    options, version, parsed = _read(service, environ)
    kept = _kept(parsed, options.keep, service.limits) if options.keep else {}
    with parsed:
        outcome = predict(version, parsed.table, options, service.limits)
    outcome.findings.warnings += parsed.notes
    if not _prefers_csv(environ.get("HTTP_ACCEPT", "")):
        is_limited = outcome.fired is not None and only_predicts(environ, service.settings)
        own = _tested_cells(parsed, version, service.limits) if is_limited else None
        return Reply.of(as_json(outcome, kept, own))
    reply = Reply.of(as_csv(outcome, kept, options.on_error == "record"), "text/csv; charset=utf-8")
    reply.headers += [
        ("X-Model-Version", str(version.number)),
        ("X-Record-Count", str(parsed.table.rows)),
    ]
    return reply.with_warnings(outcome.findings.warnings)


def _read(service: Service, environ: WSGIEnvironment) -> tuple[PredictRequest, Loaded, Parsed]:
    """Each step is kept in `environ`, for a request that starts again on a thread."""
    if _PARSED not in environ:
        if _BODY not in environ:
            upload = receive_upload(environ, service.settings)
            environ[_BODY] = Body(upload.source, upload.read())
        options = validate(PredictRequest, environ[_BODY].options)
        version = service.catalog.get(options.model, options.version)
        expect = partial(version.expected.keeping, options.keep)
        environ[_PARSED] = options, version, environ[_BODY].table(options, expect, service.limits)
    return cast("tuple[PredictRequest, Loaded, Parsed]", environ[_PARSED])


def _prefers_csv(accept: str) -> bool:
    offers = ["application/json", "text/csv"]
    return (
        "csv" in accept and parse_accept_header(accept, MIMEAccept).best_match(offers) == "text/csv"
    )


def _tested_cells(parsed: Parsed, version: Loaded, limits: Limits) -> Kept:
    columns = parsed.passable_columns(limits)
    names = {one["field"] for rule in rules_of(version).rules for one in rule.conditions}
    found = {name: find_column(name, columns) for name in names}
    return {name: cells_of(columns[column]) for name, column in found.items() if column}


def _kept(parsed: Parsed, names: list[str], limits: Limits) -> Kept:
    if not parsed.table.rows:
        return dict.fromkeys(names, ())
    columns, kept = parsed.passable_columns(limits), {}
    for name in names:
        found = find_column(name, columns)
        if found is None:
            hint = did_you_mean(name, parsed.table.columns)
            raise InputError(
                "unknown_field", f"keep names {quote(name)}, which no record has.{hint}"
            )
        kept[name] = cells_of(columns[found])
    return kept
