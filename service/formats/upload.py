"""A request body that has been received but not parsed."""

import hashlib
from dataclasses import dataclass
from typing import IO

import msgspec

from bpserve.models.formats.source import Source


@dataclass(slots=True)
class Upload:
    source: Source
    file: IO[bytes]
    """Already decompressed."""
    size: int
    filename: str = ""

    def read(self) -> bytes:
        self.file.seek(0)
        return self.file.read()

    def digest(self) -> str:
        self.file.seek(0)
        digest = hashlib.sha256(msgspec.json.encode(self.source, order="sorted"))
        while chunk := self.file.read(1 << 20):
            digest.update(chunk)
        return digest.hexdigest()
