"""The ASGI app: it receives each body whole, so that a slow caller holds no thread."""

import asyncio
import contextlib
import io
import tempfile
from typing import IO
from wsgiref.types import WSGIEnvironment

from flask import Flask

from bpserve.service.server.fast_path import FastPath
from bpserve.service.server.pools import Pools
from bpserve.service.server.wsgi import Message, Receive, Send, environ_of
from bpserve.service.settings import MIB, Settings
from bpserve.service.web.access import denial
from bpserve.service.web.bodies import BODY_FAULT, BODY_RECEIVED, body_limit, too_large

_IN_MEMORY_BYTES = MIB
_DRAIN_SECONDS = 5


class AsgiApp:
    def __init__(self, app: Flask, settings: Settings) -> None:
        self._settings, self._prefix = settings, settings.path_prefix
        self.fast_path, self._pools = FastPath(app), Pools(app, settings)
        self._spool_folder = settings.folder("spool")

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        environ = environ_of(scope, self._prefix)
        try:
            if not await self._receive(environ, receive):
                return
            answer = await self.fast_path.answer(environ) or await self._pools.answer(
                environ, receive
            )
        finally:
            try:
                environ["wsgi.input"].close()
            except OSError:  # on a full disk its buffer cannot be flushed, but it does close
                pass
        if answer is None:
            return
        status, headers, body = answer
        is_unread = BODY_FAULT in environ
        if is_unread:
            headers.append((b"connection", b"close"))
        await send({"type": "http.response.start", "status": status, "headers": headers})
        await send({"type": "http.response.body", "body": body, "more_body": is_unread})
        if is_unread:
            await _drain(receive)
            await send({"type": "http.response.body"})

    async def _receive(self, environ: WSGIEnvironment, receive: Receive) -> bool:
        """Put the body, or why it is refused, in `environ`. False if the caller has gone."""
        file = environ["wsgi.input"] = io.BytesIO()
        limit = body_limit(environ, self._settings)
        size, declared = 0, int(environ.get("CONTENT_LENGTH") or 0)
        fault: Exception | None = None
        if environ.pop("HTTP_TRANSFER_ENCODING", None) or declared > _IN_MEMORY_BYTES:
            fault = denial(environ, self._settings)  # strangers may not fill the disk
        if fault is None and declared > limit:
            fault = too_large(limit)
        try:
            while fault is None:
                message = await receive()
                if message["type"] != "http.request":
                    return False
                chunk = message["body"]
                if size <= _IN_MEMORY_BYTES < size + len(chunk):
                    file = self._spill(environ)  # type: ignore[assignment]
                size += len(chunk)
                if size > limit:
                    fault = too_large(limit)
                file.write(chunk)
                if not message["more_body"]:
                    break
            file.seek(0)
        except OSError as error:
            fault = error
        if fault is not None:
            environ[BODY_FAULT] = fault
        environ["CONTENT_LENGTH"], environ[BODY_RECEIVED] = str(size), size
        return True

    def _spill(self, environ: WSGIEnvironment) -> IO[bytes]:
        so_far = environ["wsgi.input"].getvalue()
        file = environ["wsgi.input"] = tempfile.TemporaryFile(dir=self._spool_folder)  # noqa: SIM115
        file.write(so_far)
        return file


async def _drain(receive: Receive) -> None:
    """Discard a refused body for a moment: most clients read no answer until they have sent it."""
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(_DRAIN_SECONDS):
            while (await receive()).get("more_body"):
                pass
