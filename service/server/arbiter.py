"""Running the app under gunicorn, beside its trainers."""

import gc
import math
import os
import shutil
import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Any

from gunicorn.app.base import BaseApplication
from gunicorn.arbiter import Arbiter
from gunicorn.glogging import Logger

from bpserve.service import logs
from bpserve.service.settings import Settings

if TYPE_CHECKING:
    from bpserve.service.jobs.supervisor import Supervisor


def serve(settings: Settings) -> None:
    # These are read when their libraries load, which is why the rest is imported late.
    for name in ("OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ[name] = "1"
    memory = Path("/dev/shm")  # memory-mapped files on a full disk would kill a worker
    scratch = tempfile.mkdtemp(
        prefix="bpserve-", dir=memory if os.access(memory, os.W_OK) else None
    )
    os.environ["PROMETHEUS_MULTIPROC_DIR"] = scratch
    from bpserve.service.jobs.supervisor import Supervisor

    supervisor, master = Supervisor(settings), os.getpid()
    try:
        supervisor.tend()
        _Arbiter(_Application(settings, scratch), supervisor).run()
    finally:
        if os.getpid() == master:  # workers are forks, and leave through here too
            supervisor.stop()
            shutil.rmtree(scratch, ignore_errors=True)


class _Application(BaseApplication):  # type: ignore[misc]
    def __init__(self, settings: Settings, scratch: str) -> None:
        self._settings, self._scratch = settings, scratch
        super().__init__()

    def load_config(self) -> None:
        from bpserve.service.operations.recorder import CLOSING_SECONDS
        from bpserve.service.server.worker import FINISH_SECONDS, Worker

        settings = self._settings
        host = f"[{settings.host}]" if ":" in settings.host else settings.host
        options = {
            "bind": f"{host}:{settings.port}",
            "workers": settings.workers,
            "worker_class": Worker,
            "logger_class": _Logger,
            "preload_app": True,
            "timeout": 60,
            "graceful_timeout": math.ceil(settings.drain_seconds)
            + FINISH_SECONDS
            + CLOSING_SECONDS
            + 1,
            "keepalive": settings.keep_alive_seconds,
            "worker_tmp_dir": self._scratch,
            "control_socket_disable": True,
            "when_ready": lambda arbiter: logs.log("listening", url=str(arbiter.LISTENERS[0])),
        }
        for name, value in options.items():
            self.cfg.set(name, value)

    def load(self) -> Any:
        from bpserve.service.app import create_app
        from bpserve.service.server.asgi import AsgiApp

        app = create_app(self._settings)
        self.service = app.extensions["bpserve"]
        # Freeing one large block teaches glibc to keep such memory. Otherwise each large request
        # maps its buffers anew, and page faults take a third of its time.
        bytes(30 << 20)
        gc.freeze()  # the collector then leaves alone the pages that workers share
        gc.set_threshold(3_000)
        sys.setswitchinterval(0.001)  # a busy thread hands the loop its turn sooner
        return AsgiApp(app, self._settings)


class _Arbiter(Arbiter):  # type: ignore[misc]
    def __init__(self, application: _Application, supervisor: "Supervisor") -> None:
        self._supervisor = supervisor
        super().__init__(application)

    def manage_workers(self) -> None:
        super().manage_workers()
        self._supervisor.tend()

    def stop(self, graceful: bool = True) -> None:
        self._supervisor.ask_to_stop()  # now, since a long drain may end in SIGKILL
        super().stop(graceful)


class _Logger(Logger):  # type: ignore[misc]
    def setup(self, cfg: Any) -> None:
        logs.configure()
