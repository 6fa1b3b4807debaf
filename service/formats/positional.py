"""Tables from values that come without names, or column by column."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from bpserve.models.errors import InputError, quote_some
from bpserve.models.fields.schema import Schema
from bpserve.models.table.columns import Column, Table, row_count


def table_of_columns(columns: dict[str, Column]) -> Table:
    lengths = set(map(row_count, columns.values()))
    if len(lengths) > 1:
        raise InputError("malformed_body", f"The inputs differ in length: {sorted(lengths)[:5]}.")
    return Table(max(lengths, default=0), columns)


def by_position(schema: Schema, rows: NDArray[Any] | list[list[Any]]) -> Table:
    """Rows whose values follow the order of `fields`, with or without ignored ones."""
    width = rows.shape[1] if isinstance(rows, np.ndarray) else len(rows[0])
    used = schema.positional_fields
    if len(used) == 1 and used[0].kind == "vector" and used[0].width == width:
        return Table(
            len(rows), {used[0].name: rows if isinstance(rows, np.ndarray) else tuple(rows)}
        )
    if (names := schema.names_by_width.get(width)) is not None:
        columns = rows.T if isinstance(rows, np.ndarray) else zip(*rows, strict=True)
        return Table(len(rows), dict(zip(names, columns, strict=True)))
    raise InputError(
        "invalid_records",
        f"Rows without names have {width} values, but the model has {len(schema.fields)} fields: "
        f"{quote_some([field.name for field in schema.fields])}.",
    )
