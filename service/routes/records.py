"""Outcomes, remembered records and performance."""

from flask import Blueprint, Response, request
from typing_extensions import TypedDict

from bpserve.models.errors import InputError
from bpserve.models.table.cells import Label, loose_name
from bpserve.models.table.columns import Table
from bpserve.service.formats.parsed import Expected
from bpserve.service.formats.reading import Body
from bpserve.service.operations.memory import Receipt, RecordPage, StoredRecord
from bpserve.service.operations.performance import Performance, performance
from bpserve.service.operations.predicting import predict
from bpserve.service.options import (
    LIVE,
    FileOptions,
    PerformanceQuery,
    PredictRequest,
    RecordQuery,
    RecordsQuery,
    validate,
)
from bpserve.service.web.answers import as_document
from bpserve.service.web.openapi import documented
from bpserve.service.web.replies import current_service, json_reply, no_content, query
from bpserve.service.web.uploads import receive_upload

blueprint = Blueprint("records", __name__, url_prefix="/models/<name:name>")


class Reported(TypedDict):
    id: str
    label: Label


class Outcomes(TypedDict):
    outcomes: list[Reported]


@blueprint.post("/outcomes")
@documented({200: Receipt}, body=Outcomes, takes_files=True)
def report_outcomes(name: str) -> Response:
    """Say what the true class of earlier predictions turned out to be."""
    service = current_service()
    model = service.catalog.get(name, LIVE).model
    names = {"id", "label", model.target, model.remember.id_field if model.remember else None}
    loose = frozenset(map(loose_name, filter(None, names)))
    upload = receive_upload(request.environ, service.settings)
    body = Body(upload.source, upload.read(), service.limits, "outcomes")
    parsed = body.table(validate(FileOptions, body.options), Expected(loose, loose, loose))
    with parsed:
        receipt = service.memory.report_outcomes(name, parsed.table)
    parsed.add_lines(receipt["errors"])
    return json_reply(receipt)


@blueprint.get("/records")
@documented({200: RecordPage}, query=RecordsQuery)
def list_records(name: str) -> Response:
    """List remembered records: the newest first, or those with no outcome, the least sure first."""
    asked = query(RecordsQuery)
    return json_reply(current_service().memory.page(name, asked.order, asked.after, asked.limit))


@blueprint.get("/records/<path:id>")
@documented({200: StoredRecord}, query=RecordQuery)
def get_record(name: str, id: str) -> Response:
    """Show a record with its answer and outcome, and perhaps why its version answered so."""
    service, explains = current_service(), query(RecordQuery).explain
    stored = service.memory.record(name, id)
    if not explains:
        return json_reply(stored)
    if stored["version"] is None:
        raise InputError("invalid_option", "This is a training record, with no answer to explain.")
    version, limits = service.catalog.get(name, stored["version"]), service.limits
    table = Table.from_records([stored["record"]], limits)
    reply = as_document(predict(version, table, PredictRequest(explain=True), limits), {})
    return json_reply({**reply["predictions"][0], "baseline": reply["baseline"], **stored})


@blueprint.delete("/records/<path:id>")
@documented({204: None})
def erase_record(name: str, id: str) -> Response:
    """Erase a record with its outcome."""
    current_service().memory.erase(name, id)
    return no_content()


@blueprint.delete("/records")
@documented({204: None})
def erase_records(name: str) -> Response:
    """Erase everything that a model remembers."""
    current_service().memory.erase_all(name)
    return no_content()


@blueprint.get("/performance")
@documented({200: Performance}, query=PerformanceQuery)
def get_performance(name: str) -> Response:
    """Show real accuracy and drift by period and version, beside what training promised."""
    memory, by = current_service().memory, query(PerformanceQuery).by
    memory.settle(name)
    return json_reply(performance(name, memory.store.totals(name), by))
