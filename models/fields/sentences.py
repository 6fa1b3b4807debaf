"""What the core asks of a pretrained sentence encoder."""

from collections.abc import Sequence
from typing import Protocol

from bpserve.models.arrays import Floats
from bpserve.models.errors import InputError


class SentenceEncoder(Protocol):
    @property
    def name(self) -> str: ...
    @property
    def checksum(self) -> str: ...
    @property
    def width(self) -> int: ...
    def embed(self, texts: Sequence[str]) -> Floats: ...


def no_sentence_encoder() -> SentenceEncoder:
    raise InputError("encoder_unavailable", "No sentence encoder was given.")
