"""Text: prose, titles, names and addresses, in any script."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace as with_changes
from typing import Any, Self

import numpy as np

from bpserve.models.encoding.categories import MOST_ONE_HOT, fit_category_encoding
from bpserve.models.encoding.encoder import Budget, Encoding
from bpserve.models.encoding.ngrams import UNSPACED
from bpserve.models.encoding.numbers import fit_number_encoding
from bpserve.models.encoding.text import fit_text_encoding
from bpserve.models.encoding.vectors import fit_vector_encoding
from bpserve.models.errors import InputError, quote
from bpserve.models.fields.categorical import CategoricalField
from bpserve.models.fields.column_stats import ENOUGH_TO_JUDGE, ColumnStats
from bpserve.models.fields.field import Feature, Field, Reading
from bpserve.models.fields.profile import Profile, Shift, token_profile, token_shift
from bpserve.models.table.cells import category_key, is_missing
from bpserve.models.table.columns import Coded, Column, interpret

LONGEST_TEXT = 4_000
"""Characters. The rest is not read: it costs time, and seldom changes the class."""

# Overlapping pairs stand in for the words of a script without spaces.
_WORD = re.compile(
    rf"(?=([{UNSPACED}]{{2}}))|([^\s!-/:-@\[-`{{-~\u2000-\u206f\u3000-\u303f{UNSPACED}]++)"
)
_LETTERS = re.compile(r"[^\W\d_]{2}")
_PHRASE = re.compile(rf"\S\s++\S|[{UNSPACED}]{{3}}|://|^www\.|\w@\w|^/\w|\w\.[a-z]{{2,6}}(?:/|$)")
_REPEATED_SHARE = 0.3  # of the rows; from here on, a whole value is worth knowing as a category


def prepared(cell: object) -> str:
    """A cell as the text that is hashed and searched: cut, tidied and in lower case."""
    if isinstance(cell, list) and all(isinstance(part, str) for part in cell):
        cell = " ".join(cell)
    if isinstance(cell, list | dict):
        raise ValueError(f"{quote(cell)} is not text.")
    return category_key(cell[:LONGEST_TEXT] if isinstance(cell, str) else cell, True) or ""


def words_in(text: str) -> list[str]:
    return [pair or word for pair, word in _WORD.findall(text)]


_ENCODER_COST = 100_000  # a long text, or loading the encoder


class TextField(Field, frozen=True, kw_only=True, tag="text"):
    codes: CategoricalField | None = None
    """For values that repeat often."""
    encoder_checksum: str | None = None
    """Of the sentence encoder that also reads it."""
    encoder_width: int = 0

    example = "any text"
    is_optional = True
    is_portable = False

    @classmethod
    def recognises(cls, stats: ColumnStats) -> bool:
        def is_phrase(cell: object) -> object:
            text = cell[:200] if isinstance(cell, str) else ""
            return _PHRASE.search(text) and _LETTERS.search(text)

        distinct, filled = len(stats.sample), sum(count for _, count in stats.sample)
        is_varied = distinct > MOST_ONE_HOT or (
            distinct > filled / 2 and filled >= ENOUGH_TO_JUDGE / 3
        )
        if str not in stats.types or not (is_varied or _are_sentences(stats)):
            return False
        return stats.share(is_phrase) >= 0.3

    @classmethod
    def fit(cls, stats: ColumnStats) -> Self:
        distinct, counts = stats.distinct, stats.distinct.counts()
        is_filled = ~np.fromiter(map(is_missing, distinct.values), bool, len(counts))
        stats.refuse_if_useless(None if is_filled.any() else "always missing")
        codes = None
        if counts[is_filled & (counts > 2)].sum() >= _REPEATED_SHARE * stats.rows:
            texts = Coded(list(map(_or_nothing, distinct.values)), distinct.codes)
            codes = CategoricalField.beside(with_changes(stats, column=texts)).without_names()
        encoder = stats.sentence_encoder
        return cls(
            name=stats.name,
            has_missing=not is_filled.all(),
            codes=codes,
            encoder_checksum=None if encoder is None else encoder.checksum,
            encoder_width=0 if encoder is None else encoder.width,
        )

    @property
    def reading_cost(self) -> int:
        return _ENCODER_COST if self.encoder_width else super().reading_cost

    def features(self) -> list[Feature]:
        features = [Feature(self, "text", name=self.name), Feature(self, "number")]
        if self.codes is not None:
            features.append(Feature(self, "code", self.codes.code_count))
        return features + [Feature(self, "vector", self.encoder_width)] * bool(self.encoder_width)

    def read(self, column: Column, reading: Reading) -> Sequence[Any]:
        texts = np.asarray(
            interpret(self.name, column, prepared, "", reading.diagnostics, object), object
        )
        parts = [texts, [math.log(len(text)) if text else math.nan for text in texts]]
        if self.codes is not None:
            parts.append(self.codes.codes_of(tuple(texts)))
        if self.encoder_width:
            parts.append(self._embedded(texts, reading))
        return parts

    def _embedded(self, texts: Any, reading: Reading) -> Any:
        vectors = np.full((len(texts), self.encoder_width), np.nan, np.float32)
        if len(filled := np.flatnonzero(texts != "")):
            encoder = reading.sentence_encoder()
            if encoder.checksum != self.encoder_checksum:
                raise InputError(
                    "encoder_unavailable",
                    f"This version needs the sentence encoder {self.encoder_checksum}, "
                    f"and this server's, {encoder.name}, has {encoder.checksum}. Set "
                    "BPSERVE_TEXT_ENCODER as it was in training, or retrain.",
                )
            vectors[filled] = encoder.embed(texts[filled].tolist())
        return vectors

    def fit_encoding(self, feature: Feature, column: Any, budget: Budget) -> Encoding:
        if feature.form == "text":
            return fit_text_encoding(column, budget.sparse_inputs)
        if feature.form == "number":
            return fit_number_encoding(column, self.has_missing, bins=0)
        if feature.form == "code":
            return fit_category_encoding(column, feature.size)
        return fit_vector_encoding(column)

    def tokens(self, value: Any) -> list[str]:
        return words_in(value)

    def token_from_rule(self, value: Any) -> str:
        return prepared(value)

    def strongest_tokens(
        self, value: Any, encoding: Any, inputs: Any, amounts: Any
    ) -> dict[str, float]:
        totals = np.append(0, encoding.by_character(value, inputs, amounts).cumsum())
        spans = [match.span(1) if match[1] else match.span(2) for match in _WORD.finditer(value)]
        spans.sort(key=lambda span: -abs(totals[span[1]] - totals[span[0]]))
        words: Counter[str] = Counter()
        is_free = np.ones(len(value), bool)
        for start, end in spans:
            if is_free[start:end].all():
                is_free[start:end] = False
                words[value[start:end]] += totals[end] - totals[start]
        return dict(words)

    def profile(self, columns: Sequence[Any]) -> Profile:
        return token_profile(_word_sets(columns[0]))

    def shift(self, profile: Profile, columns: Sequence[Any], cells: Column) -> Shift:
        return token_shift(profile, _word_sets(columns[0]))

    def details(self) -> dict[str, Any]:
        return {"encoder_checksum": self.encoder_checksum} if self.encoder_checksum else {}


def _word_sets(texts: Any) -> list[Any]:
    return [set(words_in(text[:300])) for text in texts[:: 1 + len(texts) // 5_000]]


def _or_nothing(cell: object) -> str:
    try:
        return prepared(cell)
    except ValueError:
        return ""  # reading the column names the record


def _are_sentences(stats: ColumnStats) -> bool:
    """A few sentences, each sent many times, are still text: the next one will be new."""
    return stats.share(lambda cell: isinstance(cell, str) and cell[:200].count(" ") >= 5) > 0.7
