"""What each process on this machine has answered but not yet stored, in a file that all can see."""

import fcntl
import mmap
import struct
import time
import uuid
from pathlib import Path

from bpserve.service.change_marker import ChangeMarker
from bpserve.service.settings import Settings
from bpserve.service.store.prediction_log import clock

_STATE = struct.Struct("qq")  # the time of its oldest prediction, and how many there are
_LONGEST_WAIT_SECONDS = 5
_LOOK_SECONDS = 0.002


class Backlogs:
    def __init__(self, settings: Settings) -> None:
        self._folder = settings.folder("backlogs")
        self.hurry = ChangeMarker(settings, "hurry")
        """Changes when someone is waiting for the writers."""

    def open_own(self) -> None:
        """The file stays locked for as long as this process lives."""
        name = uuid.uuid4().hex
        with (self._folder / f".{name}").open("w+b", buffering=0) as file:
            file.write(bytes(_STATE.size))
            fcntl.flock(file, fcntl.LOCK_EX)
            self._own = mmap.mmap(file.fileno(), _STATE.size)  # which holds the file open
        (self._folder / f".{name}").rename(self._folder / name)

    def publish(self, oldest: int, count: int) -> None:
        _STATE.pack_into(self._own, 0, oldest, count)

    def wait(self) -> None:
        """Until what has been answered so far is stored. As a rule, it already is."""
        asked, deadline = clock.now(), time.monotonic() + _LONGEST_WAIT_SECONDS
        for path in self._folder.glob("[!.]*"):
            while time.monotonic() < deadline:
                is_alive, oldest, count = _read(path)
                if not (is_alive and count and oldest <= asked):
                    break
                self.hurry.change()
                time.sleep(_LOOK_SECONDS)

    def collect_lost(self) -> int:
        """How many predictions died with their processes since anyone last asked."""
        lost = 0
        for path in self._folder.glob("[!.]*"):
            is_alive, _, count = _read(path)
            if not is_alive:
                try:
                    path.unlink()
                except FileNotFoundError:  # another process has counted them
                    continue
                lost += count
        return lost


def _read(path: Path) -> tuple[bool, int, int]:
    try:
        with path.open("rb", buffering=0) as file:
            oldest, count = _STATE.unpack(file.read())
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError:
        return True, oldest, count
    except FileNotFoundError:
        return False, 0, 0
    return False, oldest, count
