"""Lengths of time as seconds. Sums are decimal, so that every spelling gives the same float."""

import math
import re
from decimal import Decimal
from typing import Literal

from bpserve.models.errors import quote
from bpserve.models.table.cells import says_missing, tidy
from bpserve.models.table.numbers import PLAIN_NUMBER

ShortForm = Literal["minutes_seconds", "hours_minutes"]
"""What 45:10 holds."""

_LONGEST_SPELLING = 80  # bounds every pattern's work
_LONGEST = 1e15  # seconds
_DIGITS = 9  # nanoseconds
_ROUND_STEPS = (604_800, 86_400, 21_600, 3_600, 1_800, 900, 300, 60, 30, 10, 5, 1)

_UNITS = {
    name: Decimal(seconds)
    for seconds, names in {
        "604800": "w wk wks week weeks",
        "86400": "d day days",
        "3600": "h hr hrs hour hours",
        "60": "m min mins minute minutes",
        "1": "s sec secs second seconds",
        "1e-3": "ms msec millisecond milliseconds",
        "1e-6": "us μs microsecond microseconds",
        "1e-9": "ns nanosecond nanoseconds",
    }.items()
    for name in names.split()
}
_AMOUNT = r"\d++(?:\.\d++)?"
_TERM = re.compile(rf"(-?{_AMOUNT}) ?([a-zμ]++)")
_TERMS = re.compile(rf"[+-]?(?:{_AMOUNT} ?[a-zμ]++(?:,? and |,? )?)+")
_ISO = re.compile(
    rf"[+-]?p(?:0y)?(?:0m)?(?P<terms>(?:-?{_AMOUNT}[wd]){{0,2}}(?:t(?:-?{_AMOUNT}[hms]){{1,3}})?)"
)
_CLOCK = re.compile(
    r"(?:(?P<days>[+-]?\d++) ?d(?:ays?)?,? )?(?P<sign>[+-]?)"
    r"(?:(?P<bare_days>\d++)[ .-](?=\d\d:\d\d:))?"  # as Django, .NET and Slurm write them
    r"(?P<first>\d++):(?P<next>[0-5]\d)(?::(?P<last>[0-5]\d))?(?:[.,](?P<fraction>\d++))?"
)


def spelt_seconds(cell: object, short_form: ShortForm = "minutes_seconds") -> float | None:
    """None unless the cell is text that is spelt like a duration."""
    if not isinstance(cell, str) or len(cell) > _LONGEST_SPELLING:
        return None
    text = tidy(cell).lower().replace("−", "-")
    if match := _CLOCK.fullmatch(text):
        return float(_from_clock(match.groupdict(""), short_form))
    if match := _ISO.fullmatch(text.replace(",", ".")):
        terms = _TERM.findall(match["terms"].replace("t", " "))
    else:
        terms = _TERM.findall(text.lstrip("+-")) if _TERMS.fullmatch(text) else []
    if not terms or any(unit not in _UNITS for _, unit in terms):
        return None
    total = float(sum(Decimal(amount) * _UNITS[unit] for amount, unit in terms))
    return -total if text[0] == "-" else total


def _from_clock(parts: dict[str, str], short_form: ShortForm) -> Decimal:
    seconds = 60 * int(parts["first"]) + int(parts["next"])
    if parts["last"] or (
        not parts["fraction"] and (parts["days"] or short_form == "hours_minutes")
    ):
        seconds = 60 * seconds + int(parts["last"] or 0)
    clock = 86_400 * int(parts["bare_days"] or 0) + Decimal(f"{seconds}.{parts['fraction']}")
    # Days have a sign of their own: Python writes minus one hour as "-1 day, 23:00:00".
    return 86_400 * int(parts["days"] or 0) + (-clock if parts["sign"] == "-" else clock)


def duration_seconds(cell: object, short_form: ShortForm = "minutes_seconds") -> float:
    """NaN if missing, and a plain number is seconds. Raises ValueError."""
    if says_missing(cell):
        return math.nan
    seconds = cell
    if isinstance(cell, str):
        is_plain = PLAIN_NUMBER.fullmatch(cell.strip())
        seconds = float(cell) if is_plain else spelt_seconds(cell, short_form)
    if isinstance(seconds, int | float) and not isinstance(cell, bool) and abs(seconds) < _LONGEST:
        return round(float(seconds), _DIGITS)
    raise ValueError(f"{quote(cell)} is not a duration; write it as 1:13:26, or in seconds.")


def to_clock(seconds: float) -> str:
    """As HH:MM:SS, with as many hours and decimals as it takes."""
    whole, _, fraction = f"{Decimal(repr(abs(float(seconds)))):f}".partition(".")
    minutes, second = divmod(int(whole), 60)
    text = f"{minutes // 60:02}:{minutes % 60:02}:{second:02}.{fraction}".rstrip("0").rstrip(".")
    return f"-{text}" if seconds < 0 else text


def roundest_time(low: float, high: float) -> tuple[float, int]:
    """The roundest number of seconds above `low` and at most `high`, and a rank that rises with
    its roundness."""
    middle = low / 2 + high / 2
    for rank, step in enumerate((*_ROUND_STEPS, *(10.0**-power for power in range(1, _DIGITS)))):
        for multiple in (round(middle / step), math.floor(high / step)):
            if low < (value := round(float(multiple * step), _DIGITS)) <= high:
                return value, -rank
    return high, -1_000
