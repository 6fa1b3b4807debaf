"""Dates and timestamps as seconds since 1970, in UTC unless they carry an offset."""

import math
from collections import Counter
from collections.abc import Iterable
from datetime import UTC, datetime, timedelta
from typing import Literal

import numpy as np

from bpserve.models.errors import quote
from bpserve.models.table.cells import normalised, says_missing
from bpserve.models.table.clock import Parts, clock_seconds
from bpserve.models.table.date_spellings import spelt_parts
from bpserve.models.table.numbers import PLAIN_NUMBER

DateOrder = Literal["day_first", "month_first", "year_first"]

DAY = 86_400.0

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_YEARS_AHEAD = 10  # two-digit years are mostly past, but expiry dates run a little ahead
_MOST_SECONDS = 1e11  # the year 5138; as milliseconds, March 1973
_MONTH_END, _DAYS_SPREAD = 28, 20  # lower, more columns are settled, and years may pass for days
_MOST_SLIPS = 0.05  # a few such as 32.01.24 are slips, and must not move every other date's year
_PLACES: dict[DateOrder, tuple[str, str, str]] = {
    "day_first": ("year", "next", "first"),
    "month_first": ("year", "first", "next"),
    "year_first": ("first", "next", "year"),
}
"""The parts that hold the year, the month and the day."""


def date_parts(cell: object) -> Parts | None:
    """The named parts of text that is spelt like a date, and not like a version or a code."""
    parts = spelt_parts(cell)
    if parts and _is_short(parts) and parts["mark"] != "/" and not parts["hour"]:
        orders = _possible_orders(parts)
        is_padded = len(parts["first"]) == len(parts["next"]) == 2
        if not orders or (parts["mark"] == "." and (not is_padded or orders == ["month_first"])):
            return None  # 1.2.10, 10.15.17, 20-45-77
    return parts


def _is_short(parts: Parts) -> bool:
    """Whether it is three small numbers, with the year at either end."""
    return "first" in parts and len(parts["year"]) == 2


def _possible_orders(parts: Parts) -> list[DateOrder]:
    return [
        order
        for order, (year, month, day) in _PLACES.items()
        if 1 <= int(parts[month]) <= 12
        and 1 <= int(parts[day]) <= 31
        and len(parts[year]) >= 2 >= len(parts[day])
    ]


def _likely_orders(parts: Parts) -> list[DateOrder]:
    """With slashes, the year is last unless it cannot be."""
    orders = _possible_orders(parts)
    if parts["mark"] == "/" and len(orders) > 1 and "year_first" in orders:
        orders.remove("year_first")
    return orders


def order_shown_by(dates: Iterable[Parts]) -> DateOrder | None:
    """The order, if some date such as 25/12/2024 can be read only one way, or if the dates
    together show which end of 24-03-15 is the day."""
    unsettled = [parts for parts in dates if "first" in parts]
    open_ended, shown = [], []
    for parts in unsettled:
        orders = _possible_orders(parts)
        if len(orders) == 1 and not _is_short(parts):
            return orders[0]
        if len(orders) == 1:
            shown += orders
        elif orders:
            open_ended.append((parts, orders))
    for order, count in Counter(shown).most_common(1):
        if order == "month_first" or count > _MOST_SLIPS * len(unsettled):
            return order
    first, last = (
        _are_days([int(parts[end]) for parts, orders in open_ended if "year_first" in orders])
        for end in ("first", "year")
    )
    if last and not first:
        return "year_first"
    is_year_last = first and not last
    for parts, orders in open_ended:
        if "month_first" not in orders and (is_year_last or parts["mark"] == "/"):
            return "day_first"
    return "day_first" if set(shown) == {"day_first"} else None


def _are_days(numbers: list[int]) -> bool:
    """Whether they range over a month, to an end that two-digit years seldom reach."""
    most = max(numbers, default=0)
    return most >= _MONTH_END and most - min(numbers) >= _DAYS_SPREAD


