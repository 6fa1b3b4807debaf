"""Reading Parquet."""

from collections.abc import Callable, Iterable, Iterator
from decimal import Decimal
from itertools import islice
from typing import Any
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from bpserve.models.errors import quote
from bpserve.models.formats.parsed import Expected, Parsed, unreadable
from bpserve.models.formats.text import Bytes
from bpserve.models.formats.typed import coded_text
from bpserve.models.limits import Limits
from bpserve.models.table.columns import Coded, Column, Table, cells_of

_TEXT_ALLOWANCE = 4  # repeated text costs far less than a body of that size would
_DECIMAL_PLACES = {"s": 0, "ms": 3, "us": 6, "ns": 9}


def read_parquet(data: Bytes, expected: Expected, limits: Limits) -> Parsed:
    try:
        metadata = pq.read_metadata(pa.BufferReader(pa.py_buffer(data)))
        limits.check("fields", metadata.num_columns, "columns")
        # As dictionaries, a million copies of a long string take no more room than in the file.
        paths = [metadata.schema.column(index).path for index in range(metadata.num_columns)]
        file = pq.ParquetFile(pa.BufferReader(pa.py_buffer(data)), read_dictionary=paths)
        roots = _roots(file.schema_arrow, limits)
        wanted = {name: root for name, root in roots.items() if _is_wanted(name, expected)}
        limits.check("records", metadata.num_rows, "records")
        _check_size(file, set(wanted.values()), limits)
        table = file.read(list(dict.fromkeys(wanted.values())), use_threads=False)
        limits.check("cells", table.num_rows, "cells")  # rows cost memory even with no columns
        text_bytes = sum(_text_bytes(part) for column in table.columns for part in column.chunks)
        limits.check_unpacked(text_bytes, _TEXT_ALLOWANCE)
        while any(pa.types.is_struct(kind) for kind in table.schema.types):
            table = table.flatten()
        # The others stay, by name only, for hints about misspelling.
        blank = Coded([None], np.zeros(table.num_rows, np.int32))
        columns: dict[str, Column] = dict.fromkeys(roots, blank)
        for name in wanted:
            columns[name] = _column(table[name], is_kept=expected.keeps(name))
    except (pa.ArrowException, OSError, ValueError) as error:
        raise unreadable(f"The file cannot be read as Parquet: {error}") from None
    return Parsed(Table(table.num_rows, columns))


def _roots(schema: Any, limits: Limits) -> dict[str, str]:
    """Each column's dotted name, and the top-level column that holds it."""
    roots: dict[str, str] = {}
    for root in schema:
        if not root.name.startswith("__index_level_"):  # pandas' unnamed index
            for name in _dotted_names(root, limits):
                if name in roots:
                    raise unreadable(f"The file has the duplicate name {quote(name)}. Rename one.")
                roots[name] = root.name
    return roots


def _dotted_names(field: Any, limits: Limits, depth: int = 1) -> Iterator[str]:
    limits.check("nesting", depth, "levels of nesting")
    if pa.types.is_struct(field.type):
        for child in field.flatten():
            yield from _dotted_names(child, limits, depth + 1)
    else:
        yield field.name


def _is_wanted(name: str, expected: Expected) -> bool:
    return expected.wants(name) or expected.keeps(name)


def _check_size(file: Any, roots: set[str], limits: Limits) -> None:
    leaves = [index for index, path in enumerate(file.reader.column_paths) if path[0] in roots]
    groups = map(file.metadata.row_group, range(file.metadata.num_row_groups))
    chunks = [group.column(index) for group in groups for index in leaves]
    limits.check("cells", sum(chunk.num_values for chunk in chunks), "cells")
    limits.check_unpacked(sum(chunk.total_uncompressed_size for chunk in chunks))


def _text_bytes(array: Any) -> int:
    """Of the strings that a dictionary holds once, if each cell had its own."""
    if pa.types.is_dictionary(array.type):
        if not (
            _is_binary(kind := array.type.value_type) or kind in (pa.string(), pa.large_string())
        ):
            return 0
        return int(pc.sum(pc.binary_length(array.dictionary).take(array.indices)).as_py() or 0)
    if pa.types.is_struct(array.type):
        return sum(map(_text_bytes, array.flatten()))
    return _text_bytes(array.values) if pa.types.is_nested(array.type) else 0


