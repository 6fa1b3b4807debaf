"""Starting trainer processes, and starting them again when they die."""

import os
import signal
import subprocess
import sys
import threading
import time

from pydantic import SecretStr

from bpserve.service.logs import log
from bpserve.service.settings import Settings

_STOP_SECONDS = 5
_NICENESS = 10  # predictions come first


class Supervisor:
    def __init__(self, settings: Settings) -> None:
        self._count = settings.trainers
        self._trainers: list[subprocess.Popen[bytes]] = []
        self._environment = dict(os.environ)
        for name, value in settings.model_dump(exclude_none=True).items():
            text = value.get_secret_value() if isinstance(value, SecretStr) else str(value)
            self._environment[f"BPSERVE_{name.upper()}"] = text

    def replenish(self) -> None:
        alive = [trainer for trainer in self._trainers if trainer.poll() is None]
        if len(alive) < len(self._trainers):
            log("restarting a trainer")
        # Spawned, since DBOS and BLAS threads do not survive a fork. -P keeps the working folder
        # off the import path.
        command = [sys.executable, "-P", "-m", "bpserve.service.jobs.trainer", str(os.getpid())]
        while len(alive) < self._count:
            alive.append(subprocess.Popen(command, env=self._environment, preexec_fn=_step_back))
        self._trainers = alive

    def stop(self) -> None:
        """Each trainer puts its job back in the queue."""
        trainers, self._trainers, self._count = self._trainers, [], 0
        for trainer in trainers:
            trainer.terminate()
        deadline = time.monotonic() + _STOP_SECONDS
        for trainer in trainers:
            try:
                trainer.wait(max(deadline - time.monotonic(), 0))
            except subprocess.TimeoutExpired:
                trainer.kill()

    def run(self) -> None:
        """Supervise until SIGTERM or Ctrl-C."""
        stopping = threading.Event()
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, lambda *_: stopping.set())
        while not stopping.is_set():
            self.replenish()
            stopping.wait(0.5)
        self.stop()


def _step_back() -> None:
    os.nice(_NICENESS)
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # on Ctrl-C, the supervisor stops it in good order
