"""Categories: words, booleans and codes."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from msgspec import structs

from bpserve.models.encoding.categories import MOST_ONE_HOT, fit_category_encoding
from bpserve.models.encoding.encoder import Budget, Encoding
from bpserve.models.encoding.values import FIRST_CATEGORY, MISSING, UNKNOWN
from bpserve.models.errors import Diagnostics, quote, quote_some, require
from bpserve.models.fields.column_stats import (
    ENOUGH_TO_JUDGE,
    MOSTLY,
    ColumnStats,
    is_identifier_name,
)
from bpserve.models.fields.field import Feature, Field, Reading
from bpserve.models.fields.profile import Profile, Shift
from bpserve.models.table.cells import Scalar, category_key, plain
from bpserve.models.table.columns import Column, coded, interpret
from bpserve.models.table.numbers import PLAIN_NUMBER, is_number
from bpserve.models.table.privacy import fewest_to_name, fingerprint, is_personal

_LISTED_CATEGORIES = 50
_PROFILED_CATEGORIES = 20
_MOST_POOLED = 0.02
"""Rare values are pooled as unknown up to this share of the rows: they are not worth a hash."""


class CategoricalField(Field, frozen=True, kw_only=True, tag="categorical"):
    categories: list[Scalar]
    """Each in its commonest spelling, the most frequent first."""
    spellings: dict[str, int]
    """The code of each category's text as it was spelt in training."""
    fingerprints: list[int] = []  # noqa: RUF012 (msgspec copies it)
    """The categories after those, which are too rare or too personal to be stored as text."""
    fold_case: bool = True

    example = "choose or type"
    reading_cost = 3

    @classmethod
    def recognises(cls, stats: ColumnStats) -> bool:
        return True

    @classmethod
    def fit(cls, stats: ColumnStats) -> Self:
        counts: Counter[str | None] = Counter()
        cells_by_key = defaultdict(list)
        distinct, cell_counts = stats.distinct, stats.distinct.counts().tolist()
        for code in sorted(range(len(cell_counts)), key=lambda code: -cell_counts[code]):
            try:
                key = category_key(distinct.values[code], stats.fold_case)
            except ValueError:
                continue  # reading the column names the record
            counts[key] += cell_counts[code]
            cells_by_key[key].append(distinct.values[code])
        missing = counts.pop(None, 0)
        stats.refuse_if_useless(_why_useless(stats, counts, missing))
        keys = sorted(map(str, counts), key=lambda key: (-counts[key], key))
        fewest = fewest_to_name(stats.rows)
        kept = [key for key in keys if counts[key] >= fewest]
        pooled_rows = counts.total() - sum(counts[key] for key in kept)
        if len(keys) > MOST_ONE_HOT and pooled_rows > _MOST_POOLED * stats.rows:
            kept = keys
        is_named = {key: counts[key] >= fewest and not is_personal(key, stats.name) for key in kept}
        named = [key for key in kept if is_named[key]]
        if stats.is_portable:  # neither ONNX nor SQL can hash
            kept = named
            stats.refuse_if_useless(
                None if named else "its values are too rare or personal to name"
            )
        categories = [plain(cells_by_key[key][0]) for key in named]
        _warn_if_mixed(stats, categories)
        return cls(
            name=stats.name,
            has_missing=missing > 0,
            categories=categories,
            spellings={
                cell: code
                for code, key in enumerate(named, FIRST_CATEGORY)
                for cell in cells_by_key[key]
                if isinstance(cell, str)
            },
            fingerprints=[fingerprint(key) for key in kept if not is_named[key]],
            fold_case=stats.fold_case,
        )

    @classmethod
    def beside(cls, stats: ColumnStats) -> Self:
        """The values of a field of another kind, as categories too."""
        return cls.fit(replace(stats, is_given=True))

    def without_names(self) -> Self:
        keys = (category_key(cell, self.fold_case) for cell in self.categories)
        fingerprints = [fingerprint(str(key)) for key in keys] + self.fingerprints
        return structs.replace(self, categories=[], spellings={}, fingerprints=fingerprints)

    def codes_of(self, column: Column) -> Any:
        """With no warning of new values, which the other features of their field still describe."""
        return interpret(self.name, column, self.code_of, MISSING, Diagnostics())

    @property
    def code_count(self) -> int:
        return FIRST_CATEGORY + len(self.categories) + len(self.fingerprints)

    def features(self) -> list[Feature]:
        return [Feature(self, "code", self.code_count, self.name)]

    @cached_property
    def _code_of_key(self) -> dict[str | int | None, int]:
        keys = [
            *(category_key(cell, self.fold_case) for cell in self.categories),
            *self.fingerprints,
        ]
        codes = {None: MISSING} | {key: code for code, key in enumerate(keys, FIRST_CATEGORY)}
        is_boolean = all(isinstance(cell, bool) for cell in self.categories)
        for code, cell in enumerate(self.categories, FIRST_CATEGORY):
            if isinstance(cell, bool):  # as files and databases write it
                for text in (str(cell), str(cell).upper(), *[str(int(cell))] * is_boolean):
                    codes.setdefault(text, code)
        return codes

    def code_of(self, cell: object) -> int:
        """Raises ValueError for a cell that cannot be a category."""
        key, codes = category_key(cell, self.fold_case), self._code_of_key
        if key is None or key in codes:
            return codes[key]
        if self.fingerprints and (found := codes.get(fingerprint(key))):
            return found
        if "." in key and PLAIN_NUMBER.fullmatch(key):  # a file's 1.50 for JSON's 1.5
            return codes.get(str(plain(float(key))), UNKNOWN)
        return UNKNOWN

    @cached_property
    def _usual_codes(self) -> dict[Any, int]:
        """What `code_of` says of the cells that callers usually send."""
        usual: list[Any] = [None, *self.spellings, *self.categories]
        codes = {cell: self.code_of(cell) for cell in usual}
        for truth in (False, True):  # a dict cannot tell these from 0 and 1
            if self.code_of(truth) != self.code_of(int(truth)):
                codes.pop(truth, None)
        return {cell: code for cell, code in codes.items() if code != UNKNOWN}

    def read(self, column: Column, reading: Reading) -> Sequence[Any]:
        if isinstance(column, tuple):
            try:
                return [list(map(self._usual_codes.__getitem__, column))]
            except (KeyError, TypeError):
                pass
        unknown: dict[str | None, object] = {}

        def code(cell: object) -> int:
            if (found := self.code_of(cell)) == UNKNOWN:
                unknown[category_key(cell, self.fold_case)] = cell
            return found

        codes = interpret(self.name, column, code, MISSING, reading.diagnostics)
        if unknown and reading.warns:
            reading.diagnostics.warn(
                "unseen_category",
                f"Field {quote(self.name)} holds {quote_some(list(unknown.values()))}, which "
                "training saw never or too rarely to keep; predicted as unknown.",
            )
        return [codes]

    def fit_encoding(self, feature: Feature, column: Any, budget: Budget) -> Encoding:
        return fit_category_encoding(column, feature.size)

    def profile(self, columns: Sequence[Any]) -> Profile:
        # New rows bring unknown values about as often as these rows hold a value just once.
        codes = columns[0]
        is_single = (np.bincount(codes)[codes] == 1) & (
            codes >= FIRST_CATEGORY + len(self.categories)
        )
        return Profile([], _shares(np.where(is_single, UNKNOWN, codes)).tolist())

    def shift(self, profile: Profile, columns: Sequence[Any], cells: Column) -> Shift:
        distinct = coded(cells)
        new: dict[str | None, Scalar] = {}
        for code in np.argsort(-distinct.counts(), kind="stable").tolist():
            if self.code_of(cell := distinct.values[code]) == UNKNOWN:
                new.setdefault(category_key(cell, self.fold_case), plain(cell))
                if len(new) == _PROFILED_CATEGORIES:
                    break
        rate = round(float(np.mean(columns[0] == UNKNOWN)), 6)
        details = {"new_categories": list(new.values()), "new_category_rate": rate}
        return Shift(_shares(columns[0]), details)

    def details(self) -> dict[str, Any]:
        count = self.code_count - FIRST_CATEGORY
        return {"category_count": count, "categories": self.categories[:_LISTED_CATEGORIES]}

    def to_onnx(self, graph: Any, encodings: Sequence[Any]) -> list[str] | None:
        if self.fingerprints:
            return None
        texts = ["", " ", *self.spellings]
        for cell in self.categories:
            # A number or a boolean arrives as text, however the caller's language writes it.
            texts += (
                [str(cell), str(cell).lower(), f"{cell}.0"] if type(cell) is not str else [cell]
            )
        codes = {text: self.code_of(text) for text in texts}
        return [graph.category(self.name, codes, encodings[0])]

    def check(self) -> None:
        named = range(FIRST_CATEGORY, FIRST_CATEGORY + len(self.categories))
        require(
            all(code in named for code in self.spellings.values()), "a spelling has no category"
        )


