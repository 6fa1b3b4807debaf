"""Lists of objects, such as an order's lines, and lists of numbers of varying length."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from itertools import combinations
from operator import mul
from typing import Any, Self

import numpy as np

from bpserve.models.encoding.encoder import Budget, Encoding
from bpserve.models.encoding.numbers import fit_number_encoding
from bpserve.models.encoding.tags import Bag, fit_tag_encoding
from bpserve.models.errors import quote
from bpserve.models.fields.column_stats import MOSTLY, ColumnStats
from bpserve.models.fields.field import Feature, Field, Reading
from bpserve.models.fields.profile import Profile, Shift, decile_profile, shares_between
from bpserve.models.fields.text import words_in
from bpserve.models.table import name_hints
from bpserve.models.table.cells import category_key, is_missing, loose_name, says_missing
from bpserve.models.table.columns import Column, cells_of
from bpserve.models.table.nesting import entries, parsed_cell
from bpserve.models.table.numbers import is_number, to_number
from bpserve.models.table.privacy import is_personal

_SUMMARIES = ("sum", "min", "max", "mean")
_MOST_KEYS = 12  # of each sort; each costs time on every item
_MOST_MULTIPLIED_KEYS = 3  # price times quantity matters; every pair of many keys is noise
_COMMON_KEY = 0.02  # of the items
_MOST_WHOLE_VALUES = 200  # a key with more, and with spaces in them, is read by its words

Item = dict[str, Any]


class ItemsField(Field, frozen=True, kw_only=True, tag="items"):
    number_keys: list[str]
    """In their loose form; "" for an item that is itself a value."""
    category_keys: list[str]
    text_keys: list[str]

    example = '[{"price": 9.5}]'
    is_optional = True
    is_portable = False

    @classmethod
    def recognises(cls, stats: ColumnStats) -> bool:
        return bool(stats.lists)

    @classmethod
    def fit(cls, stats: ColumnStats) -> Self:
        items = [_item(member) for one in stats.lists for member in one[:50]]
        stats.refuse_if_useless(None if items else "constant")
        values = defaultdict(list)
        for item in items:
            for key, value in item.items():
                if not says_missing(value):
                    values[key].append(value)
        keys: dict[str, list[str]] = defaultdict(list)
        for key in sorted(values, key=lambda key: (-len(values[key]), key)):
            if len(values[key]) >= max(_COMMON_KEY * len(items), 2) and not is_personal(key):
                keys[_sort_of(key, values[key])].append(key)
        return cls(
            name=stats.name,
            has_missing=any(map(is_missing, cells_of(stats.column))),
            number_keys=sorted(keys["number"][:_MOST_KEYS]),
            category_keys=sorted(keys["category"][:_MOST_KEYS]),
            text_keys=sorted(keys["text"][:_MOST_KEYS]),
        )

    def _pairs(self) -> list[tuple[str, str]]:
        keys = self.number_keys
        return list(combinations(keys, 2)) if len(keys) <= _MOST_MULTIPLIED_KEYS else []

    def features(self) -> list[Feature]:
        def path(key: str) -> str:
            return f"{self.name}.{key}" if key else self.name

        names = [f"count({self.name})"]
        names += [f"{summary}({path(key)})" for key in self.number_keys for summary in _SUMMARIES]
        names += [f"sum({path(first)} * {path(second)})" for first, second in self._pairs()]
        tags = [Feature(self, "tags", name=self.name)] * bool(self.category_keys or self.text_keys)
        return [*(Feature(self, "number", name=name) for name in names), *tags]

    def read(self, column: Column, reading: Reading) -> Sequence[Any]:
        pairs, faults = self._pairs(), []
        numbers = np.full(
            (reading.rows, 1 + len(_SUMMARIES) * len(self.number_keys) + len(pairs)), np.nan
        )
        bags = np.empty(reading.rows, object)
        for row, cell in enumerate(map(parsed_cell, cells_of(column))):
            bags[row] = {}
            if is_missing(cell):
                continue
            try:
                if not isinstance(cell, list):
                    raise ValueError(f"{quote(cell)} is not a list.")
                items = list(map(_item, cell))
                numbers[row] = self._summaries(items, pairs, is_lenient=not reading.warns)
                bags[row] = self._bag(items)
            except ValueError as error:
                faults.append((row, str(error)))
        reading.diagnostics.reject(self.name, faults)
        return [*numbers.T, *[bags] * bool(self.category_keys or self.text_keys)]

    def _summaries(
        self, items: list[Item], pairs: list[tuple[str, str]], is_lenient: bool
    ) -> list[float]:
        summaries, columns = [float(len(items))], {}
        for key in self.number_keys:
            cells = [item.get(key) for item in items]
            columns[key] = [_number(cell, is_lenient) for cell in cells]
            known = [number for number in columns[key] if number == number]
            total = sum(known)
            summaries += (
                [total, min(known), max(known), total / len(known)]
                if known
                else [0, *[math.nan] * 3]
            )
        for first, second in pairs:
            products = map(mul, columns[first], columns[second])
            summaries.append(sum(product for product in products if product == product))
        return summaries

    def _bag(self, items: list[Item]) -> Bag:
        counts: Counter[str] = Counter()
        for key in (*self.category_keys, *self.text_keys):
            prefix = f"{key}=" if key else ""
            for item in items:
                cell = item.get(key)
                for member in cell if isinstance(cell, list) else [cell]:
                    if not isinstance(member, list | dict) and (
                        value := category_key(member, True)
                    ):
                        parts = words_in(value[:200]) if key in self.text_keys else [value]
                        counts.update([prefix + part for part in parts])
        return {tag: min(math.sqrt(count), 5) for tag, count in counts.items()}

    def fit_encoding(self, feature: Feature, column: Any, budget: Budget) -> Encoding:
        if feature.form == "tags":
            return fit_tag_encoding(column, budget.sparse_inputs)
        is_count = feature.name == f"count({self.name})"
        return fit_number_encoding(column, self.has_missing and is_count, budget.bins)

    def tokens(self, value: Any) -> list[str]:
        return list(value)

    def token_from_rule(self, value: Any) -> str:
        return category_key(value, True) or ""

    def profile(self, columns: Sequence[Any]) -> Profile:
        return decile_profile(self._headline(columns))

    def shift(self, profile: Profile, columns: Sequence[Any], cells: Column) -> Shift:
        return Shift(shares_between(profile.edges, self._headline(columns)))

    def _headline(self, columns: Sequence[Any]) -> Any:
        """The last total, which moves with the count too; else the count."""
        if self._pairs():
            return columns[len(_SUMMARIES) * len(self.number_keys) + 1]
        return columns[1 if self.number_keys else 0]

    def details(self) -> dict[str, Any]:
        return {"keys": [*self.number_keys, *self.category_keys, *self.text_keys]}


def _item(member: object) -> Item:
    if isinstance(member, dict):
        return {loose_name(key): value for key, value in entries(member)}
    return {"": member}


def _number(cell: object, is_lenient: bool) -> float:
    try:
        number = to_number(cell, with_comma="point")
    except ValueError:
        if is_lenient:
            return math.nan
        raise
    if abs(number) > 1e100:  # so that sums and products stay finite
        raise ValueError("a number is infinite or too large.")
    return number


def _sort_of(key: str, values: list[Any]) -> str:
    if sum(map(is_number, values)) >= MOSTLY * len(values) and not name_hints.ITEM_CODE.search(key):
        return "number"
    distinct = {str(value) for value in values}
    if (
        len(distinct) > _MOST_WHOLE_VALUES
        and sum(" " in one for one in distinct) > len(distinct) / 2
    ):
        return "text"
    return "category" if len(distinct) <= len(values) / 2 else "identifier"
