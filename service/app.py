"""The Flask application."""

import random
import re
import time
from collections.abc import Callable

from flask import Flask, Response, request
from flask_swagger_ui import get_swaggerui_blueprint
from werkzeug.exceptions import HTTPException

from bpserve.service import telemetry
from bpserve.service.console import pages
from bpserve.service.logs import log, log_fault
from bpserve.service.operations.service import Service
from bpserve.service.problems import Problem, problem, problem_of
from bpserve.service.routes import inference, jobs, mlflow, models, predictions, probes
from bpserve.service.settings import Settings
from bpserve.service.web.access import denial, is_console
from bpserve.service.web.bodies import BODY_FAULT
from bpserve.service.web.converters import NameConverter, ReferenceConverter
from bpserve.service.web.replies import problem_reply

_REQUEST_ID = re.compile(r"[\w.:=-]{1,128}", re.ASCII)
_METHODS = frozenset({"GET", "HEAD", "POST", "PUT", "DELETE", "OPTIONS"})
_QUIET_BLUEPRINTS = frozenset({"predictions", "inference", "mlflow", "probes"})


def create_app(settings: Settings | None = None) -> Flask:
    """An ordinary WSGI app. Training also needs a trainer: `bpserve serve` or `bpserve worker`."""
    app = Application(Service(settings or Settings()))
    app.url_map.converters.update(name=NameConverter, version=ReferenceConverter)
    for module in (predictions, jobs, models, inference, mlflow, probes, pages):
        app.register_blueprint(module.blueprint)
    config = {"app_name": "bpserve", "validatorUrl": None}
    app.register_blueprint(get_swaggerui_blueprint("/docs", "/openapi.json", config=config))
    return app


class Application(Flask):
    def __init__(self, service: Service) -> None:
        super().__init__(__name__, static_folder=None)
        self.extensions["bpserve"] = service
        self._settings = service.settings

    def full_dispatch_request(self) -> Response:
        """Access, errors, metrics and the log in one place: Flask's hooks would cost a small
        prediction a fifth of its time."""
        started = time.perf_counter()
        environ = request.environ
        request_id = environ.get("HTTP_X_REQUEST_ID", "")
        if not _REQUEST_ID.fullmatch(request_id):
            request_id = f"{random.getrandbits(64):016x}"
        try:
            if fault := denial(environ, self._settings) or environ.get(BODY_FAULT):
                raise fault
            response = self.make_response(self.dispatch_request())
        except Exception as error:
            response = _error_reply(error, request_id)
        response.headers.add("X-Request-ID", request_id)
        self._record(response.status_code, time.perf_counter() - started, request_id)
        return response

    def _record(self, status: int, seconds: float, request_id: str) -> None:
        rule, method = request.url_rule, request.method
        route = "unmatched" if rule is None else rule.rule
        telemetry.count_request(route, method if method in _METHODS else "other", status, seconds)
        is_quiet = rule is not None and rule.endpoint.partition(".")[0] in _QUIET_BLUEPRINTS
        if status >= 400 or not is_quiet or self._settings.log_every_request:
            details = {"method": method, "path": request.path[:200], "status": status}
            log("request", request_id=request_id, **details, seconds=round(seconds, 6))


def _error_reply(error: Exception, request_id: str) -> Response:
    if isinstance(error, HTTPException):
        if (error.code or 400) < 400:  # a redirect, such as from /docs to /docs/
            return Response.force_type(error.get_response())  # type: ignore[return-value]
        code = error.name.lower().replace(" ", "_")
        described = problem(code, error.description or error.name, error.code)
    else:
        described = problem_of(error)
    if described["status"] == 500:
        log_fault("request failed", error, request_id=request_id)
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
