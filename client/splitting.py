"""Cutting a text file into parts that the server can read one at a time.

The server says what the format and the separator are and where the header ends, and is told the
same with each part. So the two cannot disagree, whatever a part's own rows look like.
"""

import codecs
import gzip
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import IO, Any, cast

from bpserve.client.errors import BpserveError
from bpserve.client.payloads import UNKNOWN_FORMAT
from bpserve.client.rows import count_lines, count_records, end_of_lines, whole_rows

PART_BYTES = 4 << 20

# The server sees the longer of these. It judges a file by 64 KiB and by 60 rows.
_START_CHARACTERS = 128 << 10
_START_LINES = 1000
_MEDIA_TYPES = {"csv": "text/csv", "jsonl": "application/x-ndjson"}
_KEEP_BAD_BYTES = "surrogateescape"  # for the server to refuse by line


@dataclass(frozen=True)
class Part:
    body: bytes | IO[bytes]
    media_type: str = UNKNOWN_FORMAT
    layout: dict[str, Any] | None = None
    records: int | None = None
    """None for a format that the client does not read."""
    lines_before: int = 0
    """What to add to a line number in this part to get the line in the file."""


def split(
    file: IO[bytes], charset: str | None, ask_server: Callable[[bytes], dict[str, Any]]
) -> Iterator[Part]:
    """CSV and JSON Lines are cut between rows. Other formats, and small files, stay whole."""
    is_gzip = file.read(2) == b"\x1f\x8b"
    file.seek(0)
    stream = cast(IO[bytes], gzip.GzipFile(fileobj=file, mode="rb")) if is_gzip else file
    head = stream.read(PART_BYTES)
    encoding = charset or json.detect_encoding(head)
    try:
        "".encode(encoding)  # refuses the codecs that are not for text
        decode = codecs.getincrementaldecoder(encoding)(_KEEP_BAD_BYTES).decode
        text = "" if head.startswith((b"PAR1", b"PK\x03\x04")) else decode(head)
        lines = _start(text)
        start = lines.encode(encoding, _KEEP_BAD_BYTES)
    except (LookupError, ValueError):
        lines = ""  # the server will say what is wrong
    found = ask_server(start) if lines else {}
    layout = found.get("layout")
    if layout is None and found.get("format") != "jsonl":
        yield Part(file)
        return
    media_type, separator = _MEDIA_TYPES[found["format"]], layout["separator"] if layout else None
    header_end = end_of_lines(text, layout["header_lines"]) if layout else 0
    header = text[: header_end or text.startswith("\ufeff")]
    pending, lines_before, is_whole = text[len(header) :], 0, True
    try:
        # Reading more each time keeps a row that never ends from being scanned again and again.
        while more := stream.read(max(PART_BYTES, len(pending) // 2)):
            end, records = whole_rows(pending.removesuffix("\r"), separator)  # "\n" may follow
            if records:
                body = (header + pending[:end]).encode(encoding, _KEEP_BAD_BYTES)
                yield Part(body, media_type, layout, records, lines_before)
            lines_before += count_lines(pending[:end])
            pending, is_whole = pending[end:] + decode(more), False
        pending += decode(b"", True)
        records = count_records(pending, separator)
        if is_whole:
            yield Part(file, media_type, layout, records)
        elif records:
            body = (header + pending).encode(encoding, _KEEP_BAD_BYTES)
            yield Part(body, media_type, layout, records, lines_before)
    except UnicodeError as error:
        raise BpserveError(f"The file's encoding is not {encoding}: {error}") from None


def _start(text: str) -> str:
    """The first lines, and nothing of a line that may go on."""
    whole = max(text.rfind(end, 0, _START_CHARACTERS) for end in "\r\n") + 1
    return text[: max(whole, end_of_lines(text, _START_LINES))]
