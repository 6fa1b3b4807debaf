"""An xlsx cell as the text that a CSV export would have, but with all of its digits."""

import re
from datetime import datetime, timedelta
from decimal import Decimal
from functools import lru_cache
from typing import Any

from openpyxl.styles.numbers import is_datetime
from openpyxl.utils.datetime import to_excel

from bpserve.models.table.durations import to_clock

_LITERAL = re.compile(r'"[^"]*+"?|[\\_*].|\[[^\]]*+\]?')  # in a number format; it scales nothing
_LAST_EPOCH_YEAR = 1904


class _Percentage(str):
    fraction: str


def cell_text(cell: Any) -> str:
    value = cell.value
    if isinstance(value, datetime):
        if value.year > _LAST_EPOCH_YEAR or is_datetime(cell.number_format) != "time":
            return value.isoformat().removesuffix("T00:00:00")
        # 26 hours in the format h:mm, which openpyxl takes for a day after the epoch.
        value = timedelta(days=to_excel(value, cell.parent.parent.epoch))
    if isinstance(value, timedelta):
        return to_clock(round(value.total_seconds(), 3))
    if type(value) not in (int, float):
        return "" if value is None else str(value)
    number_format = cell.number_format
    if _is_percent(number_format):
        text = _Percentage(_unmistakable(f"{Decimal(repr(value)).scaleb(2):f}") + "%")
        text.fraction = _unmistakable(str(value))
        return text
    if type(value) is int and set(number_format) == {"0"}:  # a code shown as 007
        return str(value).zfill(len(number_format))
    return _unmistakable(str(value))


def as_fractions(cells: list[str], columns: set[int]) -> list[str]:
    """With the numbers in these columns as they are stored, whatever their percent format."""
    return [
        cell.fraction if isinstance(cell, _Percentage) and index in columns else cell
        for index, cell in enumerate(cells)
    ]


@lru_cache(maxsize=256)
def _is_percent(number_format: str) -> bool:
    return "%" in _LITERAL.sub("", number_format)


def _unmistakable(number: str) -> str:
    """So that 1.234 cannot be taken for a thousand and more."""
    return f"{number}0" if number[-4:-3] == "." else number
