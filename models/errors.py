"""What the core says about bad input: errors that stop a call, and warnings that do not."""

import difflib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import islice
from typing import NotRequired, SupportsInt

from typing_extensions import TypedDict

LISTED_ERRORS = 20

_MOST_COMPARED = 300  # for a hint, those that start or end alike first
_LONGEST_COMPARED = 60


class RecordError(TypedDict):
    record: int
    field: str | None
    message: str
    line: NotRequired[int]


class Notice(TypedDict):
    code: str
    message: str


class InputError(Exception):
    """Input that cannot be used, with a stable code and a message that names the cause."""

    def __init__(
        self,
        code: str,
        reason: str,
        errors: Sequence[RecordError] = (),
        *,
        place: str = "",
        option: str = "",
    ) -> None:
        """`place` names the record that `reason` goes on about, and `option` the one at fault."""
        super().__init__(code, reason)
        self.code, self.reason, self.errors = code, reason, list(errors)
        self.place, self.option = place, option

    @property
    def message(self) -> str:
        return self.place + self.reason

    def __str__(self) -> str:
        return self.message


class NoSuchModelError(InputError):
    """Its hint may name another model, so it is kept apart for the callers who may see that."""

    def __init__(self, name: str, others: Iterable[str]) -> None:
        super().__init__("model_not_found", f"There is no model {quote(name)}.")
        self.hint = did_you_mean(name, others) or " Train it with POST /train, or name another."


@dataclass(slots=True)
class Diagnostics:
    """Collects the errors and warnings of one pass over a table."""

    every_error: bool = False
    errors: list[RecordError] = field(default_factory=list)
    warnings: list[Notice] = field(default_factory=list)
    _rejected: set[int] | None = None

    def reject(self, name: str | None, faults: Iterable[tuple[SupportsInt, str]]) -> None:
        """Note (record, message) faults of one field. With `every_error`, a record keeps only its
        first, so that memory follows the records and not their cells."""
        if self.every_error:
            seen = self._rejected = self._rejected or set()
            faults = [(record, message) for record, message in faults if record not in seen]
            seen.update(int(record) for record, _ in faults)
        self.errors.extend(
            {"record": int(record), "field": name, "message": message}
            for record, message in islice(faults, None if self.every_error else LISTED_ERRORS)
        )

    def warn(self, code: str, message: str) -> None:
        self.warnings.append({"code": code, "message": message})

    def raise_errors(self) -> None:
        if not self.errors:
            return
        errors = sorted(self.errors, key=lambda error: error["record"])[:LISTED_ERRORS]
        first = errors[0]
        field = "" if first["field"] is None else f", field {quote(first['field'])}"
        reason = f"{field}: {first['message']}"
        raise InputError("invalid_records", reason, errors, place=f"Record {first['record']}")


def invalid_option(option: str, complaint: str, code: str = "invalid_option") -> InputError:
    return InputError(code, f"{option} {complaint}", option=option)


def require(condition: object, fault: str) -> None:
    """For checks on a model from outside."""
    if not condition:
        raise ValueError(fault)


def quote(value: object) -> str:
    """A user's value, cut short enough for a message."""
    text = repr(value[:80] if isinstance(value, str | list) else value)
    return text if len(text) <= 70 else text[:67] + "..."


def quote_some(values: Sequence[object], most: int = 5) -> str:
    more = f" and {len(values) - most} more" if len(values) > most else ""
    return ", ".join(map(quote, values[:most])) + more


def nearest(name: str, known: Iterable[str], cutoff: float = 0.6) -> str | None:
    name = name[:_LONGEST_COMPARED].casefold()
    folded = {option[:_LONGEST_COMPARED].casefold(): option for option in known}
    candidates = list(folded)
    if len(candidates) > _MOST_COMPARED:
        candidates.sort(key=lambda other: (other[:3] != name[:3]) + (other[-3:] != name[-3:]))
    matches = difflib.get_close_matches(name, candidates[:_MOST_COMPARED], n=1, cutoff=cutoff)
    return folded[matches[0]] if matches else None


def did_you_mean(name: str, known: Iterable[str]) -> str:
    match = nearest(name, known)
    return "" if match is None else f" Did you mean {quote(match)}?"
