"""Cutting a large text file into parts that the server can read one at a time."""

import codecs
import csv
import gzip
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import IO, cast

PART_BYTES = 4 << 20

_BINARY_OR_JSON = (b"PAR1", b"PK\x03\x04", b"[")


@dataclass(frozen=True)
class Part:
    body: bytes | IO[bytes]
    lines_before: int = 0
    """What to add to a line number in this part to get the line in the file."""


def split(file: IO[bytes], charset: str | None, has_header: bool) -> Iterator[Part]:
    """CSV and JSON Lines are cut between rows. Other formats, and small files, stay whole."""
    is_gzip = file.read(2) == b"\x1f\x8b"
    file.seek(0)
    stream = cast(IO[bytes], gzip.GzipFile(fileobj=file, mode="rb")) if is_gzip else file
    head = stream.read(PART_BYTES)
    start = head.removeprefix(codecs.BOM_UTF8).lstrip()
    first_line = start[: start.find(b"\n") + 1].rstrip()
    is_json_lines = start.startswith(b"{") and first_line.endswith(b"}")
    is_wide = "16" in (encoding := charset or json.detect_encoding(head)) or "32" in encoding
    is_table = bool(first_line) and not start.startswith((*_BINARY_OR_JSON, b"{"))
    if len(head) < PART_BYTES or is_wide or not (is_json_lines or is_table):
        yield Part(file)
        return
    lines = head.splitlines(keepends=True)[:200]
    separator = _separator(lines) if is_table else None
    header = _header(lines, separator) if separator and has_header else b""
    pending, lines_before = head[len(header) :], 0
    while pending:
        more = stream.read(PART_BYTES)
        end = len(pending) if not more else _last_row_end(pending, separator)
        if pending[:end].strip():
            yield Part(header + pending[:end], lines_before)
        lines_before += pending.count(b"\n", 0, end)
        pending = pending[end:] + more


def _separator(lines: list[bytes]) -> str:
    """The mark on most lines; a tie goes to the one least likely to be part of a cell."""
    return max("\t;|,", key=lambda mark: sum(mark.encode() in line for line in lines))


def _header(lines: list[bytes], separator: str) -> bytes:
    """Up to the end of the first row about as full as the rows below; titles come along."""
    reader = csv.reader([line.decode("latin-1") for line in lines], delimiter=separator)
    rows = [(sum(bool(cell.strip()) for cell in cells), reader.line_num) for cells in reader]
    usual = sorted(filled for filled, _ in rows)[len(rows) // 2]
    return b"".join(lines[: next(line for filled, line in rows if filled >= max(usual, 1))])


def _last_row_end(data: bytes, separator: str | None) -> int:
    """After the last line end that is outside a quoted cell; 0 if there is none."""
    end = data.rfind(b"\n") + 1
    if separator is None or b'"' not in data:
        return end
    # Only a quote at the start of a cell opens it: the one in `a 5" nail` is just text.
    quoted = rf'(?:^|(?<=[{separator}])) *"(?:[^"]++|"")*+(?:"|\Z)'.encode()
    spanning = [cell.span() for cell in re.finditer(quoted, data, re.M) if b"\n" in cell[0]]
    for start, stop in reversed(spanning):
        if start < end <= stop:
            end = data.rfind(b"\n", 0, start) + 1
    return end
