"""Columns that the network does not read."""

from typing import Any, Self

from bpserve.models.fields.column_stats import ColumnStats
from bpserve.models.fields.field import Feature, Field


class IgnoredField(Field, frozen=True, kw_only=True, tag="ignored"):
    reason: str

    @classmethod
    def recognises(cls, stats: ColumnStats) -> bool:
        return False

    @classmethod
    def fit(cls, stats: ColumnStats) -> Self:
        return cls(name=stats.name, reason="set to ignored")

    def features(self) -> list[Feature]:
        return []

    def details(self) -> dict[str, Any]:
        return {"reason": self.reason}
