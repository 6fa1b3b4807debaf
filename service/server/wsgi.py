"""From an ASGI request to a WSGI call."""

import sys
from collections.abc import Awaitable, Callable
from functools import lru_cache
from typing import Any
from urllib.parse import unquote_to_bytes
from wsgiref.types import WSGIApplication, WSGIEnvironment

Message = dict[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
Answer = tuple[int, list[tuple[bytes, bytes]], bytes]
"""A status, headers and a body."""

_CONSTANTS = {
    "SERVER_NAME": "localhost",
    "SERVER_PORT": "80",
    "SERVER_PROTOCOL": "HTTP/1.1",
    "wsgi.url_scheme": "http",
    "wsgi.version": (1, 0),
    "wsgi.errors": sys.stderr,
    "wsgi.multithread": True,
    "wsgi.multiprocess": True,
    "wsgi.run_once": False,
}


def environ_of(scope: Message, prefix: str) -> WSGIEnvironment:
    """What varies between requests. A proxy may pass the prefix on, or take it off."""
    raw = scope["raw_path"]
    path = (unquote_to_bytes(raw) if b"%" in raw else raw).decode("latin-1")
    if prefix and f"{path}/".startswith(f"{prefix}/"):
        path = path.removeprefix(prefix) or "/"
    environ = {_key(name): value.decode("latin-1") for name, value in scope["headers"]}
    environ["REQUEST_METHOD"] = scope["method"]
    environ["SCRIPT_NAME"] = prefix
    environ["PATH_INFO"] = path
    environ["QUERY_STRING"] = scope["query_string"].decode("latin-1")
    return environ


@lru_cache(maxsize=256)
def _key(header: bytes) -> str:
    if b"_" in header:  # it would pass for the header with a dash, which a proxy may have checked
        return "bpserve.ignored"
    key = header.decode("latin-1").upper().replace("-", "_")
    return key if key in ("CONTENT_TYPE", "CONTENT_LENGTH") else f"HTTP_{key}"


def call(app: WSGIApplication, environ: WSGIEnvironment) -> Answer:
    head: list[Any] = []
    chunks = app(environ | _CONSTANTS, lambda *args: head.extend(args))  # type: ignore[arg-type]
    try:
        body = b"".join(chunks)
    finally:
        if hasattr(chunks, "close"):
            chunks.close()
    headers = [(name.encode("latin-1"), value.encode("latin-1")) for name, value in head[1]]
    return int(head[0][:3]), headers, body
