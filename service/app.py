"""The Flask application."""

import time
import traceback
from collections.abc import Callable

from flask import Flask, Response, g, request
from werkzeug.exceptions import HTTPException
from werkzeug.middleware.proxy_fix import ProxyFix

from bpserve.models.errors import NoSuchModelError
from bpserve.service import telemetry
from bpserve.service.console import pages
from bpserve.service.logs import log_fault
from bpserve.service.operations.service import Service
from bpserve.service.problems import Problem, problem, problem_of
from bpserve.service.routes import (
    description,
    inference,
    jobs,
    layouts,
    mlflow,
    models,
    predictions,
    probes,
    records,
)
from bpserve.service.settings import Settings
from bpserve.service.web.access import denial, is_console, only_predicts
from bpserve.service.web.bodies import BODY_FAULT
from bpserve.service.web.converters import NameConverter, ReferenceConverter
from bpserve.service.web.journal import log_request, request_id
from bpserve.service.web.replies import current_service, problem_reply

_METHODS = frozenset({"GET", "HEAD", "POST", "PUT", "DELETE", "OPTIONS"})
_QUIET_BLUEPRINTS = ("predictions", "layouts", "inference", "mlflow", "probes")


def create_app(settings: Settings | None = None) -> Flask:
    """An ordinary WSGI app. Training also needs a trainer: `bpserve serve` or `bpserve worker`."""
    service = Service(settings or Settings())
    service.database.prepare()
    return app_for(service)


def app_for(service: Service) -> Flask:
    app = Flask(__name__, static_folder=None)
    app.extensions["bpserve"] = service
    app.url_map.merge_slashes = False  # or /records//42 would be redirected to another record
    app.url_map.converters.update(name=NameConverter, version=ReferenceConverter)
    for module in (
        predictions,
        layouts,
        jobs,
        models,
        records,
        inference,
        mlflow,
        probes,
        description,
        pages,
    ):
        app.register_blueprint(module.blueprint)
    app.before_request(_admit)
    app.after_request(_record)
    app.register_error_handler(Exception, _error_reply)
    # These two headers shape only the links in their sender's own reply, so anyone may set them.
    app.wsgi_app = ProxyFix(app.wsgi_app, x_for=0, x_proto=1, x_prefix=1)  # type: ignore[method-assign]
    return app


def _admit() -> None:
    g.started, g.request_id = time.perf_counter(), request_id(request.environ)
    fault = denial(request.environ, current_service().settings) or request.environ.get(BODY_FAULT)
    if fault is not None:
        raise fault


def _record(response: Response) -> Response:
    response.headers["X-Request-ID"] = g.request_id
    seconds, status = time.perf_counter() - g.started, response.status_code
    route = "unmatched" if request.url_rule is None else request.url_rule.rule
    method = request.method if request.method in _METHODS else "other"
    telemetry.count_requests(route, method, status, [seconds])
    is_quiet = status < 400 and request.blueprint in _QUIET_BLUEPRINTS
    if not is_quiet or current_service().settings.log_every_request:
        log_request(request.environ, g.request_id, status, seconds)
    return response


def _error_reply(error: Exception) -> Response:
    if isinstance(error, HTTPException):
        code = error.name.lower().replace(" ", "_")
        described = problem(code, error.description or error.name, error.code)
    else:
        described = problem_of(error)
    settings = current_service().settings
    if isinstance(error, NoSuchModelError) and not only_predicts(request.environ, settings):
        described["detail"] += error.hint
    if described["status"] == 500:
        log_fault("request failed", error, request_id=g.request_id)
    traceback.clear_frames(error.__traceback__)  # they may hold a large body, in a cycle
    response = _reply_shape(request.path)(described)
    if described["status"] == 401:
        response.headers["WWW-Authenticate"] = "Bearer"
    if described["status"] in (429, 503):
        response.headers["Retry-After"] = "5"
    if allowed := getattr(error, "valid_methods", None):
        response.headers["Allow"] = ", ".join(allowed)
    return response


def _reply_shape(path: str) -> Callable[[Problem], Response]:
    if path == "/v2" or path.startswith("/v2/"):
        return inference.error_reply
    if path == "/invocations":
        return mlflow.error_reply
    return pages.error_page if is_console(path) else problem_reply
