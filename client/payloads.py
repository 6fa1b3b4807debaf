"""Turning records, DataFrames and files into request bodies."""

import contextlib
import json
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from datetime import date, time, timedelta
from decimal import Decimal
from itertools import islice
from pathlib import Path
from typing import IO, Any, Protocol
from uuid import UUID


class DataFrame(Protocol):
    def to_dict(self, orient: Any) -> Any: ...


Data = Iterable[Mapping[str, Any]] | DataFrame | str | os.PathLike[str] | IO[bytes]
"""Records, a pandas DataFrame, a file's path, or a file opened in binary mode."""

UNKNOWN_FORMAT = "application/octet-stream"


@dataclass(frozen=True)
class Payload:
    body: bytes | IO[bytes]
    media_type: str
    params: dict[str, Any] = field(default_factory=dict)

    def rewound(self) -> bytes | IO[bytes]:
        if not isinstance(self.body, bytes):
            self.body.seek(0)
        return self.body


def _plain(value: Any) -> Any:
    """NumPy's and pandas' values as Python's, without importing either."""
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, timedelta):
        return _iso_duration(value)
    if getattr(getattr(value, "dtype", None), "kind", "") == "m":
        return value.astype("timedelta64[us]").tolist()  # nanoseconds would become a bare number
    if isinstance(value, Decimal):  # as text, its point could be taken for a thousands separator
        return int(value) if value.is_finite() and value == int(value) else float(value)
    if isinstance(value, UUID) or type(value).__name__ in ("Interval", "Period"):
        return str(value)
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    raise TypeError(f"A {type(value).__name__} cannot be sent as JSON.")


def _iso_duration(value: timedelta) -> str:
    size = abs(value)
    nanoseconds = 1000 * size.microseconds + getattr(size, "nanoseconds", 0)  # pandas has them
    seconds = f"{86_400 * size.days + size.seconds}.{nanoseconds:09}".rstrip("0").rstrip(".")
    return f"{'-' if value.days < 0 else ''}PT{seconds}S"


def encode(document: object) -> bytes:
    """Infinities are written as they are, so that the server refuses them by name."""
    return json.dumps(document, default=_plain, separators=(",", ":")).encode()


def json_payload(records: list[Any], options: Mapping[str, Any], key: str = "records") -> Payload:
    return Payload(encode({**options, key: records}), "application/json")


def file_payload(
    body: bytes | IO[bytes], options: Mapping[str, Any], media_type: str = UNKNOWN_FORMAT
) -> Payload:
    """The server takes the options from the query, and can tell the format from the content."""
    params: dict[str, Any] = {}
    for key, value in options.items():
        if isinstance(value, Mapping):
            params |= {f"{key}.{inner}": _text(item) for inner, item in value.items()}
        else:
            params[key] = _text(value)
    return Payload(body, media_type, params)


def _text(value: Any) -> str:
    return value if isinstance(value, str) else encode(value).decode()


def is_file(data: Data) -> bool:
    return isinstance(data, str | os.PathLike) or hasattr(type(data), "read")


@contextlib.contextmanager
def opened(data: Any) -> Iterator[IO[bytes]]:
    """The file, at its start and able to seek, so that a request can be sent again."""
    with contextlib.ExitStack() as stack:
        if isinstance(data, str | os.PathLike):
            data = stack.enter_context(Path(data).open("rb"))
        if not data.seekable() or data.tell():
            pipe, data = data, stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(pipe, data)
            data.seek(0)
        yield data


@contextlib.contextmanager
def whole(data: Data, options: Mapping[str, Any], key: str = "records") -> Iterator[Payload]:
    if is_file(data):
        with opened(data) as file:
            yield file_payload(file, options)
    else:
        yield json_payload(list(records_of(data)), options, key)


def records_of(data: Any) -> Iterator[Any]:
    if hasattr(data, "iloc"):
        for start in range(0, len(data), 10_000):
            yield from data.iloc[start : start + 10_000].to_dict("records")
    elif isinstance(data, Mapping):
        raise TypeError("Pass a list of records, not one record.")
    else:
        yield from data


def in_batches(records: Iterator[Any], most: int, most_bytes: int) -> Iterator[list[Any]]:
    batch = list(islice(records, min(most, 200)))
    size = min(most, max(1, most_bytes * len(batch) // len(encode(batch))))
    batch += islice(records, max(size - len(batch), 0))
    yield batch
    while batch := list(islice(records, size)):
        yield batch