def _shares(codes: Any) -> Any:
    bins = FIRST_CATEGORY + _PROFILED_CATEGORIES + 1
    return np.bincount(np.minimum(codes, bins - 1), minlength=bins) / len(codes)


def _why_useless(stats: ColumnStats, counts: Counter[str | None], missing: int) -> str | None:
    filled = counts.total()
    if not filled:
        return "always missing"
    if len(counts) == 1 and not missing:
        return "constant"
    repeated = sum(count for count in counts.values() if count > 1)
    common = sum(count for count in counts.values() if count >= max(fewest_to_name(stats.rows), 3))
    if filled < ENOUGH_TO_JUDGE or repeated >= filled / 2 or common >= filled / 4:
        return None
    if not stats.is_given and not is_identifier_name(stats.name):
        stats.diagnostics.warn(
            "ignored_field",
            f"Field {quote(stats.name)} is ignored, since its values hardly repeat. If their "
            f'spelling says something, send "fields": {{"{stats.name}": "text"}}.',
        )
    return "an identifier: its values hardly repeat"


def _warn_if_mixed(stats: ColumnStats, categories: list[Scalar]) -> None:
    if not stats.is_given and 0 < (numbers := stats.share(is_number)) < MOSTLY:
        words = [cell for cell in categories if not is_number(cell)]
        stats.diagnostics.warn(
            "mixed_field",
            f"Field {quote(stats.name)} mixes numbers ({numbers:.0%}) with other values"
            + (f" such as {quote(words[0])}" if words else "")
            + ", so it is not read as numeric.",
        )
