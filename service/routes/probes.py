"""Health and metrics."""

import contextlib

from flask import Blueprint, Response
from prometheus_client import CONTENT_TYPE_LATEST
from typing_extensions import TypedDict

from bpserve.service import telemetry
from bpserve.service.operations.gauges import stored_metrics
from bpserve.service.problems import DATABASE_FAULTS
from bpserve.service.web.openapi import documented
from bpserve.service.web.replies import current_service, json_reply

blueprint = Blueprint("probes", __name__)


class Health(TypedDict):
    status: str


@blueprint.get("/healthz")
@documented({200: Health})
def health() -> Response:
    """Whether the process answers."""
    return json_reply(Health(status="ok"))


@blueprint.get("/readyz")
@documented({200: Health})
def ready() -> Response:
    """Whether the database answers too, and the server is not stopping."""
    current_service().check_ready()
    return json_reply(Health(status="ready"))


@blueprint.get("/metrics")
@documented({200: None}, other_media=("text/plain",))
def metrics() -> Response:
    """Prometheus metrics."""
    service = current_service()
    stored, models = [], None
    with contextlib.suppress(*DATABASE_FAULTS):
        if service.database.answers():
            stored, models = list(stored_metrics(service)), service.registry.names()
    return Response(telemetry.exposition(stored, models), content_type=CONTENT_TYPE_LATEST)
