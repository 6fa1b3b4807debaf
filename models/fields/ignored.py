"""Columns that the network does not read."""

from typing import Any, Self

from bpserve.models.fields.field import Feature, Field
from bpserve.models.fields.survey import Survey


class IgnoredField(Field, frozen=True, kw_only=True, tag="ignored"):
    reason: str

    @classmethod
    def recognises(cls, survey: Survey) -> bool:
        return False

    @classmethod
    def fit(cls, survey: Survey) -> Self:
        return cls(name=survey.name, reason="set to ignored")

    def features(self) -> list[Feature]:
        return []

    def details(self) -> dict[str, Any]:
        return {"reason": self.reason}
