"""Deciding what kind of field each training column is."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from bpserve.models.arrays import Floats
from bpserve.models.errors import Findings, InputError, quote
from bpserve.models.fields.field import FIRST_CATEGORY, Field, Kind
from bpserve.models.fields.numeric import read_numbers
from bpserve.models.limits import Limits
from bpserve.models.options import TrainOptions
from bpserve.models.table.cells import CODE, NUMBER, category_key, is_gap, is_gap_word, plain
from bpserve.models.table.columns import Coded, Column, cells_of, coded, row_count
from bpserve.models.table.dates import looks_like_date, order_shown_by

_MOSTLY = 0.9
_ENOUGH_TO_JUDGE = 12
_IDENTIFIER_NAME = re.compile(r"(?i:(^|[\W_])(u?u?id|key|index|idx|number|no|nr))$|[a-z](Id|ID)$")


def infer_field(
    name: str, column: Column, options: TrainOptions, limits: Limits, findings: Findings
) -> Field:
    """The field for a column. A kind given in `options.fields` is never second-guessed."""
    given = options.fields.get(name)
    if given == "ignored":
        return _ignored(name, "set to ignored")
    types = set(map(type, column)) if isinstance(column, tuple) else set()
    has_lists = list in types or (isinstance(column, np.ndarray) and column.ndim > 1)
    if given == "vector" or (has_lists and given is None):
        return _vector_field(name, column, given, limits, findings)
    only_numbers = (isinstance(column, np.ndarray) and column.dtype != bool) or (
        isinstance(column, tuple) and types <= {int, float, type(None)}
    )
    kind: Kind = given or "numeric"
    if kind != "numeric" or not only_numbers:
        column = coded(column)
        kind = given or _kind_of_cells(name, column, findings)
        if kind == "categorical":
            return _category_field(name, column, options, findings)
    field = Field(name, kind)
    if kind == "date":
        order = options.date_order or order_shown_by(coded(column).values)
        field = replace(field, date_order=order)
    faults = Findings()
    numbers = read_numbers([field], [column], row_count(column), faults)[:, 0]
    for fault in faults.errors:
        fault["message"] += (
            f' Correct it, or send "fields": {{"{name}": "categorical"}} if these are categories.'
        )
    findings.errors += faults.errors
    if given is None and (reason := _why_useless(field, numbers)):
        return _ignored(name, reason)
    return replace(field, has_gaps=bool(np.isnan(numbers).any()))


def _ignored(name: str, reason: str) -> Field:
    return Field(name, "ignored", reason=reason)


def _is_number(cell: object) -> bool:
    if isinstance(cell, str):
        return bool(NUMBER.fullmatch(cell.strip()))
    return isinstance(cell, int | float) and not isinstance(cell, bool)


def _kind_of_cells(name: str, column: Coded, findings: Findings) -> Kind:
    pairs = zip(column.values, column.counts().tolist(), strict=True)
    filled = [(cell, count) for cell, count in pairs if not is_gap_word(cell)]
    total = sum(count for _, count in filled)

    def share(test: Callable[[Any], object]) -> float:
        return sum(count for cell, count in filled if test(cell)) / max(total, 1)

    numbers = share(_is_number)
    if numbers and share(lambda cell: isinstance(cell, str) and CODE.fullmatch(cell.strip())):
        return "categorical"
    if numbers >= _MOSTLY:
        return "numeric"
    if share(looks_like_date) >= _MOSTLY:
        return "date"
    if numbers:
        word = next(cell for cell, _ in filled if not _is_number(cell))
        findings.warn(
            "mixed_field",
            f"Field {quote(name)} mixes numbers ({numbers:.0%}) with other values such as "
            f"{quote(word)}, so it is not read as numeric.",
        )
    return "categorical"


def _why_useless(field: Field, numbers: Floats) -> str | None:
    filled = numbers[~np.isnan(numbers)]
    if not len(filled):
        return "always missing"
    low, high = float(filled.min()), float(filled.max())
    if low == high and len(filled) == len(numbers):
        return "constant"
    if field.kind == "date" or len(filled) < _ENOUGH_TO_JUDGE or (filled != filled.round()).any():
        return None
    distinct = len(np.unique(filled))
    if _IDENTIFIER_NAME.search(field.name) and distinct >= 0.85 * len(filled):
        return "an identifier: whole numbers that hardly repeat"
    # By chance, 30 whole numbers from so narrow a range would all differ once in 5,000 tables.
    if distinct == len(numbers) and high - low < (2 if distinct >= 30 else 1) * distinct:
        return "a row number: consecutive whole numbers that never repeat"
    return None


def _fewest_to_keep(rows: int) -> int:
    """Rarer categories are pooled: they teach little, and may be somebody's private data."""
    return 1 if rows < 200 else 2 if rows < 1000 else 4


