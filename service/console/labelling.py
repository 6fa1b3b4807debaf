"""Labelling the records that a model was least sure of, and retraining on them."""

import io

from flask import Response
from werkzeug.wrappers import Response as AnyResponse

from bpserve.models.errors import InputError
from bpserve.models.formats.jsontext import parse_json
from bpserve.models.formats.source import Source
from bpserve.models.table.columns import Table
from bpserve.service.console.common import MODEL, blueprint, form, go, page
from bpserve.service.formats.upload import Upload
from bpserve.service.operations.outcomes import report_outcomes
from bpserve.service.options import LIVE
from bpserve.service.web.replies import current_service

_SHOWN_RECORDS = 20


@blueprint.get(f"{MODEL}/unsure")
def unsure(name: str) -> Response:
    service = current_service()
    records = service.prediction_log.page(name, "unsure", None, _SHOWN_RECORDS)["records"]
    classes = service.model_cache.get(name, LIVE).model.classes
    return page("unsure.html", name=name, records=records, classes=classes)


@blueprint.post(f"{MODEL}/unsure")
def label(name: str) -> AnyResponse:
    """The button's value is JSON, which keeps a label's type and an id's line breaks."""
    service, outcome = current_service(), parse_json(form().get("outcome", "").encode())
    if not isinstance(outcome, dict):
        raise InputError("malformed_body", "Choose a class.")
    table = Table.from_records([outcome], service.limits)
    report_outcomes(service.prediction_log, service.settings, name, table)
    return go("unsure", name=name)


@blueprint.post(f"{MODEL}/retrain")
def retrain(name: str) -> AnyResponse:
    upload = Upload(Source("json", {"model": name, "add": True}), io.BytesIO(), 0)
    return go("job", id=current_service().submit(upload))
