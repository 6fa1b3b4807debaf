"""Choosing thresholds that a person would write."""

import math
from datetime import UTC, datetime

_DATE_STEPS = (86_400, 3_600, 60, 1)


def roundest(low: float, high: float, is_date: bool) -> tuple[float, int]:
    """The roundest value above `low` and at most `high`, and a rank that rises with roundness."""
    return _roundest_moment(low, high) if is_date else _roundest_number(low, high)


def _roundest_number(low: float, high: float) -> tuple[float, int]:
    if low < 0 <= high:
        return 0.0, 1_000
    middle, top = low / 2 + high / 2, math.floor(math.log10(max(abs(low), abs(high))))
    for power in range(min(top, 307), max(top - 15, -300), -1):
        for digit in (5, 1):
            step = digit * 10.0**power
            for multiple in sorted(
                (math.floor(middle / step), math.ceil(middle / step)),
                key=lambda k: abs(k * step - middle),
            ):
                value = float(f"{multiple * digit}e{power}")
                if low < value <= high:
                    return value, 2 * power + (digit == 5)
    return high, -1_000


def _roundest_moment(low: float, high: float) -> tuple[float, int]:
    latest = datetime.fromtimestamp(min(max(high, -6e10), 2.5e11), UTC)
    starts = [
        datetime(latest.year, month, 1, tzinfo=UTC).timestamp() for month in (1, latest.month)
    ]
    for rank, value in enumerate([*starts, *(high // step * step for step in _DATE_STEPS)]):
        if low < value <= high:
            return value, -rank
    return high, -1_000
