"""From bytes in a declared encoding to UTF-8."""

import codecs
import json

import numpy as np

from bpserve.models.errors import quote
from bpserve.models.formats.parsed import unreadable

Bytes = bytes | bytearray

_SHORT_BYTES = 8 << 10
_BLOCK_BYTES = 1 << 20
_FOR_HOST_NAMES = ("punycode", "idna")  # Python decodes these in quadratic time


def to_utf8(data: Bytes, charset: str | None) -> Bytes:
    """With no charset given, a byte-order mark decides, and UTF-8 is the default."""
    encoding = charset or json.detect_encoding(data)
    if encoding == "utf-8" and data.isascii():
        return data
    try:
        if codecs.lookup(encoding).name in _FOR_HOST_NAMES:
            raise LookupError
        return data.decode(encoding).removeprefix("\ufeff").encode()
    except UnicodeDecodeError as error:
        raise unreadable(
            f"the file's encoding is not {encoding.removesuffix('-sig').upper()}. Save it as "
            "UTF-8, or name its encoding with the option charset, such as charset=windows-1252 "
            "or charset=gbk.",
            data.count(b"\n", 0, error.start) + 1,
        ) from None
    except (LookupError, ValueError):
        raise unreadable(f"The charset {quote(charset)} is not a known text encoding.") from None


def occurrences(data: Bytes, byte: bytes) -> int:
    """As `bytes.count`, but twenty times as fast on a large body."""
    if len(data) < _SHORT_BYTES:
        return data.count(byte)
    array = np.frombuffer(data, np.uint8)
    starts = range(0, len(array), _BLOCK_BYTES)
    return sum(int(np.count_nonzero(array[at : at + _BLOCK_BYTES] == byte[0])) for at in starts)