def _category_field(name: str, column: Coded, options: TrainOptions, findings: Findings) -> Field:
    fold_case = options.letter_case != "keep"
    counts = column.counts().tolist()
    totals: Counter[str | None] = Counter()
    cells_by_key = defaultdict(list)
    for code in sorted(range(len(counts)), key=lambda code: -counts[code]):
        try:
            key = category_key(column.values[code], fold_case)
        except ValueError:
            continue  # reading the column names the record
        totals[key] += counts[code]
        cells_by_key[key].append(column.values[code])
    gaps = totals.pop(None, 0)
    fewest = _fewest_to_keep(len(column.codes))
    kept = sorted(
        (key for key, count in totals.items() if count >= fewest),
        key=lambda key: (-totals[key], key),
    )
    if name not in options.fields and (reason := _why_not_categories(totals, gaps, fewest)):
        if reason == "free text":
            findings.warn("free_text", f"Field {quote(name)} is free text, which is ignored.")
        return _ignored(name, reason)
    return Field(
        name,
        "categorical",
        has_gaps=gaps > 0,
        categories=[plain(cells_by_key[key][0]) for key in kept],
        spellings={
            cell: code
            for code, key in enumerate(kept, FIRST_CATEGORY)
            for cell in cells_by_key[key]
            if isinstance(cell, str)
        },
        fold_case=fold_case,
    )


def _why_not_categories(totals: Counter[str | None], gaps: int, fewest: int) -> str | None:
    filled = totals.total()
    if not filled:
        return "always missing"
    if len(totals) == 1 and not gaps:
        return "constant"
    repeated = sum(count for count in totals.values() if count >= max(fewest, 3))
    if filled < _ENOUGH_TO_JUDGE or len(totals) <= filled / 2 or repeated >= filled / 4:
        return None
    words = sum(str(key).count(" ") + 1 for key in totals) / len(totals)
    letters = sum(len(str(key)) for key in totals) / len(totals)
    is_text = words >= 3 or letters > 64
    return "free text" if is_text else "an identifier: its values hardly repeat"


def _vector_field(
    name: str, column: Column, given: Kind | None, limits: Limits, findings: Findings
) -> Field:
    if isinstance(column, np.ndarray) and column.ndim == 2:
        lengths, numeric, gaps = Counter([column.shape[1]]), True, bool(np.isnan(column).any())
    else:
        cells = cells_of(column)
        lists = [cell for cell in cells if isinstance(cell, list)]
        lengths = Counter(map(len, lists))
        numeric = all(_is_number(item) or is_gap(item) for cell in lists[:20] for item in cell)
        gaps = len(lists) < len(cells)
    length, count = lengths.most_common(1)[0] if lengths else (0, 0)
    if length and (given or (numeric and count >= _MOSTLY * lengths.total())):
        limits.check("vector_length", length, f"numbers in the vector {quote(name)}")
        return Field(name, "vector", has_gaps=gaps, length=length)
    if given:
        raise InputError("invalid_option", f"Field {quote(name)} holds no lists of numbers.")
    reason = "lists that are not numbers of one fixed length"
    findings.warn("unusable_lists", f"Field {quote(name)} is ignored: it holds {reason}.")
    return _ignored(name, reason)
