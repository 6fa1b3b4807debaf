"""Dates and timestamps as seconds since 1970, in UTC unless they carry an offset."""

import math
import re
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import Literal

from dateutil import parser

from bpserve.models.errors import quote
from bpserve.models.table.cells import is_gap_word

DateOrder = Literal["day_first", "month_first"]

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MONTH = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\.?"
_TIME = (
    r"(?:(?:T|,? )\d{1,2}:\d\d(?::\d\d(?:[.,]\d+)?)?(?: ?[ap]m)?(?: ?(?:Z|UTC|GMT|[+-][\d:]+))?)?"
)
_YEAR_LAST = re.compile(rf"(\d\d?)(?:([/.-])(\d\d?)\2\d{{4}}|/(\d\d?)/\d\d){_TIME}", re.I)
_UNAMBIGUOUS = re.compile(
    rf"(?:\d{{4}}([/.-])\d\d?\1\d\d?"
    rf"|(?:[a-z]+, )?\d\d?(?:st|nd|rd|th|\.)?[ -]{_MONTH},?[ -](?:\d\d){{1,2}}"
    rf"|(?:[a-z]+, )?{_MONTH} \d\d?(?:st|nd|rd|th)?,? \d{{4}}){_TIME}",
    re.I,
)


def looks_like_date(cell: object) -> bool:
    if not isinstance(cell, str):
        return False
    return bool(_UNAMBIGUOUS.fullmatch(text := cell.strip()) or _YEAR_LAST.fullmatch(text))


def order_shown_by(cells: Iterable[object]) -> DateOrder | None:
    """The order of day and month, if some cell such as 25/12/2024 can be read only one way."""
    for cell in cells:
        if isinstance(cell, str) and (match := _YEAR_LAST.fullmatch(cell.strip())):
            first, second = int(match[1]), int(match[3] or match[4])
            if max(first, second) > 12:
                return "day_first" if first > 12 else "month_first"
    return None


def to_seconds(cell: object, order: DateOrder | None) -> float:
    """A cell as a moment, NaN if missing. Raises ValueError.

    A number is Unix seconds, unless it looks like 20241225.
    """
    if is_gap_word(cell):
        return math.nan
    if isinstance(cell, int | float) and not isinstance(cell, bool) and abs(cell) < 1e11:
        if cell % 1 or not 19000101 <= cell <= 21001231:
            return float(cell)
        cell = str(int(cell))
    if not isinstance(cell, str):
        raise ValueError(f"{quote(cell)} is not a date; write it as 2024-12-25.")
    try:
        moment = datetime.fromisoformat(cell)
    except ValueError:
        moment = _spelt_out(cell.strip(), order)
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH).total_seconds()


def _spelt_out(text: str, order: DateOrder | None) -> datetime:
    day_first = False
    if match := _YEAR_LAST.fullmatch(text):
        shown = order_shown_by([text])
        if shown and order and shown != order:
            raise ValueError(f"{quote(text)} is {shown}, but this field's dates are {order}.")
        if not (shown or order) and int(match[1]) != int(match[3] or match[4]):
            raise ValueError(
                f"in {quote(text)} day and month could be swapped. Write dates as 2024-12-25, "
                'or train with "date_order": "day_first" or "month_first".'
            )
        day_first = (shown or order) == "day_first"
    try:
        if looks_like_date(text):
            return parser.parse(text, dayfirst=day_first)
    except (ValueError, OverflowError):
        pass
    raise ValueError(f"{quote(text)} is not a date; write it as 2024-12-25.")


def to_iso(seconds: float) -> str:
    """A moment as ISO text, without the time of day when that is midnight."""
    text = (_EPOCH + timedelta(seconds=seconds)).replace(tzinfo=None).isoformat()
    return text.removesuffix("T00:00:00")
