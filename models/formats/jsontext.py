"""Reading JSON and JSON Lines."""

from typing import Any

import msgspec

from bpserve.models.errors import InputError
from bpserve.models.formats.parsed import Parsed
from bpserve.models.formats.text import Bytes, occurrences
from bpserve.models.limits import Limits
from bpserve.models.table.columns import Table

_decode = msgspec.json.Decoder().decode


def parse_json(data: Bytes, what: str = "The body") -> Any:
    try:
        return _decode(data)
    except (ValueError, RecursionError):
        pass
    import pydantic_core

    try:  # a third slower, but it takes the NaN that Python's json module writes
        return pydantic_core.from_json(data, allow_inf_nan=True)
    except ValueError as error:
        if "recursion limit" in str(error):
            raise InputError("limit_exceeded", f"{what} has too many levels of nesting.") from None
        is_table = what == "The body" and data.lstrip()[:1] not in b"{["
        hint = " For a CSV file, send Content-Type: text/csv." * is_table
        raise InputError("malformed_body", f"{what} is not valid JSON: {error}.{hint}") from None


def check_containers(data: Bytes, limits: Limits) -> None:
    """Before parsing, which makes 64 bytes of each `{}`."""
    most = limits.containers
    if len(data) > most and (found := occurrences(data, b"{") + occurrences(data, b"[")) > most:
        raise InputError(
            "limit_exceeded",
            f"Too many JSON objects and lists: {found:,}, where the limit is {most:,} (one for "
            "every 16 bytes that a body may have). Send smaller batches.",
        )


def read_json_lines(data: Bytes, limits: Limits) -> Parsed:
    check_containers(data, limits)
    lines, records = [], []
    for number, line in enumerate(bytes(data).splitlines(), 1):
        if line.strip():
            lines.append(number)
            records.append(parse_json(line, f"Line {number}"))
    return Parsed(Table.from_records(records, limits), lines=lines)
