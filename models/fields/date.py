"""Dates and timestamps, and the gaps between a record's dates."""

import re
import time
from collections.abc import Sequence
from dataclasses import replace as with_changes
from datetime import UTC, datetime
from functools import cached_property, partial
from typing import Any, Literal, Self

import numpy as np
from msgspec.structs import replace

from bpserve.models.arrays import Floats
from bpserve.models.encoding.encoder import Budget, Encoding
from bpserve.models.encoding.numbers import fit_number_encoding
from bpserve.models.errors import require
from bpserve.models.fields.column_stats import MOSTLY, ColumnStats, is_identifier_name
from bpserve.models.fields.field import Feature, Field, Reading
from bpserve.models.fields.ordered import OrderedField
from bpserve.models.table import name_hints
from bpserve.models.table.calendar import CYCLES, CycleName, cycles_in
from bpserve.models.table.cells import loose_name
from bpserve.models.table.columns import Column, interpret
from bpserve.models.table.dates import (
    DAY,
    DateOrder,
    date_parts,
    last_year_for,
    order_shown_by,
    to_iso,
    to_seconds,
)

Numbering = Literal["yyyymmdd", "s", "ms", "us", "ns"]

_YEAR = 365.2425 * DAY
_ROUND_STEPS = (86_400, 3_600, 60, 1)
_TICKS: dict[Numbering, int] = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_CLOCK_WORDS = re.compile(r"date|time|day|clock|hour|[\W_]")
_MOST_GAPS = 3  # to the dates that come just before it; more add inputs and little else


