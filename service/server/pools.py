"""Running the Flask app off the loop. Each sort of request has threads of its own, so that none
can starve another."""

import asyncio
import re
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, cast
from wsgiref.types import WSGIEnvironment

from flask import Flask

from bpserve.models.errors import InputError
from bpserve.models.formats.text import occurrences
from bpserve.service.server import wsgi
from bpserve.service.server.scorer import Scorer
from bpserve.service.server.wsgi import Answer, Receive
from bpserve.service.settings import MIB, Settings
from bpserve.service.web.access import PROBES, denial
from bpserve.service.web.bodies import ABANDONED, BODY_FAULT, BODY_RECEIVED
from bpserve.service.web.uploads import is_packed

_SCORING = re.compile(
    r"/predict(/layout)?|/invocations|.*/(infer|evaluate|outcomes|preview|score|check)"
)
_WAITING = re.compile(r"/train|/jobs/.*")
_MOST_BYTES_HERE = MIB
_MOST_RECORDS_HERE = 5_000


class Pools:
    def __init__(self, app: Flask, settings: Settings) -> None:
        self._app, self._settings = app, settings
        self._probing = ThreadPoolExecutor(8)
        self._working = ThreadPoolExecutor(16)
        self._waiting = ThreadPoolExecutor(512)
        self._scoring = ThreadPoolExecutor(2)  # each busy thread delays the loop's turn at the GIL
        self._delegating = ThreadPoolExecutor(2)
        self._own = threading.local()

    async def answer(self, environ: WSGIEnvironment, receive: Receive) -> Answer | None:
        """None if the caller has gone. Its request is then dropped, or ended where it can be."""
        loop, here = asyncio.get_running_loop(), partial(wsgi.call, self._app)
        if BODY_FAULT in environ:
            return await loop.run_in_executor(self._probing, here, environ)
        environ["wsgi.input"].seek(0)
        environ[ABANDONED] = abandoned = threading.Event()
        pool, run = self._choose(environ, here)
        work = pool.submit(run, environ)
        done, gone = asyncio.wrap_future(work), asyncio.ensure_future(receive())
        await asyncio.wait(cast(Any, [done, gone]), return_when=asyncio.FIRST_COMPLETED)
        if gone.cancel():
            return done.result()
        abandoned.set()
        if not work.cancel():
            await done  # it is still reading the body
        return None

    def _choose(
        self, environ: WSGIEnvironment, here: Callable[[WSGIEnvironment], Answer]
    ) -> tuple[ThreadPoolExecutor, Callable[[WSGIEnvironment], Answer]]:
        path = environ["PATH_INFO"]
        if path in PROBES or denial(environ, self._settings) is not None:
            return self._probing, here
        if _WAITING.fullmatch(path):
            return self._waiting, here
        if environ["REQUEST_METHOD"] != "POST" or not _SCORING.fullmatch(path):
            return self._working, here
        return (self._delegating, self._delegate) if _is_heavy(environ) else (self._scoring, here)

    def _delegate(self, environ: WSGIEnvironment) -> Answer:
        if not hasattr(self._own, "scorer"):
            self._own.scorer = Scorer(self._settings, self._app.extensions["bpserve"].recorder)
        answer: Answer | None = self._own.scorer.answer(environ)
        if environ[ABANDONED].is_set():
            return 499, [], b""
        if answer is None:
            fault = InputError("out_of_memory", "The server has too little memory for this input.")
            return wsgi.call(self._app, environ | {BODY_FAULT: fault})
        if answer[0] == 503:  # in an outage, this process may hold a version that the other lacks
            environ["wsgi.input"].seek(0)
            return wsgi.call(self._app, environ)
        return answer


def _is_heavy(environ: WSGIEnvironment) -> bool:
    if environ[BODY_RECEIVED] > _MOST_BYTES_HERE or is_packed(environ):
        return True
    body = environ["wsgi.input"].getvalue()
    return max(occurrences(body, b"{"), occurrences(body, b"\n") // 8) > _MOST_RECORDS_HERE
