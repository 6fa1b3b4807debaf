"""A process of a web worker's own, for bodies that are large or may unpack to be.

Parsing one holds the GIL for up to seconds, which would stop every other caller. A process can
also be ended when its caller has gone, and is all that is lost if memory runs out.
"""

import contextlib
import io
import os
import pickle
import select
import signal
import subprocess
import sys
import threading
from typing import TYPE_CHECKING, Any
from wsgiref.types import WSGIEnvironment

from prometheus_client import values

from bpserve.service import logs
from bpserve.service.server import wsgi
from bpserve.service.settings import Settings
from bpserve.service.spawning import spawn

if TYPE_CHECKING:
    from bpserve.service.operations.recorder import Recorder

_NICENESS = 5  # after small predictions, and before training
_LOOK_SECONDS = 0.1


class Scorer:
    """For one thread. The process starts on first use, and ends with its web worker."""

    def __init__(self, settings: Settings, recorder: "Recorder") -> None:
        self._settings, self._recorder = settings, recorder
        self._process: subprocess.Popen[bytes] | None = None

    def answer(self, environ: WSGIEnvironment) -> wsgi.Answer | None:
        """None if the process died, or was ended because the caller has gone."""
        from bpserve.service.web.bodies import ABANDONED

        if self._process is None or self._process.poll() is not None:
            name = f"scorer{threading.get_native_id()}"
            self._process = spawn(__name__, [name], self._settings, _NICENESS)
        process = self._process
        assert process.stdin is not None
        assert process.stdout is not None
        plain = {key: value for key, value in environ.items() if isinstance(value, str | int)}
        with contextlib.suppress(OSError, EOFError, pickle.UnpicklingError):
            pickle.dump((plain, environ["wsgi.input"].read()), process.stdin)
            process.stdin.flush()
            while not environ[ABANDONED].is_set():
                if select.select([process.stdout], [], [], _LOOK_SECONDS)[0]:
                    reply: tuple[wsgi.Answer, Any] = pickle.load(process.stdout)
                    answer, predictions = reply
                    self._recorder.take_over(predictions)
                    self._recorder.wait_until_caught_up()
                    return answer
        process.kill()
        process.communicate()
        return None


def main(name: str) -> None:
    # A successor takes over this one's files of metrics, which would otherwise pile up.
    values.ValueClass = values.MultiProcessValue(lambda: name)  # type: ignore[no-untyped-call]
    from bpserve.service.app import app_for
    from bpserve.service.operations.service import Service

    logs.configure()
    for number in (signal.SIGINT, signal.SIGTERM):  # its web worker may still need an answer
        signal.signal(number, signal.SIG_IGN)
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)  # what a library prints must not reach the pipe
    app = app_for(service := Service(Settings(), writes_predictions=False))
    with contextlib.suppress(EOFError, pickle.UnpicklingError, BrokenPipeError):
        while True:
            environ, body = pickle.load(sys.stdin.buffer)
            answer = wsgi.call(app, environ | {"wsgi.input": io.BytesIO(body)})
            # This process may be ended at any time, so its web worker keeps the predictions.
            pickle.dump((answer, service.recorder.hand_over()), replies)
            replies.flush()
            del body, answer


if __name__ == "__main__":
    main(sys.argv[1])
