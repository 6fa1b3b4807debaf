"""POST /predict"""

from functools import partial
from wsgiref.types import WSGIEnvironment

from flask import Blueprint
from werkzeug.datastructures import MIMEAccept
from werkzeug.http import parse_accept_header

from bpserve.models.errors import InputError, did_you_mean, quote
from bpserve.models.limits import Limits
from bpserve.models.table.columns import cells_of
from bpserve.models.training.dataset import find_column
from bpserve.service.formats.known import likely_model, read_known
from bpserve.service.formats.parsed import Expected, Parsed
from bpserve.service.formats.reading import Body
from bpserve.service.formats.upload import Upload
from bpserve.service.operations.catalog import Loaded
from bpserve.service.operations.predicting import Predictions, predict
from bpserve.service.operations.service import Service
from bpserve.service.options import PredictRequest, validate
from bpserve.service.web.answers import Kept, as_csv, as_json
from bpserve.service.web.direct import Reply, direct
from bpserve.service.web.openapi import documented
from bpserve.service.web.uploads import receive_upload

blueprint = Blueprint("predictions", __name__)

_BATCH_BYTES = 8 << 10


@blueprint.post("/predict")
@documented({200: Predictions}, records=PredictRequest, other_media=("text/csv",))
@direct
def predict_records(service: Service, environ: WSGIEnvironment) -> Reply:
    """Classify records.

    One prediction for each record, in order. `Accept: text/csv` answers in CSV.
    """
    upload = receive_upload(environ, service.settings)
    options, version, parsed = _read_quickly(service, upload) or _read(service, upload)
    kept = _kept(parsed, options.keep, service.limits) if options.keep else {}
    with parsed:
        outcome = predict(version, parsed.table, options, service.limits)
    outcome.findings.warnings += parsed.notes
    if not _prefers_csv(environ.get("HTTP_ACCEPT", "")):
        return Reply.of(as_json(outcome, kept))
    reply = Reply.of(as_csv(outcome, kept, options.on_error == "record"), "text/csv; charset=utf-8")
    reply.headers += [
        ("X-Model-Version", str(version.number)),
        ("X-Record-Count", str(parsed.table.rows)),
    ]
    return reply.with_warnings(outcome.findings.warnings)


def _read(service: Service, upload: Upload) -> tuple[PredictRequest, Loaded, Parsed]:
    body = Body(upload.source, upload.read())
    options = validate(PredictRequest, body.options)
    version = service.catalog.get(options.model, options.version)
    expect = partial(Expected.for_schema, version.model.schema, version.model.target, options.keep)
    return options, version, body.table(options, expect, service.limits)


def _read_quickly(service: Service, upload: Upload) -> tuple[PredictRequest, Loaded, Parsed] | None:
    """The same as `_read`, for a batch of complete JSON records to a model that is loaded."""
    source = upload.source
    if upload.size < _BATCH_BYTES or source.format != "json" or "charset" in source.options:
        return None
    data = upload.read()
    guess = service.catalog.last_seen(str(source.options.get("model") or likely_model(data)))
    if guess is None or (read := read_known(data, guess.model.schema.used_names)) is None:
        return None
    options = validate(PredictRequest, read[0] | source.options)
    version = service.catalog.get(options.model, options.version)
    if options.keep or version.model.schema.used_names != guess.model.schema.used_names:
        return None
    return options, version, Parsed(read[1])


def _prefers_csv(accept: str) -> bool:
    offers = ["application/json", "text/csv"]
    return (
        "csv" in accept and parse_accept_header(accept, MIMEAccept).best_match(offers) == "text/csv"
    )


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
