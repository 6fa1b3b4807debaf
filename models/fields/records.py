"""A table's rows as JSON records that mean the same without their file."""

import hashlib
import random
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import repeat
from typing import Any, cast

import msgspec
import numpy as np

from bpserve.models.errors import Diagnostics
from bpserve.models.fields.field import Reading
from bpserve.models.fields.schema import Schema
from bpserve.models.table.cells import ABSENT, Scalar, category_key, is_missing, loose_name, plain
from bpserve.models.table.columns import Coded, Column, Conventions, Table, cells_of, find_column
from bpserve.models.table.nesting import entries, parents, parsed_cell
from bpserve.models.table.numbers import PLAIN_NUMBER

_encode_lines = msgspec.json.Encoder().encode_lines
_ID_ENDINGS = [f"{row:06x}" for row in range(1000)]  # formatting is most of the cost of an id


def as_json_records(table: Table, schema: Schema) -> list[bytes]:
    """Through structs where it can be, which takes a third of the time that dicts do."""
    kind = None if table.ragged or not table.columns else struct_with_keys(tuple(table.columns))
    records = as_records(table, schema) if kind is None else map(kind, *_columns(table, schema))
    return _encode_lines(records).split(b"\n")[:-1]


@lru_cache(maxsize=256)
def struct_with_keys(names: tuple[str, ...]) -> type | None:
    """None if a name cannot be a struct's key."""
    keys = {f"field{index}": name for index, name in enumerate(names)}
    try:
        return msgspec.defstruct("Record", list(keys), rename=keys, gc=False)
    except ValueError:
        return None


def _columns(table: Table, schema: Schema) -> list[Sequence[Any]]:
    return [_cells(name, column, table, schema) for name, column in table.columns.items()]


def as_records(table: Table, schema: Schema) -> Iterator[dict[str, Any]]:
    columns = _columns(table, schema)
    names, rows = list(table.columns), zip(*columns, strict=True) if columns else [()] * table.rows
    if not table.ragged:
        return map(dict, map(zip, repeat(names), rows))
    return (
        {name: cell for name, cell in zip(names, row, strict=True) if cell is not ABSENT}
        for row in rows
    )


def _cells(name: str, column: Column, table: Table, schema: Schema) -> Sequence[Any]:
    if type(column) is tuple and table.conventions.given is None and not table.conventions.is_sheet:
        return column
    field = schema.field_named(name) if table.conventions != Conventions() else None
    if field is not None and field.kind == "numeric":  # 1.234 may depend on its file's other cells
        column = np.asarray(
            field.read(column, Reading(table.rows, table.conventions, Diagnostics()))[0]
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
    if type(cell) is str:
        return cell.strip() or None
    is_id = isinstance(cell, int | float) and not is_missing(cell)
    return str(plain(cast(Scalar, cell))) if is_id else None


def made_ids(count: int, digest: bytes | None = None) -> list[str]:
    """Random ones, or those that follow from a request's digest."""
    start = f"p-{digest[:13].hex()}" if digest else f"p-{random.getrandbits(104):026x}"
    if count == 1:
        return [f"{start}000000"]
    if count <= len(_ID_ENDINGS):
        return [start + ending for ending in _ID_ENDINGS[:count]]
    return [f"{start}{row:06x}" for row in range(count)]


def given_ids(table: Table, id_field: str | None) -> list[str | None]:
    """Only the objects on the way to a nested id are opened, so no other cell can be at fault."""
    ids: list[str | None] = [None] * table.rows
    if id_field is None:
        return ids
    if (found := find_column(id_field, table.columns)) is not None:
        ids = list(map(id_text, cells_of(table.columns[found])))
    for parent in parents(id_field):
        if None in ids and (found := find_column(parent, table.columns)) is not None:
            inner = (
                _nested(cell, id_field[len(parent) + 1 :])
                for cell in cells_of(table.columns[found])
            )
            ids = [own or id_text(cell) for own, cell in zip(ids, inner, strict=True)]
    return ids


def _nested(cell: object, path: str) -> object:
    if isinstance(cell, dict):
        for name in (path, *parents(path)):
            if (key := find_column(name, cell)) is not None:
                return cell[key] if name == path else _nested(cell[key], path[len(name) + 1 :])
    return None


def record_digest(record: dict[str, Any], target: str) -> int:
    """64 bits that two records share if their fields have the same values, whatever their order,
    their format and their label. Databases store it, so it must never change."""
    cells, label = [], _loose_name(target)
    for key, cell in entries(record):
        if (name := _loose_name(key)) != label and not is_missing(cell):
            cells.append(f"{name}={_canonical(cell)}")
    text = "\n".join(sorted(cells)).encode()
    return int.from_bytes(hashlib.blake2b(text, digest_size=8).digest(), signed=True)


_loose_name = lru_cache(maxsize=4096)(loose_name)


def _canonical(cell: Any) -> str | None:
    if isinstance(cell := parsed_cell(cell), list | dict):
        return msgspec.json.encode(cell, order="sorted").decode()
    if type(cell) is str and PLAIN_NUMBER.fullmatch(cell) and "." in cell:
        return str(plain(float(cell)))  # a file writes 1.50 where JSON has 1.5
    return category_key(cell, fold_case=True)