class DateField(OrderedField, frozen=True, kw_only=True, tag="date"):
    date_order: DateOrder | None = None
    last_year: int
    """Two-digit years lie in the hundred years that end with this one."""
    numbering: Numbering | None = None
    """How training wrote it, if as a number."""
    has_trend: bool = True
    """Whether the network sees how late it is, besides where it lies in the calendar."""
    cycles: list[CycleName] = []  # noqa: RUF012 (msgspec copies it)
    clock: str | None = None
    """The field that holds its time of day."""
    since: dict[str, str | None] = {}  # noqa: RUF012 (msgspec copies it)
    """The dates from which its gaps are taken, each with its own clock."""

    example = "2024-12-25"

    @classmethod
    def recognises(cls, stats: ColumnStats) -> bool:
        if not stats.is_portable and _numbering(stats):
            return True
        return str in stats.types and stats.share(date_parts) >= MOSTLY

    @classmethod
    def fit(cls, stats: ColumnStats) -> Self:
        # ISO dates settle nothing, and a sample of them is enough to place the century.
        texts = stats.distinct.values if str in stats.types else ()
        cells = [
            *(cell for cell in texts if str(cell)[4:5] != "-"),
            *(cell for cell, _ in stats.sample),
        ]
        dates = list(filter(None, map(date_parts, cells)))
        order = stats.date_order or order_shown_by(dates)
        field = cls(
            name=stats.name,
            date_order=order,
            last_year=last_year_for(dates, order),
            numbering=_numbering(stats),
        )
        moments = field.read_for_training(stats)
        return replace(field, has_missing=bool(np.isnan(moments).any()), cycles=cycles_in(moments))

    def related(self, others: Sequence[Field], numbers: dict[str, Any]) -> Self:
        dates = [
            one for one in others if one.kind == "date" and not np.isnan(numbers[one.name]).all()
        ]
        dates.sort(key=lambda one: (np.nanmedian(numbers[one.name]), loose_name(one.name)))
        earlier = dates[: dates.index(self)][-_MOST_GAPS:] if self in dates else []
        return replace(
            self,
            clock=_clock(self, others, numbers),
            since={one.name: _clock(one, others, numbers) for one in earlier},
        )

    @property
    def needs(self) -> set[str]:
        return {name for feature in self.features() for name, _ in feature.terms} - {self.name}

    def features(self) -> list[Feature]:
        gaps = []
        for name, clock in self.since.items():
            signs = {self.name: 1, name: -1} | (
                {self.clock: 1, clock: -1} if self.clock and clock and clock != self.clock else {}
            )
            terms = tuple((source, sign / DAY) for source, sign in signs.items())
            gaps.append(Feature(self, "number", name=f"days({self.name} - {name})", terms=terms))
        places = [
            Feature(
                self, "number", name=f"{cycle}({self.name})", terms=((self.name, 1),), cycle=cycle
            )
            for cycle in self.cycles
        ]
        return super().features() + gaps + places

    @cached_property
    def _seconds(self) -> Any:
        seconds = partial(to_seconds, order=self.date_order, last_year=self.last_year)
        # Systems that count from 1970 write 0 for "never".
        return (
            (lambda cell: seconds(None if cell in (0, "0") else cell))
            if self.numbering
            else seconds
        )

    def parse(self, column: Column, reading: Reading) -> Any:
        return interpret(self.name, column, self._seconds, np.nan, reading.diagnostics)

    def fit_encoding(self, feature: Feature, column: Any, budget: Budget) -> Encoding:
        moments = column[~np.isnan(column)]
        if feature.cycle is not None:  # with a wave, in which the cycle's two ends meet
            encoding = fit_number_encoding(column, False, budget.bins)
            return with_changes(encoding, periods=[CYCLES[feature.cycle].period])
        if feature.terms or not len(moments):
            return fit_number_encoding(column, len(moments) < len(column), budget.bins)
        # The trend stops at the last training date: nothing says how it goes on.
        encoding = fit_number_encoding(column, self.has_missing, budget.bins * self.has_trend)
        low, high = (moments.min(), moments.max()) if self.has_trend else (encoding.centre,) * 2
        return with_changes(encoding, bounds=(float(low), float(high)))

    @staticmethod
    def allowing_for_time(old: Floats, new: Floats) -> Floats:
        """Dates that have moved on are no drift, so then only their missing rate is compared."""
        places = np.arange(1, len(new))
        if old[0] < 1 and places @ new[1:] / max(1 - new[0], 1e-9) >= places @ old[1:] / (
            1 - old[0]
        ):
            return np.append(new[0], old[1:] * (1 - new[0]) / (1 - old[0]))
        return new

    def is_stray(self, cell: object) -> bool:
        return "first" not in (date_parts(cell) or {})

    def details(self) -> dict[str, Any]:
        written = {"date_order": self.date_order, "unit": self.numbering}
        given = {key: value for key, value in written.items() if value}
        return {**given, "two_digit_years": [self.last_year - 99, self.last_year]}

    def check(self) -> None:
        require(0 < self.last_year <= 9999, "a date field's century is no century")

    def shown(self, number: float) -> str:
        return to_iso(number)

    def from_rule(self, value: Any) -> float:
        return to_seconds(str.strip(value))

    def as_number(self, value: Any) -> int:
        """A rule's threshold, as the least number of the field's own sort that is not before it."""
        assert self.numbering is not None
        seconds = self.from_rule(value)
        if self.numbering == "yyyymmdd":
            return int(to_iso(-(-seconds // DAY) * DAY).replace("-", ""))
        return -(-round(seconds * 10**6) * _TICKS[self.numbering] // 10**6)

    def threshold(self, low: float, high: float) -> tuple[float, int]:
        latest = datetime.fromtimestamp(min(max(high, -6e10), 2.5e11), UTC)
        starts = [datetime(latest.year, month, 1, tzinfo=UTC) for month in (1, latest.month)]
        values = [*map(datetime.timestamp, starts), *(high // step * step for step in _ROUND_STEPS)]
        for rank, value in enumerate(values):
            if low < value <= high:
                return value, -rank
        return high, -1_000


def _numbering(stats: ColumnStats) -> Numbering | None:
    """How a column's numbers are moments, if all of them plausibly are."""
    numbers = _large_numbers(stats)
    if numbers is None or is_identifier_name(stats.name):
        return None
    is_named = stats.is_given or bool(name_hints.MOMENT.search(stats.name))
    year, month, day = numbers // 10_000, numbers // 100 % 100, numbers % 100
    is_day = (
        (year >= 1900) & (year <= 2100) & (month >= 1) & (month <= 12) & (day >= 1) & (day <= 31)
    )
    if (is_day & (numbers % 1 == 0)).mean() >= 0.99 and (is_named or len(set(month)) > 1):
        return "yyyymmdd"
    # Unless its name says so, a column must look like recent years, and spread as moments do.
    first, last = (1e8, 4e9) if is_named else (1e9, time.time() + 3 * _YEAR)
    for numbering, ticks in _TICKS.items():
        low, high = numbers.min() / ticks, numbers.max() / ticks
        if first <= low and high <= last and (is_named or DAY / 4 <= high - low <= 15 * _YEAR):
            return numbering
    return None


def _large_numbers(stats: ColumnStats) -> Floats | None:
    """Some of the column's cells other than 0, if they are all numbers of eight digits or more."""
    if isinstance(stats.column, tuple | np.ndarray):  # settles most columns at a glance
        head = [cell for cell in stats.column[:20] if isinstance(cell, int | float)]
        if any(0 < abs(cell) < 1e7 for cell in head):
            return None
    cells = [cell for cell, _ in stats.sample if cell not in (0, "0")]
    if not all(
        isinstance(cell, int | float) or str(cell).replace(".", "", 1).isdecimal() for cell in cells
    ):
        return None
    numbers = np.array([float(cell) for cell in cells if len(str(cell)) < 30])
    return numbers if len(numbers) and 1e7 <= numbers.min() <= numbers.max() < 1e19 else None


def _clock(date: Field, others: Sequence[Field], numbers: dict[str, Any]) -> str | None:
    """The time field that goes with a field of whole days: its namesake, or the only one."""
    if np.nansum(numbers[date.name] % DAY):
        return None
    clocks = [one.name for one in others if one.kind == "time"]
    stem = _CLOCK_WORDS.sub("", loose_name(date.name))
    namesakes = [name for name in clocks if _CLOCK_WORDS.sub("", loose_name(name)) == stem]
    is_lone_pair = len(clocks) == 1 == sum(one.kind == "date" for one in others)
    return next(iter(clocks if is_lone_pair else sorted(namesakes)), None)
