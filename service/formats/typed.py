"""Giving text columns the types that the same cells would have in JSON."""

import re
from collections.abc import Sequence
from itertools import islice
from typing import Any, Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bpserve.models.arrays import Floats
from bpserve.models.errors import InputError, Notice, quote
from bpserve.models.table.cells import CODE, GAP_WORDS, loose_name
from bpserve.models.table.columns import Coded, Column
from bpserve.service.formats.parsed import unreadable

Text = Any
"""An Arrow array of strings."""
Decimal = Literal["point", "comma"]

_SAMPLE = 400
_GROUP_MARKS = " \u00a0\u202f'’"
_GAPS = pa.array(sorted(GAP_WORDS))


def _spelling(group: str, decimal: str) -> str:
    thousands = rf"[1-9]\d{{0,2}}(?:[{group}{_GROUP_MARKS}]\d{{3}})+"
    lakhs = rf"[1-9]\d?(?:[{group}]\d\d)+[{group}]\d{{3}}"
    grouped = f"{thousands}|{lakhs}"
    return rf"^[-+−]?(?:(?:{grouped}|\d+)(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][-+]?\d+)?$"


_SPELLINGS: dict[Decimal, str] = {"point": _spelling(",", "."), "comma": _spelling(".", ",")}
_EITHER = re.compile("|".join(_SPELLINGS.values()))
_WITH_UNIT = re.compile(
    r"[-+(]?(?P<before>(?:[A-Z]{0,2}[$€£¥₹]|[A-Z]{3} ) ?)?[-+]?\d[\d.,' \u00a0]*?"
    r"(?P<fraction>[.,]\d+)?(?P<after>\s?[^\d.,\s][^\d]{0,11}[23]?)?"
)


def is_text(column: Any) -> bool:
    return bool(pa.types.is_string(column.type))


def coded_text(text: Text) -> Coded:
    encoded = pc.dictionary_encode(text).combine_chunks()
    values, codes = encoded.dictionary.to_pylist(), encoded.indices
    if codes.null_count:
        values, codes = [*values, None], codes.cast(pa.int32()).fill_null(len(values))
    return Coded(values, codes.to_numpy())


class Typist:
    def __init__(self, lines: Sequence[int], decimal: Decimal | None, semicolons: bool) -> None:
        self._lines, self._decimal, self._semicolons = lines, decimal, semicolons
        self.notes: list[Notice] = []

    def convert(self, texts: dict[str, Text], stay_text: frozenset[str]) -> dict[str, Column]:
        """Empties `texts` on the way, so that both forms are never in memory whole."""
        samples = {
            name: _sample(text)
            for name, text in texts.items()
            if is_text(text) and loose_name(name) not in stay_text
        }
        numeric = {name for name, sample in samples.items() if _mostly(_EITHER, sample)}
        in_file = {style for name in numeric for style in _styles_in(samples[name])}
        if not all(map(is_text, texts.values())):
            in_file.add("point")
        columns: dict[str, Column] = {}
        for name in list(texts):
            text = texts.pop(name)
            if not is_text(text):
                columns[name] = text.to_numpy()
            elif name in numeric:
                columns[name] = self._numbers(name, text, in_file)
            elif name in samples:
                self._check_units(name, text, samples[name])
                columns[name] = _with_booleans(coded_text(text))
            else:
                columns[name] = coded_text(text)
        return columns

    def _numbers(self, name: str, text: Text, in_file: set[Decimal]) -> Column:
        points_are_safe = self._decimal == "point" or (
            self._decimal is None
            and "comma" not in in_file
            and (bool(in_file) or not self._semicolons)
        )
        numbers = _cast(text) if points_are_safe else None
        if numbers is None:
            style = self._style(name, text, in_file)
            marks = "," if style == "point" else "."
            plain = pc.replace_substring_regex(text, f"[{marks}{_GROUP_MARKS}]", "")
            plain = pc.replace_substring(pc.replace_substring(plain, ",", "."), "−", "-")
            text = pc.if_else(pc.match_substring_regex(text, _SPELLINGS[style]), plain, text)
            numbers = _cast(text)
        if numbers is None or _are_codes(text, numbers):
            return coded_text(text)
        return numbers

    def _style(self, name: str, text: Text, in_file: set[Decimal]) -> Decimal:
        shown = _styles_shown(text)
        if "comma" in shown and ("point" in shown or self._decimal == "point"):
            raise self._refusal(
                name, text, shown["comma"], "has a decimal comma, where a point is expected."
            )
        styles = {self._decimal} if self._decimal else set(shown) or in_file
        if len(styles) == 1:
            return styles.pop()
        marked = _first(pc.match_substring_regex(text, r"^[-+−]?\d+[.,]\d+$"))
        if marked is None:
            return "point"
        raise self._refusal(
            name,
            text,
            marked,
            "could hold a thousands separator or a decimal mark. Say which mark is the decimal "
            "one with the option decimal=point or decimal=comma.",
        )

    def _check_units(self, name: str, text: Text, sample: list[str]) -> None:
        if not _mostly(_WITH_UNIT, sample):
            return
        matches = [match for cell in sample if (match := _WITH_UNIT.fullmatch(cell))]
        marked = [match for match in matches if match["before"] or match["after"]]
        units = {(match["before"], (match["after"] or "").strip()) for match in marked}
        if not 0 < len(units) <= 3:
            return
        # A handful of values such as 3G, 4G and 5G are categories.
        if len(set(sample)) > 12 or any(
            match["before"] or match["fraction"] or re.search("[%$€£¥₹]", match[0])
            for match in marked
        ):
            row = _first(pc.equal(text, pa.scalar(marked[0][0]))) or 0
            raise self._refusal(
                name,
                text,
                row,
                "is a number with a unit. Remove the units, or read the column as categories "
                f"with the option fields.{name}=categorical.",
            )
        if len(marked) == len(sample):
            message = (
                f"Column {quote(name)} holds numbers with units, such as {quote(sample[0])}. With "
                "so few distinct values it is read as categories; remove the units for numbers."
            )
            self.notes.append({"code": "units_as_categories", "message": message})

    def _refusal(self, name: str, text: Text, row: int, why: str) -> InputError:
        return unreadable(f"{quote(text[row].as_py())} in {quote(name)} {why}", self._lines[row])


