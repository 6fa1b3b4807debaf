"""A web worker: uvicorn under gunicorn, and how it stops."""

import asyncio
import contextlib
import os
import signal
import socket
from functools import partial
from types import FrameType
from typing import Any

import uvicorn
from uvicorn_worker import UvicornWorker

from bpserve.service import logs
from bpserve.service.operations.service import Service
from bpserve.service.server.connection import Connection

FINISH_SECONDS = 6  # for the requests in hand; with the default drain, within Docker's ten


class Worker(UvicornWorker):  # type: ignore[misc]
    CONFIG_KWARGS: dict[str, Any] = {  # noqa: RUF012 (as the base class declares it)
        "loop": "uvloop",
        "http": Connection,
        "ws": "none",
        "interface": "asgi3",
        "lifespan": "off",
        "access_log": False,
        "proxy_headers": False,
        "server_header": False,
        "timeout_graceful_shutdown": FINISH_SECONDS,
    }

    def run(self) -> None:
        logs.configure()
        service: Service = self.app.service
        Connection.stall_seconds = service.settings.stall_seconds
        self.config.app = self.wsgi
        server = _Server(self.config, service)
        self.wsgi.fast_path.requests_in_hand = server.server_state.tasks
        service.recorder.start()
        try:
            server.run([listener.sock for listener in self.sockets])
        finally:
            service.close()


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, service: Service) -> None:
        super().__init__(config)
        self._service, self._parent = service, os.getppid()
        self._drain_seconds = service.settings.drain_seconds
        signal.signal(signal.SIGQUIT, self.handle_exit)  # gunicorn's word for Ctrl-C

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        self.should_exit = True
        if sig != signal.SIGTERM:
            self._drain_seconds = 0

    async def on_tick(self, counter: int) -> bool:
        if os.getppid() != self._parent:
            self.handle_exit(signal.SIGQUIT, None)
        return await super().on_tick(counter)

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """Turn unready and go on answering, so that a proxy has time to notice; then close."""
        self._service.stopping.set()
        self.server_state.lame_duck = True  # each reply now closes its connection
        for connection in list(self.server_state.connections):
            connection.retire(within=self._drain_seconds)
        await asyncio.sleep(self._drain_seconds)
        await self._stop_listening(sockets or [])
        await super().shutdown()

    async def _stop_listening(self, sockets: list[socket.socket]) -> None:
        """Closing a listener resets the connections that the kernel has already accepted for it."""
        accepted = []
        for listener, server in zip(sockets, self.servers, strict=True):
            with contextlib.suppress(OSError):
                while True:
                    accepted.append(listener.accept()[0])
            server.close()
            listener.close()
        protocol = partial(Connection, self.config, self.server_state, {})
        for one in accepted:
            await asyncio.get_running_loop().connect_accepted_socket(protocol, one)
