"""POST /predict"""

import hashlib
from functools import partial
from wsgiref.types import WSGIEnvironment

from flask import Blueprint, Response
from werkzeug.datastructures import MIMEAccept
from werkzeug.http import parse_accept_header

from bpserve.service.formats.parsed import Parsed
from bpserve.service.formats.reading import Body
from bpserve.service.operations.predicting import Outcome, Predictions
from bpserve.service.options import PredictRequest, validate_often
from bpserve.service.web.access import only_predicts
from bpserve.service.web.answers import as_csv, as_json
from bpserve.service.web.calls import Call, Context, Reply, answer
from bpserve.service.web.kept import Kept, check_reply_size, kept_cells, tested_cells
from bpserve.service.web.openapi import documented
from bpserve.service.web.uploads import receive_upload

blueprint = Blueprint("predictions", __name__)


@blueprint.post("/predict")
@documented(
    {200: Predictions},
    records=PredictRequest,
    other_media=("text/csv",),
    headers={"Idempotency-Key": "A repeat with the same body gets the same ids, and is kept once."},
    example={"model": "example", "records": [{"a": 0, "b": 1}]},
)
def predict_records() -> Response:
    """Classify records.

    One prediction for each record, in order. `Accept: text/csv` answers in CSV.
    """
    return answer(read_call)


def read_call(context: Context, environ: WSGIEnvironment) -> Call:
    settings, limits, find = context
    upload = receive_upload(environ, settings)
    body = Body(upload.source, upload.read(), limits)
    options = validate_often(PredictRequest, body.options)
    version = find(options.model, options.version)
    parsed = body.table(options, version.expected.keeping(options.keep))
    kept = kept_cells(parsed, options.keep, limits) if options.keep else {}
    check_reply_size(version, options, parsed.table.rows, kept, limits)
    digest = None
    if version.model.remember and (key := environ.get("HTTP_IDEMPOTENCY_KEY")):
        digest = hashlib.sha256(f"{key} {upload.digest()}".encode()).digest()
    if _prefers_csv(environ.get("HTTP_ACCEPT", "")):
        return Call(version, options, parsed, partial(_csv_reply, parsed, kept, options), digest)
    is_limited = options.shows_rules and only_predicts(environ, settings)
    own = tested_cells(parsed, version.model, limits) if is_limited else None
    write = partial(_json_reply, parsed, kept, own, options.top_k)
    return Call(version, options, parsed, write, digest)


def _json_reply(
    parsed: Parsed, kept: Kept, own: Kept | None, top_k: int | None, outcome: Outcome
) -> Reply:
    outcome.findings.warnings += parsed.notes
    return Reply(as_json(outcome, kept, own, top_k))


def _csv_reply(parsed: Parsed, kept: Kept, options: PredictRequest, outcome: Outcome) -> Reply:
    headers = (
        ("X-Model-Version", str(outcome.version.number)),
        ("X-Record-Count", str(parsed.table.rows)),
    )
    body = as_csv(outcome, kept, options.on_error == "record", options.top_k)
    reply = Reply(body, "text/csv; charset=utf-8", headers)
    return reply.with_warnings(outcome.findings.warnings + parsed.notes)


def _prefers_csv(accept: str) -> bool:
    offers = ["application/json", "text/csv"]
    return (
        "csv" in accept and parse_accept_header(accept, MIMEAccept).best_match(offers) == "text/csv"
    )
