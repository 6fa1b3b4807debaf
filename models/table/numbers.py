"""Reading cells as numbers, however their digits are grouped and whichever the decimal mark."""

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from decimal import Decimal
from typing import NamedTuple

from bpserve.models.errors import quote
from bpserve.models.table.cells import normalised, says_missing
from bpserve.models.table.columns import Conventions, DecimalMark
from bpserve.models.table.units import PERCENT, Stripped, is_currency, strip_units

PLAIN_NUMBER = re.compile(
    r"[+-]?+(?:(?:\d++\.?+\d*+|\.\d++)(?:e[+-]?+\d++)?+|inf(?:inity)?+)", re.ASCII | re.I
)
PADDED = re.compile(r"0\d++", re.ASCII)
LONGEST_EXACT = 2**53
"""From here on, a float loses a whole number's last digits."""

_LONGEST_SPELLING = 60
_WRITTEN_WITH_POINT = ("$", "£", "¥", "₹")  # so $1,234 is a thousand and more
_TRUTH = {"true": 1.0, "false": 0.0}


def _spelling(group: str, decimal: str) -> re.Pattern[str]:
    thousands = rf"[1-9]\d{{0,2}}(?:[{group} '’]\d{{3}})+"
    lakhs = rf"[1-9]\d?(?:[{group}]\d\d)+[{group}]\d{{3}}"
    whole = rf"(?:{thousands}|{lakhs}|\d+)"
    return re.compile(rf"[-+]?(?:{whole}(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][-+]?\d+)?", re.A)


_WITH_POINT, _WITH_COMMA = _spelling(",", "."), _spelling(".", ",")
_AS_POINT = str.maketrans("", "", ", '’")
_AS_COMMA = str.maketrans(",", ".", ". '’")


class Spelt(NamedTuple):
    """What some text means under each decimal mark; None where it is no number under that one."""

    point: float | None
    comma: float | None
    unit: str | None = None

    @property
    def shows(self) -> DecimalMark | None:
        return "comma" if self.point is None else "point" if self.comma is None else None

    @property
    def is_ambiguous(self) -> bool:
        return self.shows is None and self.point != self.comma


def parse_number(text: str) -> Spelt | None:
    text = text.strip()
    if len(text) <= _LONGEST_SPELLING:
        text = normalised(text).replace("−", "-")
        if text.isascii() and text.isdigit():
            return Spelt(float(text), float(text))
        if spelt := _parse_digits(text):
            return spelt
        if (parts := strip_units(text)) and (spelt := _parse_digits(parts.digits)):
            return _in_unit(spelt, parts)
    return Spelt(float(text), float(text)) if PLAIN_NUMBER.fullmatch(text) else None


def is_number(cell: object) -> bool:
    if isinstance(cell, str):
        return parse_number(cell) is not None
    return isinstance(cell, int | float) and not isinstance(cell, bool)


def _parse_digits(text: str) -> Spelt | None:
    point = float(text.translate(_AS_POINT)) if _WITH_POINT.fullmatch(text) else None
    comma = float(text.translate(_AS_COMMA)) if _WITH_COMMA.fullmatch(text) else None
    return None if point is None and comma is None else Spelt(point, comma)


def _in_unit(spelt: Spelt, parts: Stripped) -> Spelt:
    point, comma = spelt.point, spelt.comma
    if parts.unit in _WRITTEN_WITH_POINT and spelt.is_ambiguous and "," in parts.digits:
        comma = None
    # By way of the digits, so that 7.1% is the very number 0.071.
    power = -2 if parts.unit == PERCENT else 0
    point, comma = (
        None if one is None else parts.sign * float(Decimal(repr(one)).scaleb(power))
        for one in (point, comma)
    )
    return Spelt(point, comma, parts.unit)


def marks_shown(cells: Iterable[object]) -> dict[DecimalMark, str]:
    """For each decimal mark, the first cell that is a number under that one alone."""
    shown: dict[DecimalMark, str] = {}
    for cell in cells:
        is_marked = isinstance(cell, str) and ("." in cell or "," in cell)
        if is_marked and (spelt := parse_number(str(cell))) and spelt.shows:
            shown.setdefault(spelt.shows, str(cell))
    return shown


@dataclass(frozen=True)
class Notation:
    """How a field's numbers were written in training, which settles cells such as 9.000."""

    decimal: DecimalMark | None = None
    """None if they came as numbers, or had no mark."""
    has_groups: bool = False
    """Whether the other mark stood between thousands."""
    unit: str | None = None

    def settle(
        self, conventions: Conventions, in_column: DecimalMark | None
    ) -> tuple[DecimalMark | None, DecimalMark | None]:
        """The decimal marks under which 1.234 and 1,234 are read; None where that is unknown."""
        dot = self._settle("point", conventions, in_column)
        return dot, self._settle("comma", conventions, in_column)

    def _settle(
        self, mark: DecimalMark, conventions: Conventions, in_column: DecimalMark | None
    ) -> DecimalMark | None:
        """A sheet's other rows may supply what training did not, or contradict it and so cause a
        refusal. They never overrule it.
        """
        if conventions.given:
            return conventions.given
        if self.decimal == mark or self.has_groups:
            return self.decimal if in_column in (None, self.decimal) else None
        shown = in_column or conventions.shown
        if mark == "comma" or conventions.has_semicolons or self.decimal == "comma":
            return shown
        return None if shown == "comma" else "point"


def to_number(
    cell: object,
    with_dot: DecimalMark | None = "point",
    with_comma: DecimalMark | None = None,
    unit: str | None = None,
) -> float:
    """A cell as a float, NaN if missing. Raises ValueError for anything else.

    `with_dot` and `with_comma` are the decimal marks under which 1.234 and 1,234 are read.
    """
    if isinstance(cell, float):
        return cell
    if isinstance(cell, int):
        return float(cell) if cell.bit_length() < 1024 else math.inf
    if isinstance(cell, str) and (spelt := parse_number(cell)):
        # A sum that lost its currency in training, as typed cells do, may bring it now.
        if spelt.unit not in (None, unit) and (unit or not is_currency(str(spelt.unit))):
            expected = f"this field is in {quote(unit)}" if unit else "this field has no unit"
            raise ValueError(f"{quote(cell)} is in {quote(spelt.unit)}, but {expected}.")
        mark = spelt.shows or "point"
        if spelt.is_ambiguous:
            mark = (with_dot if "." in normalised(cell) else with_comma) or _refuse_ambiguous(cell)
        return float(getattr(spelt, mark))
    if says_missing(cell):
        return math.nan
    if isinstance(cell, str) and cell.strip().lower() in _TRUTH:
        return _TRUTH[cell.strip().lower()]
    raise ValueError(f"{quote(cell)} is not a number.")


def _refuse_ambiguous(cell: str) -> DecimalMark:
    raise ValueError(
        f"{quote(cell)} could hold a thousands separator or a decimal mark. Say which mark is the "
        "decimal one with the option decimal=point or decimal=comma."
    )
