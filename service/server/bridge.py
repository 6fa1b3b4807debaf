"""Serving the WSGI app from gunicorn's asyncio worker.

The loop receives each body whole, so a slow or stalled client holds no thread. A short prediction
then runs on the loop itself, and every other request on a thread.
"""

import asyncio
import contextlib
import io
import re
import sys
import tempfile
from collections.abc import Awaitable, Callable
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import IO, Any
from urllib.parse import unquote_to_bytes
from wsgiref.types import WSGIApplication, WSGIEnvironment

from bpserve.service import blocking
from bpserve.service.settings import MIB, Settings
from bpserve.service.web.access import denial
from bpserve.service.web.bodies import BODY_FAULT, BODY_RECEIVED, body_limit, too_large

Message = dict[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
Answer = tuple[int, list[tuple[bytes, bytes]], bytes]

_IN_MEMORY_BYTES = MIB
_WORKING_THREADS = 16
_WAITING_THREADS = 512
_DRAIN_SECONDS = 5
_INLINE_PATH = re.compile(r"/predict|/invocations|/v2/.*/infer|/healthz|/ping|/v2/health/live")
_CONSTANTS = {
    "SCRIPT_NAME": "",
    "wsgi.version": (1, 0),
    "wsgi.errors": sys.stderr,
    "wsgi.multithread": True,
    "wsgi.multiprocess": True,
    "wsgi.run_once": False,
}


class Bridge:
    def __init__(self, app: WSGIApplication, settings: Settings) -> None:
        self._app, self._settings = app, settings
        self._spool_folder = settings.folder("spool")
        self.in_flight = 0
        # Calls that wait for a job have threads of their own, so that they starve nothing.
        self._working = ThreadPoolExecutor(_WORKING_THREADS)
        self._waiting = ThreadPoolExecutor(_WAITING_THREADS)

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return
        environ = _environ(scope)
        self.in_flight += 1
        try:
            size = await self._receive(environ, receive)
            if size is None:
                return
            answer = None
            path = environ["PATH_INFO"]
            if size <= _IN_MEMORY_BYTES and _INLINE_PATH.fullmatch(path):
                try:
                    answer = self._run(environ)
                except blocking.WouldBlock:
                    environ["wsgi.input"].seek(0)
            if answer is None:
                waits = path == "/train" or path.startswith("/jobs/")
                pool = self._waiting if waits else self._working
                answer = await asyncio.get_running_loop().run_in_executor(pool, self._run, environ)
            status, headers, body = answer
            unread = BODY_FAULT in environ
            if unread:
                headers.append((b"connection", b"close"))
            else:
                _hold_next_request(receive)
            await send({"type": "http.response.start", "status": status, "headers": headers})
            await send({"type": "http.response.body", "body": body, "more_body": unread})
            if unread:
                await _drain(receive)
                await send({"type": "http.response.body", "body": b""})
        finally:
            self.in_flight -= 1

    async def _receive(self, environ: WSGIEnvironment, receive: Receive) -> int | None:
        """Put the body in `environ` and return its size, or None if the client has gone."""
        limit = body_limit(environ, self._settings)
        declared = int(environ.get("CONTENT_LENGTH") or 0)
        file: IO[bytes] = io.BytesIO()
        size, fault = 0, None
        if declared > _IN_MEMORY_BYTES or "HTTP_TRANSFER_ENCODING" in environ:
            fault = denial(environ, self._settings)  # strangers may not fill the disk
        if fault is None and declared > limit:
            fault = too_large(limit)
        try:
            while fault is None:
                message = await receive()
                if message["type"] != "http.request":
                    return None
                chunk = message["body"]
                if size <= _IN_MEMORY_BYTES < size + len(chunk):
                    file = self._spill(file)
                size += len(chunk)
                if size > limit:
                    fault = too_large(limit)
                file.write(chunk)
                if not message["more_body"]:
                    break
            file.seek(0)
        except OSError as error:
            environ[BODY_FAULT] = error
        if fault is not None:
            environ[BODY_FAULT] = fault
        environ["wsgi.input"] = file
        environ["CONTENT_LENGTH"] = str(size)
        environ.pop("HTTP_TRANSFER_ENCODING", None)
        environ[BODY_RECEIVED] = size
        return size

    def _spill(self, memory: IO[bytes]) -> IO[bytes]:
        file = tempfile.TemporaryFile(dir=self._spool_folder)  # noqa: SIM115 (outlives this call)
        memory.seek(0)
        file.write(memory.read())
        return file

    def _run(self, environ: WSGIEnvironment) -> Answer:
        head: list[Any] = []
        chunks = self._app(environ, lambda *args: head.extend(args))  # type: ignore[arg-type]
        try:
            body = b"".join(chunks)
        finally:
            if hasattr(chunks, "close"):
                chunks.close()
        headers = [(name.encode("latin-1"), value.encode("latin-1")) for name, value in head[1]]
        return int(head[0][:3]), headers, body


def _hold_next_request(receive: Any) -> None:
    """Stop reading this connection; gunicorn reads on when it is ready for another request.

    gunicorn 27 resets its parser a moment after the reply has gone. If a quick client's next
    request comes first, the C parser keeps only 64 KiB of it, and the connection is dropped.
    """
    receive.__self__.protocol._pause_reading()


async def _drain(receive: Receive) -> None:
    """Discard a refused body for a moment: most clients read no answer until they have sent it."""
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(_DRAIN_SECONDS):
            while (await receive()).get("more_body"):
                pass


@lru_cache(maxsize=256)
def _environ_key(header: bytes) -> str:
    key = header.decode("latin-1").upper().replace("-", "_")
    return key if key in ("CONTENT_TYPE", "CONTENT_LENGTH") else f"HTTP_{key}"


def _environ(scope: Message) -> WSGIEnvironment:
    path, (host, port) = scope["raw_path"], scope["server"]
    environ = {
        **_CONSTANTS,
        "REQUEST_METHOD": scope["method"],
        "PATH_INFO": (unquote_to_bytes(path) if b"%" in path else path).decode("latin-1"),
        "QUERY_STRING": scope["query_string"].decode("latin-1"),
        "SERVER_NAME": host,
        "SERVER_PORT": str(port),
        "SERVER_PROTOCOL": "HTTP/" + scope["http_version"],
        "wsgi.url_scheme": scope["scheme"],
    }
    for header, value in scope["headers"]:
        environ[_environ_key(header)] = value.decode("latin-1")
    return environ
