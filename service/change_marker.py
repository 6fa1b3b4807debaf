"""A few bytes that the processes on one machine share, to say that something has changed."""

import mmap
import os

from bpserve.service.settings import Settings

_BYTES = 8


class ChangeMarker:
    def __init__(self, settings: Settings, name: str) -> None:
        with (settings.folder("run") / name).open("a+b") as file:
            if file.tell() < _BYTES:
                file.write(bytes(_BYTES))
                file.flush()
            self._memory = mmap.mmap(file.fileno(), _BYTES)

    def read(self) -> bytes:
        return self._memory[:]

    def change(self) -> None:
        self._memory[:] = os.urandom(_BYTES)
