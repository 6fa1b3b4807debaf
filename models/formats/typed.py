"""Giving a sheet's text columns the types that the same cells would have in JSON.

Only plain numbers are converted here, because Arrow does that far faster and with the same result.
Any other column stays text, for its field to read.
"""

from itertools import islice
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bpserve.models.arrays import Floats
from bpserve.models.formats.parsed import Expected
from bpserve.models.table.cells import MISSING_WORDS, loose_name, says_missing
from bpserve.models.table.columns import Coded, Column, Conventions, DecimalMark
from bpserve.models.table.numbers import (
    LONGEST_EXACT,
    PADDED,
    Notation,
    marks_shown,
    parse_number,
    to_number,
)

Text = Any
"""An Arrow array of strings."""

_SAMPLE = 400
_MARKED_CELLS = 25  # of a column's sample: enough to show its decimal mark
_BOOLEANS = {"true": True, "false": False, "": None}
_MISSING = pa.array(sorted(MISSING_WORDS))


def is_text(column: Any) -> bool:
    return bool(pa.types.is_string(column.type))


def coded_text(text: Text) -> Coded:
    encoded = pc.dictionary_encode(text).combine_chunks()
    values, codes = encoded.dictionary.to_pylist(), encoded.indices
    if codes.null_count:
        values, codes = [*values, None], codes.cast(pa.int32()).fill_null(len(values))
    return Coded(values, codes.to_numpy())


def typed_columns(
    texts: dict[str, Text], decimal: DecimalMark | None, semicolons: bool, expected: Expected
) -> tuple[dict[str, Column], Conventions]:
    """Empties `texts` on the way, so that both forms are never in memory whole."""
    samples = {
        name: _sample(text)
        for name, text in texts.items()
        if is_text(text) and loose_name(name) not in expected.text
    }
    marks = {name: _marks(sample) for name, sample in samples.items() if _are_numbers(sample)}
    in_file = set().union(*marks.values(), [] if all(map(is_text, texts.values())) else ["point"])
    conventions = Conventions(decimal, True, _only(in_file), semicolons)
    columns: dict[str, Column] = {}
    for name in list(texts):
        text, notation = texts.pop(name), expected.notations.get(loose_name(name), Notation())
        dot, comma = notation.settle(conventions, _only(marks.get(name, set())))
        if not is_text(text):
            columns[name] = text.to_numpy()
        elif name not in samples:
            columns[name] = coded_text(text)
        elif loose_name(name) == expected.target:
            columns[name] = _labels(coded_text(text), dot, comma)
        elif name in marks and (numbers := _plain_numbers(text, dot)) is not None:
            columns[name] = numbers
        else:
            columns[name] = _with_booleans(coded_text(text))
    return columns, conventions


def _plain_numbers(text: Text, dot: DecimalMark | None) -> Floats | None:
    if dot != "point" and pc.any(pc.match_substring(text, ".")).as_py():
        return None
    numbers = _cast(text)
    return None if numbers is None or _would_lose_digits(text, numbers) else numbers


def _sample(text: Text) -> list[str]:
    """Some filled cells, from all over the column."""
    for _ in range(2):
        rows = np.arange(0, len(text), 1 + len(text) // _SAMPLE)
        cells = [cell for cell in text.take(rows).to_pylist() if cell.lower() not in MISSING_WORDS]
        if len(cells) >= len(rows) / 4:
            break
        text = _without_missing(text).drop_null()
    return cells


def _are_numbers(sample: list[str]) -> bool:
    few = sample[:: 1 + len(sample) // 40]
    numbers = sum(cell.isdecimal() or parse_number(cell) is not None for cell in few)
    return numbers > len(few) / 2


def _marks(sample: list[str]) -> set[DecimalMark]:
    marked = (cell for cell in sample if "." in cell or "," in cell)
    return set(marks_shown(islice(marked, _MARKED_CELLS)))


def _only(marks: set[Any]) -> Any:
    return next(iter(marks)) if len(marks) == 1 else None


def _without_missing(text: Text) -> Text:
    return pc.if_else(pc.is_in(pc.ascii_lower(text), _MISSING), pa.scalar(None, pa.string()), text)


def _cast(text: Text) -> Floats | None:
    # Most columns have nothing missing, and are spared the search for it.
    shortest = pc.min(pc.binary_length(text)).as_py()
    for attempt in (_without_missing,) if shortest == 0 else (lambda same: same, _without_missing):
        try:
            return np.array(pc.cast(attempt(text), pa.float64()).to_numpy())
        except pa.ArrowInvalid:
            continue
    return None


def _labels(column: Coded, dot: DecimalMark | None, comma: DecimalMark | None) -> Coded:
    """No field reads the target, so its booleans and numbers are read here. Words such as NA stay
    as they are, since they may be a class."""

    def typed(cell: str) -> Any:
        if cell.lower() in _BOOLEANS:
            return _BOOLEANS[cell.lower()]
        spelt = parse_number(cell)
        if spelt is None or spelt.unit or PADDED.fullmatch(cell):
            raise ValueError
        number = to_number(cell, dot, comma)
        return cell if abs(number) >= LONGEST_EXACT else number

    try:
        labels = [cell if says_missing(cell) else typed(cell) for cell in column.values]
    except ValueError:
        return column
    return column if {bool, float} <= set(map(type, labels)) else Coded(labels, column.codes)


def _would_lose_digits(text: Text, numbers: Floats) -> bool:
    if (numbers > np.floor(numbers)).any():
        return False
    suspects = text.filter(pc.starts_with(text, "0"))
    zeros = len(suspects) and any(map(PADDED.fullmatch, pc.unique(suspects).to_pylist()))
    return bool(zeros or (np.abs(numbers) >= LONGEST_EXACT).any())


def _with_booleans(column: Coded) -> Coded:
    if len(column.values) > 7 or any(cell.lower() not in _BOOLEANS for cell in column.values):
        return column
    return Coded([_BOOLEANS[cell.lower()] for cell in column.values], column.codes)
