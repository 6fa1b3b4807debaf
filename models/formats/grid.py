"""From a sheet's text cells to a table, refusing rows that are not records."""

import contextlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bpserve.models.errors import quote
from bpserve.models.formats.header import TOTAL, Header, Row, filled_length
from bpserve.models.formats.parsed import Expected, Parsed, unreadable
from bpserve.models.formats.typed import Text, coded_text, is_text, typed_columns
from bpserve.models.table.columns import Column, DecimalMark, Table


@dataclass
class Grid:
    columns: list[Text]
    """A reader may already have made float64 of a column that is plainly numbers."""
    lines: Sequence[int]


def grid_from_rows(rows: Iterable[Row], width: int) -> Grid:
    chunks: list[list[Any]] = [[] for _ in range(width)]
    lines: list[int] = []
    remaining = iter(rows)
    while batch := list(islice(remaining, 20_000)):
        for line, cells in batch:
            if len(cells) != width:
                if len(cells) < width or filled_length(cells) > width:
                    raise unreadable(
                        f"this row has {len(cells)} cell(s), but the header has {width}. It starts "
                        f"with {quote(cells[0])}. Look for a missing or stray separator, or remove "
                        "the row if it is a title or a note.",
                        line,
                    )
                del cells[width:]
            lines.append(line)
        columns = zip(*(cells for _, cells in batch), strict=True)
        for chunk, column in zip(chunks, columns, strict=True):
            chunk.append(pa.array(column, pa.string()))
    return Grid([pa.chunked_array(chunk, pa.string()) for chunk in chunks], lines)


def to_table(
    grid: Grid, header: Header, decimal: DecimalMark | None, semicolons: bool, expected: Expected
) -> Parsed:
    for index, column in enumerate(grid.columns):
        if is_text(column):
            grid.columns[index] = pc.utf8_trim_whitespace(column)
    _drop_empty_rows(grid)
    _refuse_repeated_header(grid, header.names)
    _refuse_unnamed_columns(grid, header.names)
    _refuse_totals_by_name(grid)
    texts = {name: text for name, text in zip(header.names, grid.columns, strict=True) if name}
    grid.columns.clear()
    written: dict[str, Column] = {
        name: coded_text(text) for name, text in texts.items() if expected.keeps(name)
    }
    if expected.wanted is not None:  # the others stay, by name only, for hints about misspelling
        blank = pa.chunked_array([pa.repeat("", len(grid.lines))])
        texts = {n: t if expected.wants(n) else blank for n, t in texts.items()}
    columns, conventions = typed_columns(texts, decimal, semicolons, expected)
    if expected.wanted is None:
        _refuse_totals_by_sum(columns, grid.lines)
    pa.default_memory_pool().release_unused()
    table = Table(len(grid.lines), columns, conventions=conventions)
    return Parsed(table, header.notes, grid.lines, written)


def _rows_where(grid: Grid, cells: Sequence[str]) -> Any:
    """The indices of the rows that hold just these cells."""
    rows = None
    for column, cell in zip(grid.columns, cells, strict=True):
        part = column if rows is None else column.take(rows)
        if is_text(part):
            found = np.flatnonzero(pc.equal(part, pa.scalar(cell)).to_numpy())
        else:
            found = np.flatnonzero(pc.is_null(part).to_numpy() & (not cell))
        rows = found if rows is None else rows[found]
        if not len(rows):
            break
    return rows


def _drop_empty_rows(grid: Grid) -> None:
    empty = _rows_where(grid, [""] * len(grid.columns))
    if len(empty):
        kept = np.delete(np.arange(len(grid.lines)), empty)
        grid.columns = [column.take(kept) for column in grid.columns]
        grid.lines = np.asarray(grid.lines)[kept].tolist()


def _refuse_repeated_header(grid: Grid, names: list[str]) -> None:
    for row in _rows_where(grid, names):
        raise unreadable("the header is repeated here. Remove that row.", grid.lines[row])


def _refuse_unnamed_columns(grid: Grid, names: list[str]) -> None:
    """An unnamed first column is an index. Any other must be empty."""
    for index, (name, column) in enumerate(zip(names, grid.columns, strict=True)):
        if not name and index:
            for row in np.flatnonzero(pc.not_equal(column, pa.scalar("")).to_numpy())[:1]:
                raise unreadable(
                    f"column {index + 1} holds {quote(column[row].as_py())} but has no name in "
                    "the header.",
                    grid.lines[row],
                )


def _totals_error(line: int) -> Exception:
    return unreadable("this looks like a totals row, not a record. Remove it.", line)


def _refuse_totals_by_name(grid: Grid) -> None:
    for column in filter(is_text, grid.columns[:3]):
        is_named = len(column) > 3 and pc.match_substring_regex(column[-1:], TOTAL)[0].as_py()
        if is_named and len(column.filter(pc.equal(column, column[-1]))) == 1:
            raise _totals_error(grid.lines[-1])


def _refuse_totals_by_sum(columns: dict[str, Column], lines: Sequence[int]) -> None:
    for column in columns.values():
        if isinstance(column, np.ndarray) and np.count_nonzero(column[:-1] > 0) >= 5:
            with contextlib.suppress(FloatingPointError), np.errstate(all="raise"):
                largest, total = np.nanmax(column[:-1]), np.nansum(column[:-1])
                if column[-1] > 3 * largest and np.isclose(column[-1], total, rtol=1e-4):
                    raise _totals_error(lines[-1])
