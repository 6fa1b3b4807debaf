"""Reading Parquet."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from bpserve.models.errors import quote
from bpserve.models.limits import Limits
from bpserve.models.table.columns import Column, Table
from bpserve.service.formats.parsed import Parsed, unreadable
from bpserve.service.formats.text import Bytes
from bpserve.service.formats.typed import coded_text


def read_parquet(data: Bytes, limits: Limits) -> Parsed:
    try:
        metadata = pq.read_metadata(pa.BufferReader(pa.py_buffer(data)))
        _check_size(metadata, limits)
        # As dictionaries, a million copies of a long string take no more room than in the file.
        paths = [metadata.schema.column(index).path for index in range(metadata.num_columns)]
        file = pq.ParquetFile(pa.BufferReader(pa.py_buffer(data)), read_dictionary=paths)
        table = file.read(use_threads=False)
        depth = 1
        while any(pa.types.is_struct(kind) for kind in table.schema.types):
            limits.check("nesting", depth := depth + 1, "levels of nesting")
            table = table.flatten()
        columns: dict[str, Column] = {}
        for name, column in zip(table.column_names, table.columns, strict=True):
            if name in columns:
                raise unreadable(f"The file has the duplicate name {quote(name)}. Rename one.")
            if not name.startswith("__index_level_"):  # pandas' unnamed index
                columns[name] = _column(column)
    except (pa.ArrowException, OSError, ValueError) as error:
        raise unreadable(f"The file cannot be read as Parquet: {error}") from None
    return Parsed(Table(table.num_rows, columns))


def _check_size(metadata: Any, limits: Limits) -> None:
    limits.check("fields", metadata.num_columns, "columns")
    groups = [metadata.row_group(index) for index in range(metadata.num_row_groups)]
    chunks = [group.column(index) for group in groups for index in range(group.num_columns)]
    limits.check("cells", sum(chunk.num_values for chunk in chunks), "cells")
    limits.check_unpacked(sum(chunk.total_uncompressed_size for chunk in chunks))


def _column(column: Any) -> Column:
    kind = column.type
    if pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind):
        numbers = np.array(column.cast(pa.float64(), safe=False).to_numpy())
        if not (pa.types.is_integer(kind) and (np.abs(numbers) >= 2**53).any()):
            return numbers
    elif pa.types.is_nested(kind):
        return _lists(column)
    elif pa.types.is_dictionary(kind) and pa.types.is_string(kind.value_type):
        return coded_text(column.unify_dictionaries()).without_unused()
    elif not pa.types.is_boolean(kind):
        column = column.cast(pa.string())  # dates and times become ISO text
    return coded_text(column)


def _lists(column: Any) -> Column:
    item = getattr(column.type, "value_type", pa.null())
    if not (pa.types.is_integer(item) or pa.types.is_floating(item)):
        return ([],) * len(column)  # ignored in training, as any list that is not of numbers is
    lengths = pc.unique(pc.list_value_length(column)).to_pylist()
    if len(lengths) != 1 or not lengths[0]:
        return tuple(column.to_pylist())
    flat = pc.list_flatten(column).cast(pa.float32(), safe=False)
    return np.array(flat.to_numpy()).reshape(len(column), -1)
