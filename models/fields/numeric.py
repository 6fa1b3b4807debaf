"""Numbers."""

import math
import re
import struct
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace as with_changes
from functools import cached_property, lru_cache, partial
from itertools import starmap
from operator import attrgetter
from typing import Any, Self

import numpy as np
from msgspec.structs import replace

from bpserve.models.arrays import Floats
from bpserve.models.encoding.categories import fit_category_encoding
from bpserve.models.encoding.encoder import Budget, Encoding
from bpserve.models.errors import quote, quote_some, require
from bpserve.models.fields.categorical import CategoricalField
from bpserve.models.fields.column_stats import (
    ENOUGH_TO_JUDGE,
    MOSTLY,
    ColumnStats,
    MixedUnitsError,
    is_identifier_name,
)
from bpserve.models.fields.field import Feature, Reading
from bpserve.models.fields.ordered import OrderedField
from bpserve.models.table.cells import plain
from bpserve.models.table.columns import NUMBER_TYPES, Coded, Column, as_numbers, interpret
from bpserve.models.table.numbers import (
    LONGEST_EXACT,
    PADDED,
    PLAIN_NUMBER,
    Notation,
    is_number,
    marks_shown,
    parse_number,
    to_number,
)
from bpserve.models.table.order import rises_and_falls
from bpserve.models.table.units import PERCENT, is_currency, is_known

_CODE = re.compile(r"0\d++|\d++-\d++|\d++[A-Z]{1,2}", re.ASCII)  # 02134, ZIP+4, 2018A
_CODES = attrgetter("codes")
_REMEMBERED_CODES = 4_096


