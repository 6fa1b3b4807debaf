"""Small predictions, answered on the event loop and scored together when they arrive together.

The fast path reads and writes as the Flask routes do, under limits that keep a request to
milliseconds. Whatever it cannot answer with a 200, it leaves untouched for Flask.
"""

import asyncio
import dataclasses
import time
from collections.abc import Callable, Sequence, Sized
from functools import lru_cache, partial
from wsgiref.types import WSGIEnvironment

from flask import Flask
from werkzeug.exceptions import HTTPException

from bpserve.models.answers.predicting import Predictions
from bpserve.models.table.columns import as_numbers
from bpserve.service import telemetry
from bpserve.service.operations.predicting import Served, serve, serve_together
from bpserve.service.operations.service import Service
from bpserve.service.routes import inference, mlflow, predictions
from bpserve.service.server.wsgi import Answer
from bpserve.service.settings import MIB
from bpserve.service.web.access import denial
from bpserve.service.web.bodies import BODY_FAULT, BODY_RECEIVED
from bpserve.service.web.calls import Call, Context
from bpserve.service.web.journal import log_request, request_id
from bpserve.service.web.uploads import is_packed

_SMALL_BYTES = 64 << 10
_MOST_BYTES = MIB  # of JSON, one request in each turn of the loop
_LIMITS = {
    "fields": 1000,
    "records": 2000,
    "answers": 20_000,
    "reply_bytes": 2 * MIB,
    "unpacked_bytes": 0,
}
_MOST_MICROSECONDS = 30_000  # if every cell were of its field's slowest sort
_MOST_MULTIPLICATIONS = 200_000_000
_EXPLAIN_COST = 10
_WRITER_SECONDS = 0.02  # between looks at a writer that is behind; each takes the GIL from it
_CHEAP_KINDS = ("numeric", "categorical", "vector")  # however long their cells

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
    is_remembered: bool = False


class FastPath:
    def __init__(self, app: Flask) -> None:
        self._urls = app.url_map.bind("")
        self._service: Service = app.extensions["bpserve"]
        self._settings, limits = self._service.settings, self._service.limits
        tighter = {name: min(most, getattr(limits, name)) for name, most in _LIMITS.items()}
        self._limits = dataclasses.replace(limits, **tighter)
        self._context = Context(self._settings, self._limits, self._service.model_cache.at_hand)
        self._route = lru_cache(maxsize=1024)(self._find_route)
        self._waiting: list[_Waiting] = []
        self._turn = asyncio.Lock()
        self.requests_in_hand: Sized = range(2)
        """The server's own record of them, once it has started."""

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
        request = _Waiting(environ, *route, time.perf_counter())
        if environ[BODY_RECEIVED] > _SMALL_BYTES:
            if environ["wsgi.input"].getvalue().startswith((b"{", b"[")):
                async with self._turn:
                    await asyncio.sleep(0)
                    self._answer_all([request])
        elif len(self.requests_in_hand) == 1:
            self._answer_all([request])
        else:
            self._waiting.append(request)
            await asyncio.sleep(0)  # lets in this turn's requests, and no later ones
            if self._waiting and self._waiting[0] is request:
                batch, self._waiting = self._waiting, []
                self._answer_all(batch)
        while request.is_remembered and self._service.recorder.is_behind:
            await asyncio.sleep(_WRITER_SECONDS)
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
        groups: dict[tuple[str, int, bool], list[tuple[_Waiting, Call]]] = {}
        for request in batch:
            try:
                call = request.read(self._context, request.environ)
            except Exception:  # Flask will meet it again, and describe it
                continue
            if _is_quick(call, request.environ[BODY_RECEIVED]):
                kind = request.route, id(call.version), call.options.remember
                groups.setdefault(kind, []).append((request, call))
        for (route, *_), group in groups.items():
            scored, parts = self._score([call for _, call in group])
            for served in scored:
                if served.predictions.ids:
                    self._service.recorder.add(served)
            seconds = [
                self._reply(request, call, made)
                for (request, call), made in zip(group, parts, strict=True)
                if made is not None
            ]
            # In the next turn, by when the replies are on their way.
            asyncio.get_running_loop().call_soon(self._account, route, scored, seconds)

    def _score(self, calls: list[Call]) -> tuple[list[Served], Sequence[Predictions | None]]:
        """What was scored, and each call's part of that."""
        if len(calls) > 1 and (whole := serve_together(calls, self._service.limits)):
            return [whole], list(whole.predictions.split([one.parsed.table.rows for one in calls]))
        scored = list(map(self._score_alone, calls))
        return list(filter(None, scored)), [one.predictions if one else None for one in scored]

    def _score_alone(self, call: Call) -> Served | None:
        try:
            return serve(call, self._limits)
        except Exception:
            return None

    def _account(self, route: str, scored: list[Served], seconds: list[float]) -> None:
        for served in scored:
            served.count_answers()
        telemetry.count_requests(route, "POST", 200, seconds)

    def _reply(self, request: _Waiting, call: Call, made: Predictions) -> float:
        reply, identifier = call.write(made), request_id(request.environ)
        headers = [
            (b"content-type", reply.content_type.encode()),
            (b"content-length", b"%d" % len(reply.body)),
            (b"x-request-id", identifier.encode()),
        ]
        for name, value in reply.headers:
            headers.append((name.encode(), value.encode()))
        request.answer = 200, headers, reply.body
        request.is_remembered = bool(made.ids)
        seconds = time.perf_counter() - request.started
        if self._settings.log_every_request:
            log_request(request.environ, identifier, 200, seconds)
        return seconds


def _is_quick(call: Call, size: int) -> bool:
    model, table = call.version.model, call.parsed.table
    multiplications = (
        table.rows * model.network.size * (_EXPLAIN_COST if call.options.explain else 1)
    )
    if multiplications > _MOST_MULTIPLICATIONS:
        return False
    if size <= _SMALL_BYTES and table.rows * model.schema.reading_cost <= _MOST_MICROSECONDS:
        return True
    cost = 0
    for field in model.schema.used_fields:
        if field.kind not in _CHEAP_KINDS or (column := table.columns.get(field.name)) is None:
            return False
        if field.kind == "categorical" or (numbers := as_numbers(column)) is None:
            cost += field.reading_cost
        elif field.kind == "numeric":
            table.columns[field.name] = numbers  # reading would convert it anyway
    return not table.ragged and table.rows * cost <= _MOST_MICROSECONDS