def last_year_for(dates: Iterable[Parts], order: DateOrder | None = None) -> int:
    """The end of the hundred years in which a field's two-digit years lie: midway through the
    longest stretch that its dates leave empty."""
    this_year, dates = datetime.now(UTC).year, list(dates)
    short = "first" if (order or order_shown_by(dates)) == "year_first" else "year"
    years = [int(year) for year in {one[short if _is_short(one) else "year"] for one in dates}]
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

    A number is Unix time in the unit that its size shows, from seconds to nanoseconds, unless it
    looks like 20241225 or 20241225101500.
    """
    if isinstance(cell, str) and cell[4:5] == "-":
        try:
            return _since_1970(datetime.fromisoformat(cell))
        except ValueError:
            pass
    if says_missing(cell):
        return math.nan
    try:
        if isinstance(cell, str):
            if PLAIN_NUMBER.fullmatch(text := normalised(cell).strip()):
                return _from_number(float(text))
            if parts := spelt_parts(cell):
                return _from_parts(cell, parts, order, last_year)
            return _since_1970(datetime.fromisoformat(text))
        if isinstance(cell, int | float) and not isinstance(cell, bool):
            return _from_number(float(cell))
    except _AmbiguityError:
        raise
    except (ValueError, OverflowError):
        pass
    raise ValueError(f"{quote(cell)} is not a date; write it as 2024-12-25.")


class _AmbiguityError(ValueError):
    """It may well be a date, but which one cannot be told."""


def _since_1970(moment: datetime) -> float:
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH).total_seconds()


def _from_number(number: float) -> float:
    if 10_000 <= number < 80_000:  # as Unix time, some hour of the first day of 1970
        raise _AmbiguityError(
            f"{number:g} looks like a spreadsheet's count of days, whose start varies. Format the "
            "column as dates, or write it as 2024-12-25."
        )
    if number.is_integer() and any(19000101 <= number // one <= 21001231 for one in (1, 1e6)):
        digits = str(int(number))
        return _since_1970(datetime.fromisoformat(f"{digits[:8]}T{digits[8:] or '00'}"))
    for per_second in (1, 1e3, 1e6, 1e9):
        if abs(number) < _MOST_SECONDS * per_second:
            return number / per_second
    raise ValueError("too large")


def _from_parts(cell: object, parts: Parts, order: DateOrder | None, last_year: int) -> float:
    if "first" in parts:
        year, month, day = (parts[name] for name in _PLACES[_order_of(cell, parts, order)])
    else:
        year, month, day = parts["year"], parts["month"], parts.get("day") or "1"
    whole_year = int(year) if len(year) == 4 else _in_century(int(year), last_year)
    midnight = _since_1970(datetime(whole_year, int(month), int(day)))
    return midnight + (clock_seconds(parts) if parts.get("hour") else 0)


def _order_of(cell: object, parts: Parts, order: DateOrder | None) -> DateOrder:
    if order is not None and order in _possible_orders(parts):
        return order
    if not (orders := _likely_orders(parts)):
        raise ValueError("no such date")
    if order and (order != "year_first" or _is_short(parts)):
        raise _AmbiguityError(
            f"{quote(cell)} is {' or '.join(orders)}, but this field's dates are {order}."
        )
    if len({tuple(int(parts[name]) for name in _PLACES[one]) for one in orders}) > 1:
        swapped = "day and year" if "year_first" in orders else "day and month"
        choices = " or ".join(f'"{one}"' for one in orders)
        raise _AmbiguityError(
            f"in {quote(cell)} {swapped} could be swapped. Write dates as 2024-12-25, "
            f'or train with "date_order": {choices}.'
        )
    return orders[0]


def to_iso(seconds: float) -> str:
    """A moment as ISO text, without the time of day when that is midnight."""
    text = (_EPOCH + timedelta(seconds=seconds)).replace(tzinfo=None).isoformat()
    return text.removesuffix("T00:00:00")
