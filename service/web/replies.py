"""What routes share: the service, checked query options, and JSON replies."""

from typing import TypeVar

import msgspec
from flask import Response, current_app, request

from bpserve.models.errors import InputError, quote
from bpserve.models.formats.jsontext import check_containers, parse_json
from bpserve.models.validation import validate
from bpserve.service.operations.service import Service
from bpserve.service.problems import Problem
from bpserve.service.web.bodies import receive_bytes
from bpserve.service.web.uploads import query_options

Query = TypeVar("Query")


def current_service() -> Service:
    service: Service = current_app.extensions["bpserve"]
    return service


def query(kind: type[Query], as_text: str = "") -> Query:
    """The option `as_text` is taken as it is, even if it looks like JSON."""
    options = query_options(request.environ)
    if as_text in options and as_text in request.args:
        options[as_text], *others = request.args.getlist(as_text)
        if others:
            raise InputError("invalid_option", f"Give {quote(as_text)} only once.")
    return validate(kind, options)


def json_body(kind: type[Query]) -> Query:
    service = current_service()
    check_containers(data := receive_bytes(request.environ, service.settings), service.limits)
    if not isinstance(document := parse_json(data), dict):
        raise InputError("invalid_option", "The body must be a JSON object.")
    return validate(kind, document)


def json_reply(document: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(document), status, content_type="application/json")


def problem_reply(problem: Problem) -> Response:
    body = msgspec.json.encode(problem)
    return Response(body, problem["status"], content_type="application/problem+json")


def no_content() -> Response:
    response = Response(status=204)
    del response.headers["Content-Type"]
    return response
