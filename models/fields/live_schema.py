"""What a retrain takes over from the live version, so that live's callers keep working."""

from dataclasses import dataclass

from bpserve.models.fields.field import FieldReport
from bpserve.models.fields.kinds import AnyField
from bpserve.models.table.cells import loose_name


@dataclass(frozen=True)
class LiveSchema:
    kinds: dict[str, str]
    """Of the fields that live uses, by loose name."""
    required: frozenset[str]

    @classmethod
    def of(cls, fields: list[FieldReport], keeps_kinds: bool = True) -> "LiveSchema":
        used = [field for field in fields if field["kind"] != "ignored"]
        kinds = {loose_name(field["name"]): field["kind"] if keeps_kinds else "" for field in used}
        return cls(kinds, frozenset(loose_name(one["name"]) for one in used if one["required"]))

    def uses(self, name: str) -> bool:
        return loose_name(name) in self.kinds

    def may_lack(self, field: AnyField) -> bool:
        """Whether live's callers may leave out a field that no training record does."""
        is_always_filled = field.kind != "ignored" and not field.has_missing
        return is_always_filled and loose_name(field.name) not in self.required
