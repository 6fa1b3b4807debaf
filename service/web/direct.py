"""Views that Flask routes to but that need no request context.

Flask's contexts, request and response objects take longer than a small prediction does. A direct
view takes the service and the WSGI environ, and returns a `Reply`.
"""

import functools
import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any
from wsgiref.types import StartResponse, WSGIEnvironment

from flask import Response, request

from bpserve.models.errors import Notice
from bpserve.service.web.replies import current_service

_WARNING_HEADER_BYTES = 3000


@dataclass(slots=True)
class Reply:
    body: bytes
    headers: list[tuple[str, str]]

    @classmethod
    def of(cls, body: bytes, content_type: str = "application/json") -> "Reply":
        return cls(body, [("Content-Type", content_type), ("Content-Length", str(len(body)))])

    def with_warnings(self, warnings: list[Notice]) -> "Reply":
        """For a body with no place for warnings: as many as fit a header, in ASCII JSON."""
        warnings = warnings[:10]
        while warnings and len(json.dumps(warnings)) > _WARNING_HEADER_BYTES:
            warnings.pop()
        if warnings:
            self.headers.append(("X-Warnings", json.dumps(warnings)))
        return self

    def __call__(self, _environ: WSGIEnvironment, start_response: StartResponse) -> list[bytes]:
        start_response("200 OK", self.headers)
        return [self.body]


DIRECT_VIEWS: dict[Callable[..., Any], Callable[..., Reply]] = {}


def direct(view: Callable[..., Reply]) -> Callable[..., Response]:
    @functools.wraps(view)
    def within_context(**arguments: Any) -> Response:
        reply = view(current_service(), request.environ, **arguments)
        return Response(reply.body, headers=reply.headers)

    DIRECT_VIEWS[within_context] = view
    return within_context