class NumericField(OrderedField, frozen=True, kw_only=True, tag="numeric"):
    notation: Notation = Notation()
    codes: CategoricalField | None = None
    """For whole numbers that say more one by one than by their size, as postcodes do."""

    datatype = "FP64"
    example = "a number"
    reading_cost = 8

    @classmethod
    def recognises(cls, stats: ColumnStats) -> bool:
        if stats.types <= {float, type(None)}:
            return True
        if stats.types <= NUMBER_TYPES and isinstance(column := stats.column, tuple):
            return float in stats.types or not _is_too_long(max(filter(None, column), default=0))
        if stats.share(is_number) < MOSTLY or _are_codes(stats):
            return False
        return _are_measurements(stats, _units(cell for cell, _ in stats.sample))

    @classmethod
    def fit(cls, stats: ColumnStats) -> Self:
        field = cls(name=stats.name, notation=_notation(stats))
        numbers = field.read_for_training(stats)
        stats.refuse_if_useless(_why_an_identifier(stats, numbers))
        return replace(field, has_missing=bool(np.isnan(numbers).any()))

    def features(self) -> list[Feature]:
        codes = (
            [] if self.codes is None else [Feature(self, "code", self.codes.code_count, self.name)]
        )
        return super().features() + codes

    def read(self, column: Column, reading: Reading) -> Any:
        return self.read_all([self], [column], reading)

    @classmethod
    def read_all(cls, fields: Sequence[Self], columns: Sequence[Any], reading: Reading) -> Any:
        block = cls._block(fields, columns, reading)
        if not any(map(_CODES, fields)):
            return block
        parts = []
        for field, numbers in zip(fields, block, strict=True):
            parts.append(numbers)
            if field.codes is not None:
                parts.append(list(map(field._code_of, numbers.tolist())))
        return parts

    @cached_property
    def _code_of(self) -> Callable[[float], int]:
        assert self.codes is not None
        return lru_cache(_REMEMBERED_CODES)(self.codes.code_of)

    def fit_encoding(self, feature: Feature, column: Any, budget: Budget) -> Encoding:
        if feature.form == "code":
            return fit_category_encoding(column, feature.size)
        return super().fit_encoding(feature, column, budget)

    @classmethod
    def _block(cls, fields: Sequence[Self], columns: Sequence[Any], reading: Reading) -> Floats:
        """[fields, rows]"""
        rows, block = reading.rows, None
        pack = struct.Struct(f"{rows}d").pack  # as in `as_numbers`, for all columns at once
        if set(map(type, columns)) == {tuple}:
            try:
                block = np.frombuffer(bytearray().join(starmap(pack, columns))).reshape(-1, rows)
            except (struct.error, ValueError):
                pass
        if block is None:
            block = np.empty((len(fields), rows))
            for index, (field, column) in enumerate(zip(fields, columns, strict=True)):
                block[index] = field.numbers(column, reading)
        infinite = np.isinf(block)
        if np.count_nonzero(infinite):
            for field, flags in zip(fields, infinite, strict=True):
                faults = ((row, "the number is infinite.") for row in np.flatnonzero(flags))
                reading.diagnostics.reject(field.name, faults)
            block[infinite] = np.nan
        return block

    def parse(self, column: Column, reading: Reading) -> Any:
        if (numbers := as_numbers(column)) is not None and numbers.ndim == 1:
            return numbers
        conventions, shown = reading.conventions, {}
        if conventions.is_sheet and isinstance(column, Coded):
            shown = marks_shown(column.values)
        in_column = next(iter(shown)) if len(shown) == 1 else None
        dot, comma = self.notation.settle(conventions, in_column)
        meaning = partial(to_number, with_dot=dot, with_comma=comma, unit=self.notation.unit)
        return interpret(self.name, column, meaning, np.nan, reading.diagnostics)

    def is_stray(self, cell: object) -> bool:
        return not is_number(cell)

    def details(self) -> dict[str, Any]:
        written: dict[str, Any] = {"decimal": self.notation.decimal, "unit": self.notation.unit}
        written |= {"also_categorical": self.codes is not None}
        return {key: value for key, value in written.items() if value}

    def to_onnx(self, graph: Any, encodings: Sequence[Any]) -> list[str] | None:
        number = graph.number(self.name, encodings[0])
        if self.codes is None:
            return [number]
        if self.codes.fingerprints:
            return None
        codes = {int(cell): self.codes.code_of(cell) for cell in self.codes.categories}
        return [number, graph.whole_number(self.name, codes, encodings[1])]

    def check(self) -> None:
        if self.codes is not None:
            require(all(type(cell) is int for cell in self.codes.categories), "a code is no number")

    def shown(self, number: float) -> Any:
        return plain(number)

    def from_rule(self, value: Any) -> float:
        return math.fsum([value])

    def threshold(self, low: float, high: float) -> tuple[float, int]:
        return roundest_number(low, high)


def _is_too_long(number: float) -> bool:
    return LONGEST_EXACT <= abs(number) < math.inf


def _are_codes(stats: ColumnStats) -> bool:
    """Whether reading the cells as numbers would lose zeros or digits that they are known by."""
    texts = [str(cell).strip() for cell in stats.distinct.values if isinstance(cell, str | int)]
    digits = [text for text in texts if text.isascii() and text.isdigit()]
    if any(_is_too_long(float(text)) for text in digits):
        return True
    has_one_length = max(Counter(map(len, digits)).values(), default=0) >= MOSTLY * len(digits)
    padded = stats.share(lambda cell: isinstance(cell, str) and PADDED.fullmatch(cell.strip()))
    if padded > 1 - MOSTLY:
        return True
    return has_one_length and len(digits) > len(texts) / 2 and any(map(_CODE.fullmatch, texts))


def _units(cells: Iterable[object]) -> list[str]:
    spelt = (parse_number(cell) for cell in cells if isinstance(cell, str))
    return [unit for unit, _ in Counter(one.unit for one in spelt if one).most_common() if unit]


def _are_measurements(stats: ColumnStats, units: list[str]) -> bool:
    """A few values such as "36 months" are categories, and so are house numbers with streets."""
    if not units or is_currency(units[0]) or units[0] == PERCENT:
        return True
    is_varied = len(stats.sample) > ENOUGH_TO_JUDGE or any(
        "." in str(one) for one, _ in stats.sample
    )
    return is_varied and (len(units) == 1 or sum(map(is_known, units)) > len(units) / 2)


