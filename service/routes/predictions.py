"""POST /predict"""

import hashlib
from functools import partial
from typing import NotRequired
from wsgiref.types import WSGIEnvironment

from flask import Blueprint, Response
from typing_extensions import TypedDict
from werkzeug.datastructures import MIMEAccept
from werkzeug.http import parse_accept_header

from bpserve.models.answers import predicting
from bpserve.models.answers.documents import Prediction, as_json
from bpserve.models.answers.kept import Kept, kept_cells, tested_cells
from bpserve.models.answers.sheets import as_csv
from bpserve.models.errors import Notice
from bpserve.models.formats.parsed import Parsed
from bpserve.models.formats.reading import Body
from bpserve.service.operations.model_cache import Loaded
from bpserve.service.options import PredictRequest, validate_often
from bpserve.service.web.access import only_predicts
from bpserve.service.web.calls import Call, Context, Reply, answer
from bpserve.service.web.openapi import documented
from bpserve.service.web.reply_size import check_reply_size
from bpserve.service.web.uploads import receive_upload

blueprint = Blueprint("predictions", __name__)


class Predictions(TypedDict):
    model: str
    version: int
    predictions: list[Prediction]
    warnings: list[Notice]
    baseline: NotRequired[str]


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
        return Call(
            version, options, parsed, partial(_csv_reply, version, parsed, kept, options), digest
        )
    is_limited = options.shows_rules and only_predicts(environ, settings)
    own = tested_cells(parsed, version.model, limits) if is_limited else None
    write = partial(_json_reply, version, parsed, kept, own, options.top_k)
    return Call(version, options, parsed, write, digest)


def _json_reply(
    version: Loaded,
    parsed: Parsed,
    kept: Kept,
    own: Kept | None,
    top_k: int | None,
    made: predicting.Predictions,
) -> Reply:
    made.diagnostics.warnings += parsed.notes
    return Reply(as_json(made, kept, own, top_k, version.heading))


def _csv_reply(
    version: Loaded,
    parsed: Parsed,
    kept: Kept,
    options: PredictRequest,
    made: predicting.Predictions,
) -> Reply:
    headers = (
        ("X-Model-Version", str(version.number)),
        ("X-Record-Count", str(parsed.table.rows)),
    )
    body = as_csv(made, kept, options.on_error == "record", options.top_k)
    reply = Reply(body, "text/csv; charset=utf-8", headers)
    return reply.with_warnings(made.diagnostics.warnings + parsed.notes)


def _prefers_csv(accept: str) -> bool:
    offers = ["application/json", "text/csv"]
    return (
        "csv" in accept and parse_accept_header(accept, MIMEAccept).best_match(offers) == "text/csv"
    )