def _sample(text: Text) -> list[str]:
    """Some filled cells, from all over the column."""
    for _ in range(2):
        rows = np.arange(0, len(text), 1 + len(text) // _SAMPLE)
        cells = [cell for cell in text.take(rows).to_pylist() if cell.lower() not in GAP_WORDS]
        if len(cells) >= len(rows) / 4:
            break
        text = _without_gaps(text).drop_null()
    return cells


def _mostly(pattern: re.Pattern[str], sample: list[str]) -> bool:
    misses = (cell for cell in sample if len(cell) >= 60 or not pattern.fullmatch(cell))
    return bool(sample) and next(islice(misses, int(0.15 * len(sample)), None), None) is None


def _first(flags: Any) -> int | None:
    row: int = pc.index(flags, pa.scalar(True)).as_py()
    return None if row < 0 else row


def _styles_in(sample: list[str]) -> set[Decimal]:
    """As `_styles_shown`, for a few cells, on which Arrow's regular expressions start slowly."""
    marked = islice((cell for cell in sample if "." in cell or "," in cell), 25)
    fits = [
        [style for style, spelling in _SPELLINGS.items() if re.match(spelling, cell)]
        for cell in marked
    ]
    return {styles[0] for styles in fits if len(styles) == 1}


def _styles_shown(text: Text) -> dict[Decimal, int]:
    """For each style, the first cell that is a number in that style alone."""
    point, comma = (pc.match_substring_regex(text, pattern) for pattern in _SPELLINGS.values())
    rows = _first(pc.and_not(point, comma)), _first(pc.and_not(comma, point))
    return {style: row for style, row in zip(_SPELLINGS, rows, strict=True) if row is not None}


def _without_gaps(text: Text) -> Text:
    return pc.if_else(pc.is_in(pc.ascii_lower(text), _GAPS), pa.scalar(None, pa.string()), text)


def _cast(text: Text) -> Floats | None:
    # Most columns have no gaps, and are spared the search for them.
    shortest = pc.min(pc.binary_length(text)).as_py()
    for attempt in (_without_gaps,) if shortest == 0 else (lambda same: same, _without_gaps):
        try:
            return np.array(pc.cast(attempt(text), pa.float64()).to_numpy())
        except pa.ArrowInvalid:
            continue
    return None


def _are_codes(text: Text, numbers: Floats) -> bool:
    """Whether reading these as numbers would lose leading zeros or digits."""
    if (numbers > np.floor(numbers)).any():
        return False
    suspects = text.filter(pc.starts_with(text, "0"))
    zeros = len(suspects) and any(map(CODE.fullmatch, pc.unique(suspects).to_pylist()))
    return bool(zeros or (np.abs(numbers) >= 2**53).any())


def _with_booleans(column: Coded) -> Coded:
    meanings = {"true": True, "false": False, "": None}
    if len(column.values) > 7 or any(cell.lower() not in meanings for cell in column.values):
        return column
    return Coded([meanings[cell.lower()] for cell in column.values], column.codes)