def _notation(stats: ColumnStats) -> Notation:
    conventions, column = stats.conventions, stats.column
    if str not in stats.types:
        if (
            conventions.is_sheet
            and isinstance(column, np.ndarray)
            and (column > np.floor(column)).any()
        ):
            return Notation("point")
        return Notation("comma" if (conventions.given or conventions.shown) == "comma" else None)
    texts = [cell for cell in stats.distinct.values if isinstance(cell, str)]
    units = _units(text for text in texts if not PLAIN_NUMBER.fullmatch(text))
    if len(units) > 1:
        raise MixedUnitsError(f"{quote(stats.name)} ({quote_some(units)})")
    return with_changes(_marks(stats, texts), unit=next(iter(units), None))


def _marks(stats: ColumnStats, texts: list[str]) -> Notation:
    conventions = stats.conventions
    shown = marks_shown(texts)
    if "comma" in shown and ("point" in shown or conventions.given == "point"):
        row = np.argmax(stats.distinct.codes == stats.distinct.values.index(shown["comma"]))
        fault = f"{quote(shown['comma'])} has a decimal comma, where a point is expected."
        stats.diagnostics.reject(stats.name, [(row, fault)])
    decimal = conventions.given or next(iter(shown), conventions.shown)
    has_dots, has_commas = (
        any(mark in text and is_number(text) for text in texts) for mark in ".,"
    )
    if decimal is None and has_dots and not conventions.has_semicolons:
        decimal = "point"
    if decimal == "comma":
        return Notation(decimal, has_groups=has_dots)
    return (
        Notation(decimal, has_groups=has_commas)
        if decimal and (has_dots or has_commas)
        else Notation()
    )


def _why_an_identifier(stats: ColumnStats, numbers: Floats) -> str | None:
    filled = numbers[~np.isnan(numbers)]
    if stats.is_given or len(filled) < ENOUGH_TO_JUDGE or (filled != filled.round()).any():
        return None
    distinct, is_named = len(np.unique(filled)), is_identifier_name(stats.name)
    if is_named and distinct >= 0.85 * len(filled):
        return "an identifier: whole numbers that hardly repeat"
    # By chance, 30 whole numbers from so narrow a range would all differ once in 5,000 tables.
    if distinct == len(numbers) and np.ptp(filled) < (2 if distinct >= 30 else 1) * distinct:
        if not is_named and filled.min() > 1 and (np.diff(filled) != 1).any():
            _warn_ignored(stats, "whole numbers that run on and never repeat")
        return "a row number: consecutive whole numbers that never repeat"
    rises, falls = rises_and_falls(filled)
    # A table that is merely sorted by a field, such as an age, repeats its values many times.
    if not (rises and falls) and distinct >= max(
        ENOUGH_TO_JUDGE, 0 if is_named else 0.8 * len(filled)
    ):
        reason = f"whole numbers that only {'rise' if rises else 'fall'} with the row"
        _warn_ignored(stats, reason)
        return f"an identifier: {reason}"
    return None


def _warn_ignored(stats: ColumnStats, reason: str) -> None:
    stats.diagnostics.warn(
        "ignored_field",
        f"Field {quote(stats.name)} is ignored: it holds {reason}, as an id does. If it is a "
        f'measurement, keep it with "fields": {{"{stats.name}": "numeric"}}.',
    )


def roundest_number(low: float, high: float) -> tuple[float, int]:
    if low < 0 <= high:
        return 0.0, 1_000
    middle, top = low / 2 + high / 2, math.floor(math.log10(max(abs(low), abs(high))))
    for power in range(min(top, 307), max(top - 15, -300), -1):
        for digit in (5, 1):
            step = digit * 10.0**power
            for multiple in sorted(
                (math.floor(middle / step), math.ceil(middle / step)),
                key=lambda k: abs(k * step - middle),
            ):
                value = float(f"{multiple * digit}e{power}")
                if low < value <= high:
                    return value, 2 * power + (digit == 5)
    return high, -1_000
