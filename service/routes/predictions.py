"""POST /predict"""

from flask import Blueprint, Response, request

from bpserve.models.dataset import find_column
from bpserve.models.errors import InputError, did_you_mean, quote
from bpserve.models.limits import Limits
from bpserve.models.table import cells_of
from bpserve.service.formats.parsed import Expected, Parsed
from bpserve.service.formats.reading import Body
from bpserve.service.operations.predicting import Predictions, predict
from bpserve.service.options import PredictRequest, validate
from bpserve.service.web.answers import Kept, as_csv, as_json
from bpserve.service.web.bodies import receive_upload
from bpserve.service.web.openapi import documented
from bpserve.service.web.replies import current_service, with_warnings

blueprint = Blueprint("predictions", __name__)


@blueprint.post("/predict")
@documented({200: Predictions}, records=PredictRequest, other_media=("text/csv",))
def predict_records() -> Response:
    """Classify records.

    One prediction for each record, in order. `Accept: text/csv` answers in CSV.
    """
    service = current_service()
    upload = receive_upload(request, service.settings)
    body = Body(upload.source, upload.read())
    options = validate(PredictRequest, body.options)
    version = service.catalog.get(options.model, options.version)
    model = version.model
    parsed = body.table(
        options,
        lambda: Expected.for_schema(model.schema, model.target, options.keep),
        service.limits,
    )
    kept = _kept(parsed, options.keep, service.limits) if options.keep else {}
    with parsed:
        outcome = predict(version, parsed.table, options, service.limits)
    outcome.findings.warnings += parsed.notes
    if "csv" not in request.environ.get("HTTP_ACCEPT", "") or not _prefers_csv():
        return Response(as_json(outcome, kept), content_type="application/json")
    response = Response(as_csv(outcome, kept, options.on_error == "record"), mimetype="text/csv")
    response.headers["X-Model-Version"] = str(version.number)
    response.headers["X-Record-Count"] = str(parsed.table.rows)
    return with_warnings(response, outcome.findings.warnings)


def _prefers_csv() -> bool:
    return request.accept_mimetypes.best_match(["application/json", "text/csv"]) == "text/csv"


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
