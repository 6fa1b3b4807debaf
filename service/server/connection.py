"""What uvicorn's HTTP connection lacks: an end to silence, a bound on headers, the body of a
request that offers an upgrade, and a reply in one packet."""

import asyncio
import re
from typing import Any, ClassVar

import msgspec
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from bpserve.service.problems import problem

_MOST_HEAD_BYTES = 64 << 10
_LOOKS = 5  # in the time that a caller may be silent
_UPGRADE = re.compile(rb"\r\nupgrade:[^\r]*", re.I)


class _Joining:
    """A transport that holds a reply's head for its body, which saves a system call."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self._transport, self._head = transport, b""
        self.is_closing = transport.is_closing

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    def write(self, data: bytes) -> None:
        if head := self._head:
            self._head = b""
            self._transport.writelines((head, data))
        elif data.startswith(b"HTTP/1.1 200"):
            self._head = data
        else:
            self._transport.write(data)

    def flush(self) -> None:
        if self._head:
            self.write(b"")

    def close(self) -> None:
        self.flush()
        self._transport.close()


class Connection(HttpToolsProtocol):
    stall_seconds: ClassVar[float]

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self.transport = self._joining = _Joining(transport)  # type: ignore[assignment]
        self._head_bytes = self._unsent = 0
        self._silent_seconds = 0.0
        self._look_seconds = min(self.stall_seconds, self.timeout_keep_alive or 1) / _LOOKS
        self._timer = self.loop.call_later(self._look_seconds, self._look)

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._silent_seconds, cycle = 0, self.cycle
        if cycle is not None and cycle.more_body:
            super().data_received(data)
            return
        if data.find(b"pgrade:", 0, end := data.find(b"\r\n\r\n") % (len(data) + 1)) > 0:
            # Java's client offers HTTP/2 with each request, and httptools would skip the body.
            data = _UPGRADE.sub(b"", data[:end]) + data[end:]
        if self._head_bytes + end > _MOST_HEAD_BYTES:
            self._refuse(
                "headers_too_large", f"The URL and headers pass {_MOST_HEAD_BYTES:,} bytes."
            )
            return
        super().data_received(data)
        self._head_bytes = self._head_bytes + len(data) if self.cycle is cycle else 0

    def on_response_complete(self) -> None:
        self._joining.flush()  # a reply to HEAD has no body
        self._silent_seconds = 0
        # Otherwise it would only set a timer, which costs a twentieth of a small prediction.
        if self.pipeline or self.flow.read_paused:
            super().on_response_complete()

    def shutdown(self) -> None:
        """A connection that has only just been accepted is about to bring a request."""
        if self.cycle is None or self._head_bytes:
            self.loop.call_later(0.5, super().shutdown)
        else:
            super().shutdown()

    def _look(self) -> None:
        cycle, unsent = self.cycle, self.transport.get_write_buffer_size()
        is_receiving = self._head_bytes or (
            cycle and cycle.more_body and not cycle.response_started
        )
        is_idle = cycle is not None and cycle.response_complete and not (is_receiving or unsent)
        is_callers_turn = cycle is None or is_receiving or is_idle or 0 < unsent == self._unsent
        silence, self._unsent = self._silent_seconds, unsent
        self._silent_seconds = silence + self._look_seconds if is_callers_turn else 0
        self._timer = self.loop.call_later(self._look_seconds, self._look)
        allowed = self.timeout_keep_alive if is_idle else self.stall_seconds
        if not is_callers_turn or silence < allowed:
            return
        if is_idle:
            self.transport.close()
        elif is_receiving and not self.transport.is_closing():
            seconds = f"{self.stall_seconds:g} seconds (BPSERVE_STALL_SECONDS)"
            self._refuse("request_timeout", f"The rest of the request did not come in {seconds}.")
        else:
            self.transport.abort()

    def _refuse(self, code: str, detail: str) -> None:
        described: dict[str, Any] = dict(problem(code, detail))
        body = msgspec.json.encode(described)
        head = (
            f"HTTP/1.1 {described['status']} {described['title']}\r\nconnection: close\r\n"
            f"content-type: application/problem+json\r\ncontent-length: {len(body)}\r\n\r\n"
        )
        self.transport.write(head.encode() + body)
        self.transport.close()
