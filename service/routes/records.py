"""Outcomes, remembered records and performance."""

from typing import NotRequired

from flask import Blueprint, Response, request
from typing_extensions import TypedDict

from bpserve.models.answers.documents import as_document
from bpserve.models.errors import InputError
from bpserve.models.formats.parsed import Expected
from bpserve.models.formats.reading import Body
from bpserve.models.options import FileOptions
from bpserve.models.table.cells import Label, loose_name
from bpserve.models.table.columns import Table
from bpserve.models.validation import validate
from bpserve.service.operations import outcomes
from bpserve.service.operations.outcomes import Receipt
from bpserve.service.operations.performance import Performance, performance
from bpserve.service.operations.prediction_log import RecordPage, StoredRecord
from bpserve.service.operations.renaming import Renamed, rename
from bpserve.service.operations.replaying import Replay, replay
from bpserve.service.options import (
    ExplainQuery,
    IdQuery,
    PerformanceQuery,
    PredictRequest,
    RecordQuery,
    RecordsQuery,
    RenameRequest,
    ReplayQuery,
)
from bpserve.service.web.openapi import documented
from bpserve.service.web.replies import current_service, json_body, json_reply, no_content, query
from bpserve.service.web.uploads import receive_upload

blueprint = Blueprint("records", __name__, url_prefix="/models/<name:name>")


class Reported(TypedDict):
    id: str
    label: Label | None
    at: NotRequired[str]


class Outcomes(TypedDict):
    outcomes: list[Reported]


@blueprint.post("/outcomes")
@documented({200: Receipt}, body=Outcomes, takes_files=True)
def report_outcomes(name: str) -> Response:
    """Say what the true class of earlier predictions turned out to be."""
    service = current_service()
    loose = frozenset(map(loose_name, outcomes.column_names(service.prediction_log.live(name))))
    upload = receive_upload(request.environ, service.settings)
    body = Body(upload.source, upload.read(), service.limits, "outcomes")
    parsed = body.table(validate(FileOptions, body.options), Expected(loose, loose, loose))
    is_json = upload.source.format in ("json", "jsonl")  # elsewhere, a gap is a row left undone
    with parsed:
        receipt = outcomes.report_outcomes(
            service.prediction_log, service.settings, name, parsed.table, nulls_withdraw=is_json
        )
    parsed.add_lines(receipt["errors"])
    return json_reply(receipt)


@blueprint.get("/records")
@documented({200: RecordPage}, query=RecordsQuery)
def list_records(name: str) -> Response:
    """List remembered rows: the newest, the least sure, or the latest to be labelled first."""
    asked = query(RecordsQuery)
    return json_reply(
        current_service().prediction_log.page(name, asked.order, asked.after, asked.limit)
    )


@blueprint.get("/record")
@documented({200: StoredRecord}, query=RecordQuery)
def find_record(name: str) -> Response:
    """Show a record with its answers and outcomes, for an id of any shape."""
    asked = query(RecordQuery, as_text="id")
    return _record_reply(name, asked.id, asked.explain)


@blueprint.get("/records/<path:id>")
@documented({200: StoredRecord}, query=ExplainQuery)
def get_record(name: str, id: str) -> Response:
    """Show a record with its answers and outcomes, and perhaps why its version answered so."""
    return _record_reply(name, id, query(ExplainQuery).explain)


def _record_reply(name: str, record_id: str, explains: bool) -> Response:
    service = current_service()
    stored = service.prediction_log.record(name, record_id)
    if not explains:
        return json_reply(stored)
    if stored["version"] is None:
        raise InputError("invalid_option", "This is a training record, with no answer to explain.")
    version, limits = service.model_cache.get(name, stored["version"]), service.limits
    table = Table.from_records([stored["record"]], limits)
    reply = as_document(version.predict(table, PredictRequest(explain=True), limits), {})
    return json_reply({**reply["predictions"][0], "baseline": reply["baseline"], **stored})


@blueprint.delete("/record")
@documented({204: None}, query=IdQuery)
def erase_found_record(name: str) -> Response:
    """Erase a record with its answers and outcomes, for an id of any shape."""
    return erase_record(name, query(IdQuery, as_text="id").id)


@blueprint.delete("/records/<path:id>")
@documented({204: None})
def erase_record(name: str, id: str) -> Response:
    """Erase a record with its answers and outcomes."""
    current_service().prediction_log.erase(name, id)
    return no_content()


@blueprint.delete("/records")
@documented({204: None})
def erase_records(name: str) -> Response:
    """Erase everything that a model remembers."""
    if request.query_string:  # most likely ?id=, and meant for one record
        raise InputError(
            "unknown_key",
            "This route erases every record, and takes no options. To erase one, send "
            f"DELETE /models/{name}/record?id=ID.",
        )
    current_service().prediction_log.erase_all(name)
    return no_content()


@blueprint.get("/performance")
@documented({200: Performance}, query=PerformanceQuery)
def get_performance(name: str) -> Response:
    """Show real accuracy and drift by period and version, beside what training promised."""
    return json_reply(
        performance(current_service().prediction_log, name, query(PerformanceQuery).by)
    )


@blueprint.get("/compare")
@documented({200: Replay}, query=ReplayQuery)
def compare_versions(name: str) -> Response:
    """Replay the latest remembered predictions through two versions."""
    return json_reply(replay(current_service(), name, query(ReplayQuery)))


@blueprint.post("/classes")
@documented({200: Renamed}, body=RenameRequest)
def rename_classes(name: str) -> Response:
    """Rename or merge classes in what a model remembers, and in later outcomes."""
    service, asked = current_service(), json_body(RenameRequest)
    return json_reply(rename(service.prediction_log, name, asked.map, service.limits))
