"""Health, metrics and the API's own description."""

from functools import cache

import msgspec
from flask import Blueprint, Flask, Response, current_app
from prometheus_client import CONTENT_TYPE_LATEST
from typing_extensions import TypedDict

from bpserve.service import telemetry
from bpserve.service.web import openapi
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
    """Whether the database answers too."""
    current_service().database.counters()
    return json_reply(Health(status="ready"))


@blueprint.get("/metrics")
@documented({200: None}, other_media=("text/plain",))
def metrics() -> Response:
    """Prometheus metrics."""
    service = current_service()
    text = telemetry.exposition(service.database, service.jobs)
    return Response(text, content_type=CONTENT_TYPE_LATEST)


@cache
def _description(app: Flask) -> bytes:
    return msgspec.json.encode(openapi.document(app))


@blueprint.get("/openapi.json")
def description() -> Response:
    app: Flask = current_app._get_current_object()  # type: ignore[attr-defined]
    return Response(_description(app), content_type="application/json")
