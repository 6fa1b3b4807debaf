"""Which format some bytes are in, and the options that came with them."""

from pathlib import PurePath
from typing import IO, Any, Literal

import msgspec

Format = Literal["json", "jsonl", "csv", "parquet", "xlsx"]

_EXTENSIONS: dict[str, Format] = {
    ".json": "json",
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".csv": "csv",
    ".tsv": "csv",
}


class Source(msgspec.Struct, frozen=True):
    format: Format
    options: dict[str, Any]
    """From the query string, the content type's charset, and the `options` part."""


def format_by_name(filename: str) -> Format | None:
    return _EXTENSIONS.get(PurePath(filename.lower().removesuffix(".gz")).suffix)


def format_by_content(file: IO[bytes]) -> Format:
    head = file.read(1 << 20)
    file.seek(0)
    if head.startswith(b"PAR1"):
        return "parquet"
    if head.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return "xlsx"
    first, _, rest = head.lstrip(b"\xef\xbb\xbf \t\r\n").partition(b"\n")
    if first.startswith(b"{") and first.rstrip().endswith(b"}"):
        return "jsonl" if rest.strip() or b'"records"' not in first else "json"
    return (
        "json"
        if first[:1] == b"{" or first.replace(b" ", b"")[:2].strip() in (b"[", b"[{", b"[]")
        else "csv"
    )
