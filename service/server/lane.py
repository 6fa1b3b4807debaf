"""Small predictions, answered on the event loop and scored together when they arrive together.

The lane reads and writes as the Flask routes do, under limits that keep a request to a few
milliseconds. Whatever it cannot answer with a 200, it leaves untouched for Flask.
"""

import asyncio
import dataclasses
import time
from collections.abc import Callable
from functools import lru_cache, partial
from wsgiref.types import WSGIEnvironment

from flask import Flask
from werkzeug.exceptions import HTTPException

from bpserve.service import telemetry
from bpserve.service.operations.predicting import Outcome, predict, predict_together
from bpserve.service.operations.service import Service
from bpserve.service.routes import inference, mlflow, predictions
from bpserve.service.server.wsgi import Answer
from bpserve.service.web.access import denial
from bpserve.service.web.bodies import BODY_FAULT, BODY_RECEIVED
from bpserve.service.web.calls import Call, Context
from bpserve.service.web.journal import log_request, request_id
from bpserve.service.web.uploads import is_packed

_MOST_BYTES = 64 << 10
_LIMITS = {"fields": 512, "records": 512, "answers": 10_000, "reply_bytes": 1 << 20}
_MOST_CELLS = 4_000  # weighed by their fields' reading costs
_MOST_MULTIPLICATIONS = 100_000_000
_EXPLAIN_COST = 20

_READERS: dict[str, Callable[..., Call]] = {
    "predictions.predict_records": predictions.read_call,
    "inference.infer": inference.read_call,
    "mlflow.invocations": mlflow.read_call,
}


@dataclasses.dataclass(slots=True)
class _Waiting:
    environ: WSGIEnvironment
    route: str
    read: Callable[[Context, WSGIEnvironment], Call]
    started: float
    answer: Answer | None = None


class Lane:
    def __init__(self, app: Flask) -> None:
        self._urls = app.url_map.bind("")
        self._service: Service = app.extensions["bpserve"]
        self._settings, limits = self._service.settings, self._service.limits
        tighter = {name: min(most, getattr(limits, name)) for name, most in _LIMITS.items()}
        self._limits = dataclasses.replace(limits, **tighter)
        self._context = Context(self._settings, self._limits, self._service.catalog.at_hand)
        self._route = lru_cache(maxsize=1024)(self._find_route)
        self._waiting: list[_Waiting] = []

    async def answer(self, environ: WSGIEnvironment) -> Answer | None:
        if (
            environ[BODY_RECEIVED] > _MOST_BYTES
            or environ["REQUEST_METHOD"] != "POST"
            or (route := self._route(environ["PATH_INFO"])) is None
            or BODY_FAULT in environ
            or is_packed(environ)
            or denial(environ, self._settings) is not None
        ):
            return None
        self._waiting.append(request := _Waiting(environ, *route, time.perf_counter()))
        await asyncio.sleep(0)  # lets in the requests of this turn of the loop, and no later ones
        if self._waiting and self._waiting[0] is request:
            batch, self._waiting = self._waiting, []
            self._answer_all(batch)
        return request.answer

    def _find_route(self, path: str) -> tuple[str, Callable[..., Call]] | None:
        try:
            text = path.encode("latin-1").decode(errors="replace")
            rule, arguments = self._urls.match(text, "POST", return_rule=True)
        except HTTPException:
            return None
        read = _READERS.get(rule.endpoint)
        return None if read is None else (rule.rule, partial(read, **arguments))

    def _answer_all(self, batch: list[_Waiting]) -> None:
        groups: dict[tuple[str, int], list[tuple[_Waiting, Call]]] = {}
        for request in batch:
            try:
                call = request.read(self._context, request.environ)
            except Exception:  # Flask will meet it again, and describe it
                continue
            if _is_small(call):
                groups.setdefault((request.route, id(call.version)), []).append((request, call))
        for (route, _), group in groups.items():
            seconds = []
            for (request, call), outcome in zip(group, self._outcomes(group), strict=True):
                if outcome is not None:
                    seconds.append(self._reply(request, call, outcome))
            telemetry.count_requests(route, "POST", 200, seconds)

    def _outcomes(self, group: list[tuple[_Waiting, Call]]) -> list[Outcome | None]:
        version = group[0][1].version
        if len(group) > 1:
            parts = [(call.parsed.table, call.options) for _, call in group]
            if (whole := predict_together(version, parts, self._service.limits)) is not None:
                self._service.account_for(whole)
                return list(whole.split([table.rows for table, _ in parts]))
        return [self._outcome(call) for _, call in group]

    def _outcome(self, call: Call) -> Outcome | None:
        try:
            outcome = predict(call.version, call.parsed.table, call.options, self._limits)
        except Exception:
            return None
        self._service.account_for(outcome)
        return outcome

    def _reply(self, request: _Waiting, call: Call, outcome: Outcome) -> float:
        reply, identifier = call.write(outcome), request_id(request.environ)
        headers = [
            (b"content-type", reply.content_type.encode()),
            (b"content-length", b"%d" % len(reply.body)),
            (b"x-request-id", identifier.encode()),
        ]
        for name, value in reply.headers:
            headers.append((name.encode(), value.encode()))
        request.answer = 200, headers, reply.body
        seconds = time.perf_counter() - request.started
        if self._settings.log_every_request:
            log_request(request.environ, identifier, 200, seconds)
        return seconds


def _is_small(call: Call) -> bool:
    model, rows = call.version.model, call.parsed.table.rows
    multiplications = rows * model.network.size * (_EXPLAIN_COST if call.options.explain else 1)
    return (
        rows * model.schema.reading_cost <= _MOST_CELLS and multiplications <= _MOST_MULTIPLICATIONS
    )
