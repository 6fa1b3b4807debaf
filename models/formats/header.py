"""Finding a sheet's header among its first rows."""

from collections.abc import Sequence
from dataclasses import dataclass

from bpserve.models.errors import Notice, quote, quote_some
from bpserve.models.formats.parsed import Expected, unreadable
from bpserve.models.formats.subheaders import describes_columns, is_import_ids
from bpserve.models.options import Layout
from bpserve.models.table.cells import loose_name
from bpserve.models.table.numbers import PLAIN_NUMBER

Row = tuple[int, list[str]]
"""The line on which a row starts, and its cells."""

SAMPLE_ROWS = 60
TOTAL = r"^(?i:(grand |sub)?(totals?|sum|summe|gesamt|totale|totaal|合计|总计|合計)):?$"
_MOST_TITLE_ROWS = 30


@dataclass(frozen=True)
class Header:
    names: list[str]
    """One for each column; "" for a column that has none."""
    first_data_row: int
    """An index into the sample."""
    notes: list[Notice]
    extra_rows: int = 0
    """Of questions or units, between the names and the first record."""


def filled_length(cells: Sequence[str]) -> int:
    length = len(cells)
    while length and not cells[length - 1].strip():
        length -= 1
    return length


def expected_in(cells: Sequence[str], expected: Expected) -> int:
    return sum(loose_name(cell) in expected.names for cell in cells if len(cell) < 500)


def best_named(rows: Sequence[Sequence[str]], expected: Expected) -> tuple[int, int]:
    """The index of the first row with the most expected names, and how many it has."""
    best = 0, 0
    for index, cells in enumerate(rows[:_MOST_TITLE_ROWS]):
        if (count := expected_in(cells, expected)) > best[1]:
            best = index, count
        if count > len(expected.names) / 2 and count > 1:
            break
    return best


def _header_index(sample: Sequence[Row], expected: Expected) -> int:
    filled = [sum(bool(cell.strip()) for cell in cells) for _, cells in sample]
    usual = sorted(filled)[len(filled) // 2]
    wide = [index for index, count in enumerate(filled) if count > usual / 2]
    index = wide[best_named([sample[index][1] for index in wide], expected)[0]]
    if _is_data(sample[wide[0]][1], sample[wide[0] + 1 :], expected) and (
        index == wide[0] or filled[wide[0]] >= filled[index]
    ):
        line, cells = sample[wide[0]]
        raise unreadable(
            f"the file seems to have no header: {quote_some([cell.strip() for cell in cells], 3)} "
            "look like values, not column names. Add a header row, or list the names in the "
            "option columns.",
            line,
        )
    return index


def find_header(
    sample: Sequence[Row], given: list[str] | None, expected: Expected, layout: Layout | None = None
) -> Header:
    """`sample` holds the first rows that are not empty. With a `layout`, nothing is guessed."""
    above = sum(line <= layout.header_lines for line, _ in sample) if layout else 0
    survey = _survey_header(sample[:above] if layout else sample, expected)
    if given is not None:
        if survey:
            return Header(
                given, survey[0] + 1 + survey[1], [_extra_note(sample, *survey)], survey[1]
            )
        is_there = bool(sample) and [cell.strip() for cell in sample[0][1]] == given
        return Header(given, above if layout else int(is_there), [])
    if not sample:
        raise unreadable("The file is empty.")
    if layout and not above:
        raise unreadable("The lines that the option layout gives to the header hold none.")
    if survey:
        index, extra = survey
    elif layout:
        index, extra = above - 1, 0
    else:
        index = _header_index(sample, expected)
        # At prediction, one row's fate must not depend on the others: it gets an error instead.
        extra = int(expected.wanted is None and _has_second_header(sample[index:]))
    first_data_row = index + 1 + extra
    line, cells = sample[index]
    names = [cell.strip() for cell in cells[: filled_length(cells)]]
    if layout.width > len(names) if layout else _has_row_names(len(names), sample[first_data_row:]):
        names.insert(0, "")
    if names[0] == "Unnamed: 0":  # what pandas calls an index that it has read back
        names[0] = ""
    seen = set()
    for name in filter(None, names):
        if name in seen:
            raise unreadable(f"the header has the duplicate name {quote(name)}. Rename one.", line)
        seen.add(name)
    notes: list[Notice] = []
    if index:
        message = f"The header is on line {line}; the {index} title row(s) above it were skipped."
        notes.append({"code": "title_rows", "message": message})
    if extra:
        notes.append(_extra_note(sample, index, extra))
    return Header(names, first_data_row, notes, extra)


def _survey_header(sample: Sequence[Row], expected: Expected) -> tuple[int, int] | None:
    """Where the names are in an export from Qualtrics, and how many header rows follow them."""
    rows = [cells for _, cells in sample[:_MOST_TITLE_ROWS]]
    last = next((at for at, cells in enumerate(rows) if at and is_import_ids(cells)), None)
    if last is None:
        return None
    has_both = last > 1 and filled_length(rows[last - 2]) == filled_length(rows[last])
    # The questions serve as names for a caller who uses them so.
    extra = 2 - best_named(rows[last - 2 : last], expected)[0] if has_both else 1
    return last - extra, extra


def _has_second_header(sample: Sequence[Row]) -> bool:
    names, *rows = (cells for _, cells in sample)
    return bool(rows) and rows[0] != names and describes_columns(rows[0], rows[1:])


def _extra_note(sample: Sequence[Row], index: int, extra: int) -> Notice:
    return {
        "code": "extra_header_rows",
        "message": f"The {extra} row(s) under the header, from line {sample[index + 1][0]}, "
        "describe the columns and are not records. They were skipped.",
    }


def _is_data(cells: list[str], below: Sequence[Row], expected: Expected) -> bool:
    """Whether most cells of a row are numbers, or come again further down their column."""
    rows = [row for _, row in below if row != cells]
    alike = 0
    for at, cell in enumerate(cells):
        recurs = bool(cell.strip()) and any(row[at : at + 1] == [cell] for row in rows)
        if not recurs and loose_name(cell) in expected.names:
            return False
        alike += recurs or bool(PLAIN_NUMBER.fullmatch(cell.strip().replace(",", ".")))
    return alike >= filled_length(cells) / 2


def _has_row_names(names: int, below: Sequence[Row]) -> bool:
    """R's write.table starts each row with its number, and gives that column no header cell."""
    firsts = [cells[0].strip() for _, cells in below]
    return (
        len(set(firsts)) == len(firsts) > 2
        and all(first.isdigit() for first in firsts)
        and all(len(cells) == names + 1 for _, cells in below)
        and sum(filled_length(cells) > names for _, cells in below) > len(below) / 2
        and sorted(firsts, key=lambda first: (len(first), first)) == firsts
    )
