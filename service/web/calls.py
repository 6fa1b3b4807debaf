"""What the three prediction protocols share. Each only reads a request and writes its reply."""

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from flask import Response, request

from bpserve.models.answers.predicting import Predictions
from bpserve.models.errors import Notice
from bpserve.models.formats.parsed import Parsed
from bpserve.models.limits import Limits
from bpserve.service.operations.model_cache import Loaded
from bpserve.service.operations.predicting import serve
from bpserve.service.options import PredictRequest
from bpserve.service.settings import Settings
from bpserve.service.web.replies import current_service

_WARNING_HEADER_BYTES = 3000


class Context(NamedTuple):
    """What reading a request may use. On the fast path, that is only loaded versions."""

    settings: Settings
    limits: Limits
    find: Callable[[str, int | str], Loaded]


@dataclass(slots=True)
class Reply:
    body: bytes
    content_type: str = "application/json"
    headers: tuple[tuple[str, str], ...] = ()

    def with_warnings(self, warnings: list[Notice]) -> "Reply":
        """For a body with no place for warnings: as many as fit a header, in ASCII JSON."""
        warnings = warnings[:10]
        while warnings and len(json.dumps(warnings)) > _WARNING_HEADER_BYTES:
            warnings.pop()
        if warnings:
            self.headers += (("X-Warnings", json.dumps(warnings)),)
        return self


@dataclass(slots=True)
class Call:
    """A request that has been read. Reading has no effect, and `write` refuses nothing."""

    version: Loaded
    options: PredictRequest
    parsed: Parsed
    write: Callable[[Predictions], Reply]
    digest: bytes | None = None
    """Of the request with its idempotency key, if it has one and its version remembers."""


def answer(read: Callable[..., Call], **path_arguments: Any) -> Response:
    service = current_service()
    context = Context(service.settings, service.limits, service.model_cache.get)
    call = read(context, request.environ, **path_arguments)
    with call.parsed:
        served = serve(call, service.limits)
    served.count_answers()
    if served.predictions.ids:
        service.recorder.add(served)
        service.recorder.wait_until_caught_up()
    reply = call.write(served.predictions)
    return Response(reply.body, content_type=reply.content_type, headers=reply.headers)
