"""Sets of labels: lists of words or codes, and objects whose keys come and go."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np

from bpserve.models.encoding.encoder import Budget, Encoding
from bpserve.models.encoding.numbers import fit_number_encoding
from bpserve.models.encoding.tags import Bag, fit_tag_encoding, hash_tags
from bpserve.models.errors import require
from bpserve.models.fields.column_stats import MOSTLY, ColumnStats
from bpserve.models.fields.field import Feature, Field, Reading
from bpserve.models.fields.profile import Profile, Shift, token_profile, token_shift
from bpserve.models.table.cells import category_key, is_missing, says_missing
from bpserve.models.table.columns import Column, interpret
from bpserve.models.table.nesting import OTHER_KEYS, entries, parsed_cell
from bpserve.models.table.numbers import parse_number, to_number

_SEPARATORS = ";|,"
_AMOUNT = "\0amount"  # marks the tag that holds a key's number, beside the one for its presence
_MOST_WORDS_IN_A_TAG = 3  # on average; longer parts are clauses of a text
_BRACKETS = re.compile(r"\[(.*)\]|\{(.*)\}", re.S)  # as Python and PostgreSQL print lists


class TagsField(Field, frozen=True, kw_only=True, tag="tags"):
    separators: str = _SEPARATORS
    """What stands between the tags in a cell of text."""
    is_object: bool = False

    example = "tags, with semicolons"
    is_optional = True
    is_portable = False

    @property
    def gathers(self) -> bool:
        return self.is_object

    @classmethod
    def recognises(cls, stats: ColumnStats) -> bool:
        if dict in stats.types:
            return True
        if lists := stats.lists:
            members = [member for one in lists for member in one if member is not None]
            if all(isinstance(member, str | bool) for member in members):
                return not all(parse_number(str(one)) and "." in str(one) for one in members or "x")
            return _are_codes(lists, members)
        return str in stats.types and _separator(stats) is not None

    @classmethod
    def fit(cls, stats: ColumnStats) -> Self:
        inside = {
            mark for one in stats.lists for tag in one for mark in _SEPARATORS if mark in str(tag)
        }
        separators = _separator(stats) or "".join(sorted(set(_SEPARATORS) - inside))
        cells = stats.distinct.values
        stats.refuse_if_useless("constant" if len(cells) == 1 else None)
        return cls(
            name=stats.name,
            has_missing=any(map(is_missing, cells)) or stats.name == OTHER_KEYS,
            separators=separators,
            is_object=dict in stats.types,
        )

    def features(self) -> list[Feature]:
        # Unknown keys must not change an answer, so an object's keys are not counted.
        count = [] if self.is_object else [Feature(self, "number", name=f"count({self.name})")]
        return [Feature(self, "tags", name=self.name), *count]

    def read(self, column: Column, reading: Reading) -> Sequence[Any]:
        bags = np.asarray(
            interpret(self.name, column, self._bag, {}, reading.diagnostics, object), object
        )
        return [bags] if self.is_object else [bags, np.fromiter(map(len, bags), float, len(bags))]

    @cached_property
    def _between(self) -> re.Pattern[str]:
        return re.compile(f"[{re.escape(self.separators)}]" if self.separators else "\0")

    def _bag(self, cell: object) -> Bag:
        cell = parsed_cell(cell)
        if isinstance(cell, list) and cell and all(_is_entry(member) for member in cell):
            cell = {str(member["key"]): member["value"] for member in cell}  # a Parquet map
        if isinstance(cell, dict):
            return bag_of_entries(entries(cell))
        if isinstance(cell, str) and (bracketed := _BRACKETS.fullmatch(cell.strip())):
            cell = [part.strip(" '\"") for part in (bracketed[1] or bracketed[2] or "").split(",")]
        elif not isinstance(cell, list):
            cell = self._between.split(cell) if isinstance(cell, str) else [cell]
        return {tag: 1.0 for member in cell if (tag := category_key(member, True))}

    def fit_encoding(self, feature: Feature, column: Any, budget: Budget) -> Encoding:
        if feature.form == "number":
            return fit_number_encoding(column, False, min(budget.bins, 4))
        return fit_tag_encoding(column, budget.sparse_inputs)

    def tokens(self, value: Any) -> list[str]:
        return [tag for tag in value if not tag.endswith(_AMOUNT)]

    def token_from_rule(self, value: Any) -> str:
        return category_key(value, True) or ""

    def strongest_tokens(
        self, value: Any, encoding: Any, inputs: Any, amounts: Any
    ) -> dict[str, float]:
        hashes = np.concatenate([encoding.dense_hashes, encoding.hashes])[inputs]
        amount_of = dict(zip(hashes.tolist(), amounts.tolist(), strict=True))
        tags: Counter[str] = Counter()
        for tag, hashed in zip(value, hash_tags(value).tolist(), strict=True):
            tags[tag.removesuffix(_AMOUNT)] += amount_of.get(hashed, 0.0)
        return dict(tags)

    def profile(self, columns: Sequence[Any]) -> Profile:
        return token_profile(columns[0])

    def shift(self, profile: Profile, columns: Sequence[Any], cells: Column) -> Shift:
        return token_shift(profile, columns[0])

    def check(self) -> None:
        require(set(self.separators) <= set(_SEPARATORS), "a field of tags has a strange separator")


def _is_entry(member: object) -> bool:
    return isinstance(member, dict) and member.keys() == {"key", "value"}


def bag_of_entries(pairs: Any) -> Bag:
    """A key is a tag unless its value is missing, false or 0. So is its amount, or its word."""
    bag: Bag = {}
    for name, value in pairs:
        key = category_key(name, True)
        if key is None or says_missing(value):
            continue
        try:
            number = 1.0 if isinstance(value, list) else to_number(value)
        except ValueError:
            bag[key] = bag[f"{key}={category_key(value, True)}"] = 1.0
            continue
        if number:
            bag[key] = 1.0
        if number not in (0, 1):
            bag[key + _AMOUNT] = math.asinh(min(max(number - 1, -1e12), 1e12)) / 3
    return bag


def _are_codes(lists: list[list[Any]], members: list[Any]) -> bool:
    """Whole numbers that recur, but never within one list, and are not a row of measurements."""
    if not all(
        isinstance(one, str | int) or (isinstance(one, float) and one.is_integer())
        for one in members
    ):
        return False
    if any(isinstance(one, str) and not parse_number(one) for one in members):
        return True
    is_ragged = Counter(map(len, lists)).most_common(1)[0][1] < MOSTLY * len(lists)
    are_sets = sum(len(set(one)) == len(one) for one in lists) >= 0.99 * len(lists)
    return is_ragged and are_sets and len(set(members)) <= len(members) / 4


def _separator(stats: ColumnStats) -> str | None:
    """The mark that splits a column's text into a varying number of recurring parts."""
    texts = [cell for cell, _ in stats.sample if isinstance(cell, str)]
    for mark in _SEPARATORS:
        if sum(mark in text for text in texts) < max(0.3 * len(texts), 3):
            continue
        split = [[part.strip() for part in text[:2_000].split(mark)] for text in texts]
        parts = Counter(part for one in split for part in one)
        words = sum(count * (part.count(" ") + 1) for part, count in parts.items())
        is_varying = len(set(map(len, split))) > 1 or mark != ","
        recur = len(parts) <= parts.total() / 2 and words <= _MOST_WORDS_IN_A_TAG * parts.total()
        if is_varying and recur and not (mark == "," and _are_numbers(texts, split)):
            return mark
    return None


def _are_numbers(texts: list[str], split: list[list[str]]) -> bool:
    """ "1,5" is two choices only if the same few choices stand on both sides, and never twice."""
    if sum(parse_number(text) is not None for text in texts) < MOSTLY * len(texts):
        return False
    pairs = [one for one in split if len(one) > 1]
    seconds, firsts = {one[1] for one in pairs}, {one[0] for one in split}
    is_fraction = any(
        one[0] == one[1] or one[1].startswith("0") or len(one[1]) > 2 for one in pairs
    )
    return is_fraction or len(seconds) < 3 or len(seconds - firsts) > 1
