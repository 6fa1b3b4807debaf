"""Refusing a sheet's formulas that nothing has calculated, which would read as gaps or zeros."""

from bisect import bisect_left
from collections.abc import Sequence

from bpserve.models.errors import InputError
from bpserve.models.formats.parsed import unreadable
from bpserve.models.formats.sheet_xml import Area, Markup


def refuse_uncalculated(
    markup: Markup, zeros_are_suspect: bool, header_line: int, columns: Sequence[int]
) -> None:
    """In the header, or below it in one of `columns`, which are sorted and counted from 1."""
    areas = markup.without_result
    if zeros_are_suspect:
        # A writer that gave other results in the same column gave the zeros too.
        results = markup.last_result
        areas = areas + [area for area in markup.zeros if results.get(area.left, 0) <= header_line]
    merged_at = {(area.top, area.left): area for area in markup.merged}
    for area in sorted(areas):
        shown = merged_at.get((area.top, area.left), area)
        at = bisect_left(columns, shown.left)
        is_used = at < len(columns) and columns[at] <= shown.right
        if shown.bottom >= header_line and (is_used or shown.top <= header_line):
            raise uncalculated(area)


def uncalculated(area: Area) -> InputError:
    return unreadable(
        f"the formula in cell {area.first_cell} has never been calculated. Recalculate the "
        "workbook in a spreadsheet program and save it, or write values in place of formulas.",
        area.top,
    )
