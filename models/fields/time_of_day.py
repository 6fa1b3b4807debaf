"""Times of day, as seconds since midnight in UTC."""

import math
import re
from dataclasses import replace as with_changes
from typing import Any, Self

import numpy as np
from msgspec.structs import replace

from bpserve.models.encoding.encoder import Budget, Encoding
from bpserve.models.encoding.numbers import fit_number_encoding
from bpserve.models.errors import quote
from bpserve.models.fields.column_stats import MOSTLY, ColumnStats
from bpserve.models.fields.field import Feature, Reading
from bpserve.models.fields.ordered import OrderedField
from bpserve.models.table.cells import says_missing
from bpserve.models.table.clock import clock_parts, clock_seconds
from bpserve.models.table.columns import Column, interpret
from bpserve.models.table.dates import DAY, date_parts
from bpserve.models.table.durations import roundest_time, spelt_seconds, to_clock
from bpserve.models.table.numbers import PLAIN_NUMBER

_HARMONICS = 3  # more give the daily cycle sharper edges, and cost two inputs each
_DAWN = 5 * 3600  # later takes early shifts for durations; earlier takes marathons for times
_WORD = re.compile(r"[A-Z]?[a-z]++|[A-Z]++(?![a-z])")
_SAY_DURATION = {"duration", "elapsed", "length", "spent", "taken", "worked", "runtime", "pace"}
_SAY_TIME = {"at", "clock", "start", "end", "arrival", "departure", "opens", "closes", "bedtime"}


class TimeField(OrderedField, frozen=True, kw_only=True, tag="time"):
    is_optional = True
    is_portable = False
    example = "13:05"

    @classmethod
    def recognises(cls, stats: ColumnStats) -> bool:
        return (
            str in stats.types
            and stats.share(_is_time) >= MOSTLY
            and not _are_likelier_durations(stats)
        )

    @classmethod
    def fit(cls, stats: ColumnStats) -> Self:
        field = cls(name=stats.name)
        return replace(field, has_missing=bool(np.isnan(field.read_for_training(stats)).any()))

    def parse(self, column: Column, reading: Reading) -> Any:
        return interpret(self.name, column, since_midnight, np.nan, reading.diagnostics)

    def fit_encoding(self, feature: Feature, column: Any, budget: Budget) -> Encoding:
        """With waves, in which 23:59 lies next to 00:00."""
        periods = [DAY / harmonic for harmonic in range(1, _HARMONICS + 1)]
        return with_changes(
            fit_number_encoding(column, self.has_missing, budget.bins), periods=periods
        )

    def shown(self, number: float) -> str:
        return to_clock(number)

    def from_rule(self, value: Any) -> float:
        return since_midnight(str.strip(value))

    def threshold(self, low: float, high: float) -> tuple[float, int]:
        return roundest_time(low, high)


def since_midnight(cell: object) -> float:
    """NaN if missing. A number is seconds, and a timestamp gives its time. Raises ValueError."""
    if says_missing(cell):
        return math.nan
    is_digits = isinstance(cell, str) and PLAIN_NUMBER.fullmatch(cell.strip())
    seconds = float(str(cell)) if is_digits else cell
    if (parts := clock_parts(seconds) or date_parts(seconds)) and parts.get("hour"):
        try:
            seconds = clock_seconds(parts) % DAY
        except ValueError:
            pass
    if isinstance(seconds, int | float) and not isinstance(cell, bool) and 0 <= seconds <= DAY:
        return round(float(seconds), 6) % DAY  # to the microsecond, which every format can carry
    raise ValueError(f"{quote(cell)} is not a time of day; write it as 13:05:00.")


def _is_time(cell: object) -> bool:
    parts = clock_parts(cell)
    if parts is None or (parts["hours_east"][:1] == "-" and not (parts["second"] or parts["zone"])):
        return False  # 09:00-10:00 is a slot, not a time with an offset
    try:
        clock_seconds(parts)
    except ValueError:
        return False
    return True


def _are_likelier_durations(stats: ColumnStats) -> bool:
    """1:13:26 could be either. Other cells may tell, or else the name, or else how early it is."""
    if stats.share(lambda cell: _is_time(cell) and spelt_seconds(cell) is None):
        return False
    if stats.share(lambda cell: spelt_seconds(cell) is not None and not _is_time(cell)):
        return True
    words = set(map(str.lower, _WORD.findall(stats.name)))
    if words & (_SAY_DURATION | _SAY_TIME):
        return bool(words & _SAY_DURATION)
    return stats.share(lambda cell: _is_time(cell) and since_midnight(cell) < _DAWN) > 0.5
