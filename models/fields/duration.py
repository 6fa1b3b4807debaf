"""Lengths of time, in seconds."""

import re
from functools import partial
from typing import Any, Self

import numpy as np
from msgspec.structs import replace

from bpserve.models.errors import quote
from bpserve.models.fields.column_stats import MOSTLY, ColumnStats
from bpserve.models.fields.field import Reading
from bpserve.models.fields.ordered import OrderedField
from bpserve.models.table import name_hints
from bpserve.models.table.columns import Column, interpret
from bpserve.models.table.durations import (
    ShortForm,
    duration_seconds,
    roundest_time,
    spelt_seconds,
    to_clock,
)
from bpserve.models.table.numbers import PLAIN_NUMBER

_CODE = re.compile(r"(?:\d++[A-Z])++|P\d++[DW]")  # seat 14D
_ONE_TERM = re.compile(r"[+-]?[\d.]++ ?([^\W\d]++)")
_SHORT = re.compile(r"[+-]?\d++:(\d\d)")


class DurationField(OrderedField, frozen=True, kw_only=True, tag="duration"):
    short_form: ShortForm = "minutes_seconds"

    is_optional = True
    is_portable = False
    example = "1:13:26"

    @classmethod
    def recognises(cls, stats: ColumnStats) -> bool:
        if str not in stats.types or (spelt := stats.share(_is_duration)) <= 0.5:
            return False
        plain = stats.share(lambda cell: PLAIN_NUMBER.fullmatch(str(cell)))
        return spelt + plain >= MOSTLY and not _have_one_unit(stats)

    @classmethod
    def fit(cls, stats: ColumnStats) -> Self:
        field = cls(name=stats.name, short_form=_short_form(stats))
        return replace(field, has_missing=bool(np.isnan(field.read_for_training(stats)).any()))

    def parse(self, column: Column, reading: Reading) -> Any:
        meaning = partial(duration_seconds, short_form=self.short_form)
        return interpret(self.name, column, meaning, np.nan, reading.diagnostics)

    def details(self) -> dict[str, Any]:
        return {"short_form": self.short_form}

    def shown(self, number: float) -> str:
        return to_clock(number)

    def from_rule(self, value: Any) -> float:
        return duration_seconds(str.strip(value))

    def threshold(self, low: float, high: float) -> tuple[float, int]:
        return roundest_time(low, high)


def _is_duration(cell: object) -> bool:
    return spelt_seconds(cell) is not None and not _CODE.fullmatch(str(cell).strip())


def _have_one_unit(stats: ColumnStats) -> bool:
    """A column of "12 min" is numeric, so that a plain 12 is minutes too. "12m" may be metres."""
    terms = [_ONE_TERM.fullmatch(cell.strip()) for cell, _ in stats.sample if _is_duration(cell)]
    units = {term and term[1] for term in terms}
    return len(units) == 1 and None not in units


def _short_form(stats: ColumnStats) -> ShortForm:
    """Beside 1:13:26, 45:10 is minutes. Alone, it is hours if the name says so, or if all are
    quarters of an hour, as on a time sheet."""
    clocks = [cell.strip() for cell, _ in stats.sample if isinstance(cell, str) and ":" in cell]
    ends = [int(match[1]) for match in map(_SHORT.fullmatch, clocks) if match]
    if len(ends) < len(clocks) and ends:
        return "minutes_seconds"
    if name_hints.HOURS.search(stats.name):
        return "hours_minutes"
    if not ends:
        return "minutes_seconds"
    form: ShortForm = "minutes_seconds" if any(end % 15 for end in ends) else "hours_minutes"
    stats.diagnostics.warn(
        "ambiguous_duration",
        f"In field {quote(stats.name)}, a cell such as 1:30 is read as "
        f"{form.replace('_', ' and ')}. If that is wrong, write all three parts, as in 1:30:00.",
    )
    return form