def _column(column: Any, is_kept: bool = False) -> Column:
    kind = column.type
    if isinstance(kind, pa.BaseExtensionType):
        stored = pa.chunked_array([chunk.storage for chunk in column.chunks], kind.storage_type)
        if kind.extension_name != "arrow.uuid":
            return _column(stored, is_kept)
        return _recoded(stored, lambda cell: str(UUID(bytes=cell)))
    if pa.types.is_nested(kind):
        vectors = None if is_kept else _vectors(column)  # float32 would show in a kept column
        return tuple(_cells(column.combine_chunks())) if vectors is None else vectors
    if pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        return _as_written(column)
    if pa.types.is_duration(kind):  # Arrow's own text is a bare count, with no unit
        return _recoded(column.cast(pa.int64()), lambda count: _iso_duration(count, kind.unit))
    if pa.types.is_integer(kind):
        numbers = np.array(column.cast(pa.float64(), safe=False).to_numpy())
        if not (np.abs(numbers) >= 2**53).any():
            return numbers
    elif pa.types.is_dictionary(kind) and pa.types.is_string(kind.value_type):
        return coded_text(column.unify_dictionaries()).without_unused()
    elif _is_binary(kind.value_type if pa.types.is_dictionary(kind) else kind):
        return _recoded(column.unify_dictionaries(), _binary_text)
    elif not pa.types.is_boolean(kind):
        column = column.cast(pa.string())  # dates and times become ISO text
    return coded_text(column)


def _as_written(column: Any) -> Column:
    """The numbers that their shortest decimal text gives: widening 0.1f would give 0.100000001."""
    if pa.types.is_float16(column.type):  # Arrow would widen it before writing it
        distinct, codes = np.unique(column.to_numpy(), return_inverse=True)
        return np.array(distinct.astype(str).astype(np.float64)[codes])
    if not pa.types.is_float64(column.type):
        column = column.cast(pa.large_string()).cast(pa.float64())
    return np.array(column.to_numpy())


def _is_binary(kind: Any) -> bool:
    tests = pa.types.is_binary, pa.types.is_large_binary, pa.types.is_binary_view
    return pa.types.is_fixed_size_binary(kind) or any(test(kind) for test in tests)


def _binary_text(cell: bytes) -> str:
    """Some writers store text as plain bytes. Any others are shown in hexadecimal."""
    try:
        return cell.decode()
    except UnicodeDecodeError:
        return cell.hex()


def _iso_duration(count: int, unit: str) -> str:
    seconds = Decimal(abs(count)).scaleb(-_DECIMAL_PLACES[unit]).normalize()
    return f"{'-' if count < 0 else ''}PT{seconds:f}S"


def _recoded(column: Any, text: Callable[[Any], str]) -> Coded:
    raw = coded_text(column).without_unused()
    return Coded([None if cell is None else text(cell) for cell in raw.values], raw.codes)


def _vectors(column: Any) -> Column | None:
    """A matrix, if each cell is a list of as many numbers."""
    item = getattr(column.type, "value_type", pa.null())
    if not (pa.types.is_integer(item) or pa.types.is_floating(item)):
        return None
    lengths = pc.unique(pc.list_value_length(column)).to_pylist()
    if len(lengths) != 1 or not lengths[0]:
        return None
    flat = pc.list_flatten(column)
    numbers = _as_written(flat) if pa.types.is_float16(item) else flat.to_numpy()
    with np.errstate(over="ignore"):  # reading the field names the record
        return np.array(numbers, np.float32).reshape(len(column), -1)


def _cells(array: Any) -> list[Any]:
    """As `to_pylist`, but with only what JSON can hold, and one copy of a repeated string."""
    kind = array.type
    if pa.types.is_integer(kind):
        return list(array.to_pylist())
    cells: Iterable[Any]
    if pa.types.is_struct(kind):
        rows = zip(*map(_cells, array.flatten()), strict=True)
        names = [field.name for field in kind]
        cells = (dict(zip(names, row, strict=True)) for row in rows)
    elif pa.types.is_nested(kind):
        if pa.types.is_map(kind):  # stored as a list of keys with values
            array = array.cast(pa.list_(pa.struct([kind.key_field, kind.item_field])))
        items = iter(_cells(array.flatten()))
        cells = (list(islice(items, size or 0)) for size in pc.list_value_length(array).to_pylist())
    else:
        cells = cells_of(_column(pa.chunked_array([array]), is_kept=True))
    pairs = zip(cells, array.is_valid().to_pylist(), strict=True)
    return [cell if is_valid else None for cell, is_valid in pairs]
