"""Reading one column as the numbers, codes or vectors that its field holds."""

import struct
from collections.abc import Callable, Sequence
from functools import partial
from itertools import starmap
from operator import attrgetter
from typing import Any

import numpy as np

from bpserve.models.arrays import Floats
from bpserve.models.errors import Findings, quote, quote_some
from bpserve.models.fields.field import MISSING, OTHER, Field
from bpserve.models.table.cells import category_key, is_gap, to_number
from bpserve.models.table.columns import Column, cells_of, coded
from bpserve.models.table.dates import to_seconds

_FEW = 16
_KIND = attrgetter("kind")


def interpret(
    name: str, column: Column, meaning: Callable[[Any], Any], gap: Any, findings: Findings
) -> Any:
    """Apply `meaning` to each distinct cell. One that it refuses is reported and read as `gap`."""
    if isinstance(column, tuple) and len(column) <= _FEW:
        try:
            return list(map(meaning, column))
        except ValueError:
            pass
    distinct = coded(column)
    meanings, refused = [], {}
    for code, cell in enumerate(distinct.values):
        try:
            meanings.append(meaning(cell))
        except ValueError as error:
            meanings.append(gap)
            refused[code] = str(error)
    if refused:
        rows = np.flatnonzero(np.isin(distinct.codes, list(refused)))
        findings.reject(name, ((row, refused[distinct.codes[row]]) for row in rows))
    return np.array(meanings)[distinct.codes]


def read_numbers(
    fields: Sequence[Field], columns: Sequence[Any], rows: int, findings: Findings
) -> Floats:
    """Numeric and date columns as float64 of shape [rows, fields], with NaN for gaps."""
    pack = struct.Struct(f"{rows}d").pack  # four times as fast as np.array on Python floats
    block = None
    if set(map(type, columns)) == {tuple} and "date" not in map(_KIND, fields):
        try:
            block = np.frombuffer(bytearray().join(starmap(pack, columns))).reshape(-1, rows)
        except (struct.error, ValueError):
            pass
    if block is None:
        block = np.empty((len(fields), rows))
        for index, (field, column) in enumerate(zip(fields, columns, strict=True)):
            block[index] = _number_column(field, column, findings)
    infinite = np.isinf(block)
    if np.count_nonzero(infinite):
        for field, flags in zip(fields, infinite, strict=True):
            faults = ((row, "the number is infinite.") for row in np.flatnonzero(flags))
            findings.reject(field.name, faults)
        block[infinite] = np.nan
    return block.T


def _number_column(field: Field, column: Column, findings: Findings) -> Any:
    if field.kind == "date":
        seconds = partial(to_seconds, order=field.date_order)
        return interpret(field.name, column, seconds, np.nan, findings)
    if isinstance(column, np.ndarray) and column.ndim == 1:
        return column
    if isinstance(column, tuple) and set(map(type, column)) <= {float, int, type(None)}:
        try:
            return np.array(column, np.float64)
        except OverflowError:
            pass
    return interpret(field.name, column, to_number, np.nan, findings)


def read_codes(field: Field, column: Column, findings: Findings, warn_unseen: bool) -> Any:
    """A categorical column as one code a row."""
    if isinstance(column, tuple):
        try:
            return list(map(field.code_of_cell.__getitem__, column))
        except (KeyError, TypeError):
            pass
    unseen: dict[str | None, object] = {}

    def code(cell: object) -> int:
        key = category_key(cell, field.fold_case)
        found = field.code_of_key.get(key, OTHER)
        if found == OTHER:
            unseen[key] = cell
        return found

    codes = interpret(field.name, column, code, MISSING, findings)
    if unseen and warn_unseen:
        findings.warn(
            "unseen_category",
            f"Field {quote(field.name)} holds {quote_some(list(unseen.values()))}, which training "
            "saw never or too rarely to keep; predicted as unknown.",
        )
    return codes


def read_vectors(field: Field, column: Column, findings: Findings) -> Floats:
    """A vector column as float32 of shape [rows, length], with NaN for gaps."""
    with np.errstate(over="ignore"):
        if isinstance(column, np.ndarray) and column.shape[1:] == (field.length,):
            block = column.astype(np.float32)
        else:
            block = _vectors_from_cells(field, cells_of(column), findings)
    infinite = np.flatnonzero(np.isinf(block).any(axis=1))
    findings.reject(field.name, ((row, "a number is infinite or too large.") for row in infinite))
    block[infinite] = np.nan
    return block


def _vectors_from_cells(field: Field, cells: Sequence[Any], findings: Findings) -> Floats:
    block = np.full((len(cells), field.length), np.nan, np.float32)
    pack_into = struct.Struct(f"{field.length}f").pack_into
    faults = []
    for row, cell in enumerate(cells):
        if isinstance(cell, list) and len(cell) == field.length:
            try:
                try:
                    pack_into(block.data, row * block.strides[0], *cell)
                except (struct.error, OverflowError):
                    block[row] = list(map(to_number, cell))
            except ValueError as error:
                faults.append((row, str(error)))
        elif not is_gap(cell):
            found = f"{len(cell)}" if isinstance(cell, list) else quote(cell)
            faults.append((row, f"expected a list of {field.length} numbers, not {found}."))
    findings.reject(field.name, faults)
    return block
