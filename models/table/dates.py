"""Dates and timestamps as seconds since 1970, in UTC unless they carry an offset."""

import math
import re
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import Literal

import numpy as np

from bpserve.models.errors import quote
from bpserve.models.table.cells import says_missing, tidy
from bpserve.models.table.numbers import PLAIN_NUMBER

DateOrder = Literal["day_first", "month_first"]

DAY = 86_400.0

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_LONGEST_SPELLING = 80
_YEARS_AHEAD = 10  # two-digit years are mostly past, but expiry dates run a little ahead
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = rf"(?P<month>{'|'.join(_MONTHS)})[a-z]*\.?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?"
_WEEKDAY = r"(?:[a-z]+, )?"
_CLOCK = (
    r"(?P<hour>\d\d?):(?P<minute>\d\d)(?::(?P<second>\d\d(?:[.,]\d+)?))?(?: ?(?P<half>[ap])m)?"
    r"(?: ?(?:z|utc|gmt))?(?: ?(?P<hours_east>[+-]\d\d?):?(?P<minutes_east>\d\d)?)?"
)
_SPELLINGS = [
    re.compile(rf"{date}(?:(?:t|,? ){_CLOCK})?", re.ASCII)
    for date in (
        r"(?P<year>\d{4})(?P<mark>[/.-])(?P<month>\d\d?)(?P=mark)(?P<day>\d\d?)",
        r"(?P<first>\d\d?)(?P<mark>[/.-])(?P<next>\d\d?)(?P=mark)(?P<year>\d{4}|(?<=/)\d\d)",
        rf"{_WEEKDAY}{_DAY}[ -]{_MONTH},?[ -](?P<year>\d{{4}}|\d\d)",
        rf"{_WEEKDAY}{_MONTH} {_DAY},? (?P<year>\d{{4}})",
    )
]

Parts = dict[str, str]


def date_parts(cell: object) -> Parts | None:
    """The named parts of text that is spelt like a date."""
    if isinstance(cell, str) and len(cell) <= _LONGEST_SPELLING:
        text = tidy(cell).lower()
        for spelling in _SPELLINGS:
            if match := spelling.fullmatch(text):
                return match.groupdict("")
    return None


def order_shown_by(dates: Iterable[Parts]) -> DateOrder | None:
    """The order of day and month, if some date such as 25/12/2024 can be read only one way."""
    for parts in dates:
        if "first" in parts and max(int(parts["first"]), int(parts["next"])) > 12:
            return "day_first" if int(parts["first"]) > 12 else "month_first"
    return None


def last_year_for(dates: Iterable[Parts]) -> int:
    """The end of the hundred years in which a field's two-digit years lie: midway through the
    longest stretch that its dates leave empty."""
    this_year = datetime.now(UTC).year
    years = [int(year) for year in {parts["year"] for parts in dates}]
    used = np.unique(np.mod(years or [this_year], 100))
    empty = np.diff(used, append=used[0] + 100) - 1
    widest = int(empty.argmax())
    if not empty[widest]:
        return this_year
    middle = int(used[widest]) - (99 - int(empty[widest])) // 2
    whole = [year for year in years if year >= 100]
    latest = round(float(np.median(whole))) + 50 if whole else this_year + _YEARS_AHEAD
    return min(_in_century(middle, latest) + 50, 9999)


def _in_century(year: int, last_year: int) -> int:
    return last_year - (last_year - year) % 100


def to_seconds(cell: object, order: DateOrder | None = None, last_year: int = 2099) -> float:
    """A cell as a moment, NaN if missing. Raises ValueError.

    A number is Unix seconds, unless it looks like 20241225.
    """
    if isinstance(cell, str) and cell[4:5] == "-":
        try:
            return _since_1970(datetime.fromisoformat(cell))
        except ValueError:
            pass
    if says_missing(cell):
        return math.nan
    try:
        if parts := date_parts(cell):
            return _from_parts(cell, parts, order, last_year)
        number = float(cell) if isinstance(cell, str) and PLAIN_NUMBER.fullmatch(cell) else cell
        if isinstance(number, int | float) and not isinstance(cell, bool) and abs(number) < 1e11:
            if number % 1 or not 19000101 <= number <= 21001231:
                return float(number)
            return _since_1970(datetime.fromisoformat(str(int(number))))
        if isinstance(cell, str):
            return _since_1970(datetime.fromisoformat(cell.strip()))
    except _OrderError:
        raise
    except ValueError:
        pass
    raise ValueError(f"{quote(cell)} is not a date; write it as 2024-12-25.")


class _OrderError(ValueError):
    """Day and month cannot be told apart, or are not in the field's order."""


def _since_1970(moment: datetime) -> float:
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH).total_seconds()


def _from_parts(cell: object, parts: Parts, order: DateOrder | None, last_year: int) -> float:
    if "first" in parts:
        shown, day, month = order_shown_by([parts]), parts["first"], parts["next"]
        if shown and order and shown != order:
            raise _OrderError(f"{quote(cell)} is {shown}, but this field's dates are {order}.")
        if not (shown or order) and int(day) != int(month):
            raise _OrderError(
                f"in {quote(cell)} day and month could be swapped. Write dates as 2024-12-25, "
                'or train with "date_order": "day_first" or "month_first".'
            )
        if (shown or order) == "month_first":
            day, month = month, day
    else:
        day, month = parts["day"], parts["month"]
    year = int(parts["year"])
    midnight = datetime(
        year if len(parts["year"]) == 4 else _in_century(year, last_year),
        int(month) if month.isdigit() else 1 + _MONTHS.index(month),
        int(day),
    )
    return _since_1970(midnight) + (_clock_seconds(parts) if parts["hour"] else 0)


def _clock_seconds(parts: Parts) -> float:
    hour, minute = int(parts["hour"]), int(parts["minute"])
    second = float(parts["second"].replace(",", ".") or 0)
    if parts["half"] and hour <= 12:
        hour = hour % 12 + 12 * (parts["half"] == "p")
    if hour > 23 or minute > 59 or second >= 61:
        raise ValueError
    east = parts["hours_east"] or "0"
    offset = math.copysign(60 * abs(int(east)) + int(parts["minutes_east"] or 0), float(east))
    return 60 * (60 * hour + minute - offset) + second


def to_iso(seconds: float) -> str:
    """A moment as ISO text, without the time of day when that is midnight."""
    text = (_EPOCH + timedelta(seconds=seconds)).replace(tzinfo=None).isoformat()
    return text.removesuffix("T00:00:00")
