"""Dates and timestamps."""

from collections.abc import Sequence
from dataclasses import replace as with_changes
from datetime import UTC, datetime
from functools import partial
from typing import Any, Self

import numpy as np
from msgspec.structs import replace

from bpserve.models.encoding.encoder import Encoding
from bpserve.models.encoding.numbers import fit_number_encoding
from bpserve.models.errors import require
from bpserve.models.fields.field import Feature, Reading
from bpserve.models.fields.ordered import OrderedField
from bpserve.models.fields.survey import MOSTLY, Survey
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

_YEAR = 365.2425 * DAY
_HARMONICS = {DAY: 3, 7 * DAY: 3, _YEAR / 12: 1, _YEAR: 2}  # more give a cycle sharper edges
_ROUND_STEPS = (86_400, 3_600, 60, 1)


class DateField(OrderedField, frozen=True, kw_only=True, tag="date"):
    date_order: DateOrder | None = None
    last_year: int
    """Two-digit years lie in the hundred years that end with this one."""

    example = "2024-12-25"

    @classmethod
    def recognises(cls, survey: Survey) -> bool:
        return str in survey.types and survey.share(date_parts) >= MOSTLY

    @classmethod
    def fit(cls, survey: Survey) -> Self:
        # ISO dates settle nothing, and a sample of them is enough to place the century.
        unsettled = (cell for cell in survey.distinct.values if str(cell)[4:5] != "-")
        cells = [*unsettled, *(cell for cell, _ in survey.sample)]
        dates = list(filter(None, map(date_parts, cells)))
        order = survey.date_order or order_shown_by(dates)
        field = cls(name=survey.name, date_order=order, last_year=last_year_for(dates))
        return replace(field, has_missing=bool(np.isnan(field.read_for_training(survey)).any()))

    def read(self, column: Column, reading: Reading) -> Sequence[Any]:
        if reading.already_read is not None:
            return [reading.already_read[self.name]]
        meaning = partial(to_seconds, order=self.date_order, last_year=self.last_year)
        return [interpret(self.name, column, meaning, np.nan, reading.findings)]

    def fit_encoding(self, feature: Feature, column: Any, bins: int) -> Encoding:
        """The trend, and the calendar's cycles that these moments go round, not in lock step."""
        moments = column[~np.isnan(column)]
        periods = [
            period / harmonic
            for period, harmonics in _HARMONICS.items()
            if len(moments) and np.ptp(moments) >= 0.9 * period and np.ptp(moments % period) > 0
            for harmonic in range(1, harmonics + 1)
        ]
        return with_changes(fit_number_encoding(column, self.has_missing, bins), periods=periods)

    def is_stray(self, cell: object) -> bool:
        return "first" not in (date_parts(cell) or {})

    def details(self) -> dict[str, Any]:
        order = {"date_order": self.date_order} if self.date_order else {}
        return {**order, "two_digit_years": [self.last_year - 99, self.last_year]}

    def check(self) -> None:
        require(0 < self.last_year <= 9999, "a date field's century is no century")

    def shown(self, number: float) -> str:
        return to_iso(number)

    def from_rule(self, value: Any) -> float:
        return to_seconds(str.strip(value))

    def threshold(self, low: float, high: float) -> tuple[float, int]:
        latest = datetime.fromtimestamp(min(max(high, -6e10), 2.5e11), UTC)
        starts = [datetime(latest.year, month, 1, tzinfo=UTC) for month in (1, latest.month)]
        values = [*map(datetime.timestamp, starts), *(high // step * step for step in _ROUND_STEPS)]
        for rank, value in enumerate(values):
            if low < value <= high:
                return value, -rank
        return high, -1_000
