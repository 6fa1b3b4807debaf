"""The Flask application."""

import random
import re
import time
import traceback
from collections.abc import Callable, Iterable
from functools import lru_cache, partial
from wsgiref.types import StartResponse, WSGIEnvironment

from flask import Flask, Response, request
from flask_swagger_ui import get_swaggerui_blueprint
from werkzeug.exceptions import HTTPException
from werkzeug.routing import Rule
from werkzeug.wsgi import get_path_info

from bpserve.service import telemetry
from bpserve.service.console import pages
from bpserve.service.logs import log, log_fault
from bpserve.service.operations.service import Service
from bpserve.service.problems import Problem, problem, problem_of
from bpserve.service.routes import inference, jobs, layouts, mlflow, models, predictions, probes
from bpserve.service.settings import Settings
from bpserve.service.web.access import denial, is_console, only_predicts
from bpserve.service.web.bodies import BODY_FAULT
from bpserve.service.web.converters import NameConverter, ReferenceConverter
from bpserve.service.web.direct import DIRECT_VIEWS, Reply
from bpserve.service.web.replies import problem_reply

_REQUEST_ID = re.compile(r"[\w.:=-]{1,128}", re.ASCII)
_METHODS = frozenset({"GET", "HEAD", "POST", "PUT", "DELETE", "OPTIONS"})
_QUIET_BLUEPRINTS = ("predictions.", "layouts.", "inference.", "mlflow.", "probes.")
_STARTED, _FAULT = "bpserve.started", "bpserve.fault"


def create_app(settings: Settings | None = None) -> Flask:
    """An ordinary WSGI app. Training also needs a trainer: `bpserve serve` or `bpserve worker`."""
    app = Application(Service(settings or Settings()))
    app.url_map.converters.update(name=NameConverter, version=ReferenceConverter)
    for module in (predictions, layouts, jobs, models, inference, mlflow, probes, pages):
        app.register_blueprint(module.blueprint)
    config = {"app_name": "bpserve", "validatorUrl": None}
    app.register_blueprint(get_swaggerui_blueprint("/docs", "/openapi.json", config=config))
    return app


class Application(Flask):
    def __init__(self, service: Service) -> None:
        super().__init__(__name__, static_folder=None)
        self.extensions["bpserve"] = self._service = service
        self._settings = service.settings
        self._direct_route = lru_cache(maxsize=1024)(self._find_direct_route)

    def wsgi_app(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        environ[_STARTED] = time.perf_counter()
        fault = denial(environ, self._settings) or environ.get(BODY_FAULT)
        route = self._direct_route(environ["REQUEST_METHOD"], environ["PATH_INFO"])
        if route is not None and fault is None:
            try:
                reply = route[1](environ)
            except Exception as error:
                fault = error
            else:
                request_id = _request_id(environ)
                reply.headers.append(("X-Request-ID", request_id))
                self._record(environ, route[0], 200, request_id)
                return reply(environ, start_response)
        environ[_FAULT] = fault
        return super().wsgi_app(environ, start_response)

    def _find_direct_route(
        self, method: str, path: str
    ) -> tuple[Rule, Callable[..., Reply]] | None:
        try:
            text = path.encode("latin-1").decode(errors="replace")
            rule, arguments = self.url_map.bind("").match(text, method, return_rule=True)
        except HTTPException:
            return None
        view = DIRECT_VIEWS.get(self.view_functions[rule.endpoint])
        if view is None or method != "POST":
            return None
        return rule, partial(view, self._service, **arguments)

    def full_dispatch_request(self) -> Response:
        request_id = _request_id(request.environ)
        try:
            if request.environ.get(_FAULT) is not None:
                raise request.environ.pop(_FAULT)
            response = self.make_response(self.dispatch_request())
        except Exception as error:
            response = _error_reply(error, request_id, self._settings)
            traceback.clear_frames(error.__traceback__)  # they may hold a large body, in a cycle
        response.headers["X-Request-ID"] = request_id
        self._record(request.environ, request.url_rule, response.status_code, request_id)
        return response

    def _record(
        self, environ: WSGIEnvironment, rule: Rule | None, status: int, request_id: str
    ) -> None:
        seconds, method = time.perf_counter() - environ[_STARTED], environ["REQUEST_METHOD"]
        route = "unmatched" if rule is None else rule.rule
        telemetry.count_request(route, method if method in _METHODS else "other", status, seconds)
        is_quiet = rule is not None and rule.endpoint.startswith(_QUIET_BLUEPRINTS)
        if status >= 400 or not is_quiet or self._settings.log_every_request:
            details = {"method": method, "path": get_path_info(environ)[:200], "status": status}
            log("request", request_id=request_id, **details, seconds=round(seconds, 6))


def _request_id(environ: WSGIEnvironment) -> str:
    given: str = environ.get("HTTP_X_REQUEST_ID", "")
    return given if given and _REQUEST_ID.fullmatch(given) else random.randbytes(8).hex()


def _error_reply(error: Exception, request_id: str, settings: Settings) -> Response:
    if isinstance(error, HTTPException):
        if (error.code or 400) < 400:  # a redirect, such as from /docs to /docs/
            return Response.force_type(error.get_response())  # type: ignore[return-value]
        code = error.name.lower().replace(" ", "_")
        described = problem(code, error.description or error.name, error.code)
    else:
        described = problem_of(error)
    if described["code"] == "model_not_found" and only_predicts(request.environ, settings):
        described["detail"] = "There is no model of that name."  # with no hint at the others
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
