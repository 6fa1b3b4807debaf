"""Running the app under gunicorn, beside its trainers."""

import gc
import os
import shutil
import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gunicorn.app.base import BaseApplication
from gunicorn.arbiter import Arbiter
from gunicorn.glogging import Logger
from gunicorn.workers.gasgi import ASGIWorker

from bpserve.service import blocking, logs
from bpserve.service.jobs.supervisor import Supervisor
from bpserve.service.settings import Settings

if TYPE_CHECKING:
    from bpserve.service.operations.service import Service

_GRACEFUL_SECONDS = 8  # Docker allows ten


def serve(settings: Settings) -> None:
    # Both are read when their libraries load, which is why the app is imported late.
    for name in ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ[name] = "1"
    memory = Path("/dev/shm")  # memory-mapped files on a full disk would kill a worker
    scratch = tempfile.mkdtemp(
        prefix="bpserve-", dir=memory if os.access(memory, os.W_OK) else None
    )
    supervisor, master = Supervisor(settings), os.getpid()
    os.environ["PROMETHEUS_MULTIPROC_DIR"] = scratch
    try:
        supervisor.replenish()
        _Arbiter(_Application(settings, scratch), supervisor).run()
    finally:
        if os.getpid() == master:  # workers are forks, and leave through here too
            supervisor.stop()
            shutil.rmtree(scratch, ignore_errors=True)


class _Application(BaseApplication):  # type: ignore[misc]
    service: "Service"

    def __init__(self, settings: Settings, scratch: str) -> None:
        self._settings, self._scratch = settings, scratch
        super().__init__()

    def load_config(self) -> None:
        settings = self._settings
        host = f"[{settings.host}]" if ":" in settings.host else settings.host
        options = {
            "bind": f"{host}:{settings.port}",
            "workers": settings.workers,
            "worker_class": _Worker,
            "logger_class": _Logger,
            "preload_app": True,
            "asgi_lifespan": "off",
            "timeout": 60,
            "graceful_timeout": _GRACEFUL_SECONDS,
            "keepalive": 75,  # longer than a load balancer's, so that it closes first
            "worker_tmp_dir": self._scratch,
            "control_socket_disable": True,
            "limit_request_line": 8190,
            "when_ready": lambda arbiter: logs.log("listening", url=str(arbiter.LISTENERS[0])),
        }
        for name, value in options.items():
            self.cfg.set(name, value)

    def load(self) -> Any:
        from bpserve.service.app import create_app
        from bpserve.service.server.bridge import Bridge

        app = create_app(self._settings)
        self.service = app.extensions["bpserve"]
        # Freeing one large block teaches glibc to keep such memory. Otherwise each large request
        # maps its buffers anew, and page faults take a third of its time.
        bytes(30 << 20)
        gc.freeze()  # the collector then leaves alone the pages that workers share
        gc.set_threshold(3_000)
        sys.setswitchinterval(0.001)  # a busy thread hands the loop its turn sooner
        return Bridge(app, self._settings)


class _Arbiter(Arbiter):  # type: ignore[misc]
    def __init__(self, application: _Application, supervisor: Supervisor) -> None:
        self._supervisor = supervisor
        super().__init__(application)

    def manage_workers(self) -> None:
        super().manage_workers()
        self._supervisor.replenish()


class _Worker(ASGIWorker):  # type: ignore[misc]
    def run(self) -> None:
        blocking.claim_this_thread()
        super().run()

    def handle_exit_signal(self) -> None:
        """Finish the requests in hand, but do not wait for idle keep-alive connections."""
        super().handle_exit_signal()
        self.app.service.stopping.set()  # a waiting /train answers 202
        self.loop.call_later(0.2, self._quit_when_idle)

    def handle_quit_signal(self) -> None:
        self.app.service.stopping.set()
        super().handle_quit_signal()

    def _quit_when_idle(self) -> None:
        if self.asgi.in_flight:
            self.loop.call_later(0.1, self._quit_when_idle)
        else:
            self.handle_quit_signal()


class _Logger(Logger):  # type: ignore[misc]
    def setup(self, cfg: Any) -> None:
        logs.configure()
