"""Where a moment lies in the day, the week, the month and the year, in UTC."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np

from bpserve.models.arrays import Floats
from bpserve.models.table.dates import DAY

CycleName = Literal["hour", "weekday", "day", "month"]

_MONTH_DAYS = 365.2425 / 12


class Cycle(NamedTuple):
    place: Callable[[Floats], Any]
    """From seconds since 1970, with NaN for missing."""
    period: float
    """In the units of `place`."""
    days: float


def _month_and_day(seconds: Floats) -> tuple[Floats, Floats]:
    """Both from 1."""
    days = np.floor(seconds / DAY)
    months = np.nan_to_num(days).astype("M8[D]").astype("M8[M]")
    firsts = months.astype("M8[D]").view(np.int64)
    return months.view(np.int64) % 12 + 1 + 0 * days, days - firsts + 1


def _month(seconds: Floats) -> Floats:
    """1.0 on the first of January, and 12.97 on the last of December."""
    month, day = _month_and_day(seconds)
    return month + (day - 1) / 31


CYCLES: dict[CycleName, Cycle] = {
    "hour": Cycle(lambda seconds: seconds % DAY / 3600, 24, 1),
    "weekday": Cycle(lambda seconds: (seconds // DAY + 3) % 7 + 1, 7, 7),  # Monday is 1, as in ISO
    "day": Cycle(lambda seconds: _month_and_day(seconds)[1], 31, _MONTH_DAYS),
    "month": Cycle(_month, 12, 12 * _MONTH_DAYS),
}


def cycles_in(seconds: Floats) -> list[CycleName]:
    """The cycles that these moments go round, and not in lock step."""
    moments = seconds[~np.isnan(seconds)]
    return [
        name
        for name, cycle in CYCLES.items()
        if len(moments)
        and np.ptp(moments) >= 0.9 * cycle.days * DAY
        and np.ptp(cycle.place(moments))
    ]
