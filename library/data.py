"""Reading what a Python program holds: records, a DataFrame or a file."""

import gzip
import io
import os
import zlib
from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import chain
from pathlib import Path
from typing import IO, Any

import numpy as np

from bpserve.models.errors import InputError, quote
from bpserve.models.formats.jsontext import parse_json
from bpserve.models.formats.parsed import Expected, Parsed
from bpserve.models.formats.reading import Body, with_decimal
from bpserve.models.formats.source import Source, format_by_content, format_by_name
from bpserve.models.limits import Limits
from bpserve.models.options import FileOptions
from bpserve.models.table.columns import Column, Table

Data = Iterable[Mapping[str, Any]] | str | os.PathLike[str] | IO[bytes] | Any
"""Records, a pandas DataFrame, a file's path, or a file opened in binary mode."""

_SCALARS = {str, int, float, bool, type(None)}


def is_file(data: Data) -> bool:
    return isinstance(data, str | os.PathLike) or hasattr(type(data), "read")


def open_body(data: Any, charset: object, limits: Limits) -> Body:
    is_path = isinstance(data, str | os.PathLike)
    content = Path(data).read_bytes() if is_path else data.read()
    if not isinstance(content, bytes):
        fault = f'Pass a file opened with "rb". This one gives {_type_name(content)}, not bytes.'
        raise InputError("malformed_body", fault)
    if content.startswith(b"\x1f\x8b"):
        try:
            content = gzip.decompress(content)
        except (OSError, EOFError, zlib.error) as error:
            raise InputError("malformed_body", f"The gzip data is damaged: {error}") from None
    name = os.fspath(data) if is_path else str(getattr(data, "name", ""))
    kind = format_by_name(name) or format_by_content(io.BytesIO(content))
    return Body(Source(kind, {"charset": charset} if charset else {}), content, limits)


def read(data: Body | Data, options: FileOptions, expected: Expected, limits: Limits) -> Parsed:
    if type(data) is list:
        table = _of_records(data, limits)
    elif isinstance(data, Body):
        return data.table(options, expected)
    elif isinstance(data, Table):
        table = data
    elif hasattr(data, "iloc") and hasattr(data, "columns"):
        table = table_of_frame(data, limits)
    elif (
        isinstance(data, Mapping | bytes)
        or hasattr(data, "shape")
        or not isinstance(data, Iterable)
    ):
        wanted = "a list of dicts, a pandas DataFrame, a path or a binary file"
        raise InputError("malformed_body", f"Pass {wanted}, not {_type_name(data)}.")
    else:
        table = _of_records(list(data), limits)
    return Parsed(with_decimal(table, options))


def _type_name(data: object) -> str:
    return f"{type(data).__module__.partition('.')[0]}.{type(data).__name__}".removeprefix(
        "builtins."
    )


def _of_records(records: list[Any], limits: Limits) -> Table:
    is_plain = (
        set(map(type, records)) <= {dict}
        and set(map(type, chain.from_iterable(map(dict.values, records)))) <= _SCALARS
    )
    table = Table.from_records(records if is_plain else _as_json(records), limits)
    if set(map(type, table.columns)) <= {str}:
        return table
    return replace(table, columns={str(name): cells for name, cells in table.columns.items()})


def table_of_frame(frame: Any, limits: Limits) -> Table:
    limits.check("fields", len(frame.columns), "fields")
    columns: dict[str, Column] = {}
    for name, series in frame.items():
        if str(name) in columns:
            raise InputError("malformed_body", f"Two columns are called {quote(name)}.")
        try:
            columns[str(name)] = column_of(series)
        except InputError as error:
            error.place = f"Column {quote(name)}: "
            raise
    return Table(len(frame), columns)


def column_of(values: Any) -> Column:
    """From a pandas Series or a NumPy array."""
    kind = values.dtype.kind if isinstance(values.dtype, np.dtype) else ""
    if kind == "f":
        return np.asarray(values, np.float64)
    cells = values.tolist()
    return tuple(cells if set(map(type, cells)) <= _SCALARS else _as_json(cells))


def _as_json(values: list[Any]) -> Any:
    """As the client would send them, so that dates and NumPy's values are read the same way."""
    from bpserve.client.payloads import encode

    try:
        return parse_json(encode(values), "The data")
    except (TypeError, ValueError, RecursionError) as error:
        raise InputError("malformed_body", str(error)) from None
