"""What routes share: the service, checked query options, and JSON replies."""

from typing import TypeVar

import msgspec
from flask import Response, current_app, request

from bpserve.service.operations.service import Service
from bpserve.service.options import validate
from bpserve.service.problems import Problem
from bpserve.service.web.uploads import query_options

Query = TypeVar("Query")


def current_service() -> Service:
    service: Service = current_app.extensions["bpserve"]
    return service


def query(kind: type[Query]) -> Query:
    return validate(kind, query_options(request.environ))


def json_reply(document: object, status: int = 200) -> Response:
    return Response(msgspec.json.encode(document), status, content_type="application/json")


def problem_reply(problem: Problem) -> Response:
    body = msgspec.json.encode(problem)
    return Response(body, problem["status"], content_type="application/problem+json")


def no_content() -> Response:
    response = Response(status=204)
    del response.headers["Content-Type"]
    return response
