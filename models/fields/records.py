"""A table's rows as JSON records that mean the same without their file."""

from collections.abc import Iterator, Sequence
from typing import Any, cast

import numpy as np

from bpserve.models.errors import Findings
from bpserve.models.fields.field import Reading
from bpserve.models.fields.schema import Schema
from bpserve.models.limits import Limits
from bpserve.models.table.cells import ABSENT, Scalar, is_missing, plain
from bpserve.models.table.columns import Coded, Column, Conventions, Table, cells_of, find_column


def as_records(table: Table, schema: Schema) -> Iterator[dict[str, Any]]:
    columns = [_cells(name, column, table, schema) for name, column in table.columns.items()]
    names, rows = list(table.columns), zip(*columns, strict=True) if columns else [()] * table.rows
    if not table.ragged:
        return (dict(zip(names, row, strict=True)) for row in rows)
    return (
        {name: cell for name, cell in zip(names, row, strict=True) if cell is not ABSENT}
        for row in rows
    )


def _cells(name: str, column: Column, table: Table, schema: Schema) -> Sequence[Any]:
    field = schema.field_named(name) if table.conventions != Conventions() else None
    if field is not None and field.kind == "numeric":  # 1.234 may depend on its file's other cells
        column = np.asarray(
            field.read(column, Reading(table.rows, table.conventions, Findings()))[0]
        )
    if isinstance(column, np.ndarray) and column.dtype.kind == "f":
        filled = np.nan_to_num(column)
        if column.ndim == 1 and (np.abs(filled) < 2**53).all() and (filled % 1 == 0).all():
            return np.where(np.isnan(column), None, filled.astype(np.int64)).tolist()  # type: ignore[call-overload,no-any-return]
    if isinstance(column, Coded):
        column = Coded([None if cell == "" else cell for cell in column.values], column.codes)
    return cells_of(column)


def id_text(cell: object) -> str | None:
    """None for a cell that cannot be an id."""
    is_id = isinstance(cell, str | int | float) and not is_missing(cell)
    return str(plain(cast(Scalar, cell))) if is_id else None


def given_ids(table: Table, id_field: str | None, limits: Limits) -> list[str | None]:
    if id_field is not None:
        if find_column(id_field, table.columns) is None:
            table = table.flattened(limits)
        if (found := find_column(id_field, table.columns)) is not None:
            return list(map(id_text, cells_of(table.columns[found])))
    return [None] * table.rows
