"""The things that a rule can test, each cut into bins. Bin 0 is missing."""

from collections import Counter
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Any

import numpy as np

from bpserve.models.arrays import Bools, Floats, Ints
from bpserve.models.encoding.values import FIRST_CATEGORY, MISSING, UNKNOWN, Values
from bpserve.models.fields.field import Feature
from bpserve.models.fields.schema import Schema
from bpserve.models.rules.conditions import Condition, contains, named_codes, scale_of
from bpserve.models.table.cells import Scalar
from bpserve.models.table.privacy import is_personal

_MOST_BINS = 200  # more place a threshold more exactly, and slow every step of the search
_MOST_CATEGORIES = 1_000
_COST_OF_A_LISTED_VALUE = 0.15  # in conditions
_FEWEST_ROWS_OF_A_WORD = 10  # a rarer word may be somebody's name
_TOKENS, _TOKENS_FOR_A_CLASS = 60, 6  # the most telling ones of each field become axes
_LONGEST_TOKEN = 60


@dataclass(frozen=True)
class Axis:
    feature: Feature
    place: int
    """Of its feature, in the schema."""
    size: int
    has_missing: bool

    def bins(self, column: Any) -> Ints:
        raise NotImplementedError

    def interval(self, first: int, last: int) -> Bools:
        allowed = np.zeros(self.size, bool)
        allowed[first : last + 1] = True
        return allowed

    def cost(self, allowed: Bools) -> float:
        """How many conditions it takes to say this, with a little extra for long lists."""
        return 1

    def tests(self, gains: Floats, price: float) -> list[Bools]:
        """The sayable sets of bins that may gain the most."""
        raise NotImplementedError

    def best_test(self, gains: Floats, price: float) -> tuple[Bools, float]:
        """The bins whose summed gain, less the price of their conditions, is highest."""
        options = [self.interval(MISSING, MISSING)] * self.has_missing + self.tests(gains, price)
        values = [float(gains @ allowed) - price * self.cost(allowed) for allowed in options]
        return options[values.index(max(values))], max(values)

    def around(self, known: Ints) -> Bools | None:
        """A test that most of these sorted bins pass, if there is one worth making."""
        raise NotImplementedError

    def widest(self, own: int, is_safe: Bools) -> list[int]:
        """The most of the safe bins that one test can pass together with this one."""
        return [own]

    def test_of(self, bins: list[int]) -> Bools:
        return np.isin(np.arange(self.size), bins)

    def conditions(self, allowed: Bools) -> list[Condition]:
        name = str(self.feature.name)
        if allowed[MISSING] or allowed[1:].all():
            return [{"field": name, "op": "is_missing" if allowed[MISSING] else "is_present"}]
        return [{"field": name, "op": op, "value": value} for op, value in self._said(allowed)]

    def _said(self, allowed: Bools) -> list[tuple[Any, Any]]:
        raise NotImplementedError


@dataclass(frozen=True)
class NumberAxis(Axis):
    cuts: list[float]
    """Bin i + 2 starts at cuts[i]."""
    roundness: list[int]

    def bins(self, column: Any) -> Ints:
        return np.where(np.isnan(column), MISSING, 1 + np.searchsorted(self.cuts, column, "right"))

    def cost(self, allowed: Bools) -> float:
        return 1 if allowed[MISSING] else max(1, 2 - int(allowed[1]) - int(allowed[-1]))

    def tests(self, gains: Floats, price: float) -> list[Bools]:
        totals = np.concatenate([[0], gains[1:].cumsum()])
        last = int((totals[1:] - np.minimum.accumulate(totals[:-1])).argmax()) + 1
        return [
            self.interval(1, int(totals[1:].argmax()) + 1),
            self.interval(int(totals[:-1].argmin()) + 1, self.size),
            self.interval(int(totals[:last].argmin()) + 1, last),
        ]

    def around(self, known: Ints) -> Bools | None:
        trim, margin = len(known) // 20, self.size // 20
        first, last = max(known[trim] - margin, 1), known[-1 - trim] + margin
        return self.interval(first, last) if first > 1 or last < self.size - 1 else None

    def widest(self, own: int, is_safe: Bools) -> list[int]:
        if own == MISSING:
            return [own]
        stops = np.array([MISSING, *np.flatnonzero(~is_safe), self.size])
        return list(range(stops[stops < own].max() + 1, stops[stops > own].min()))

    def _said(self, allowed: Bools) -> list[tuple[Any, Any]]:
        first, last = np.flatnonzero(allowed)[[0, -1]]
        ends = [(">=", first - 2)] * bool(first > 1) + [("<", last - 1)] * bool(
            last < self.size - 1
        )
        return [(op, scale_of(self.feature).shown(self.cuts[cut])) for op, cut in ends]


@dataclass(frozen=True)
class CategoryAxis(Axis):
    categories: list[Scalar]

    def bins(self, column: Any) -> Ints:
        return np.where(column < self.size, column, UNKNOWN)

    def cost(self, allowed: Bools) -> float:
        listed = (
            0
            if allowed[MISSING]
            else np.count_nonzero(allowed[FIRST_CATEGORY:] != allowed[UNKNOWN])
        )
        return 1 + _COST_OF_A_LISTED_VALUE * max(int(listed) - 1, 0) + 0.01 * bool(allowed[UNKNOWN])

    def tests(self, gains: Floats, price: float) -> list[Bools]:
        worth = price * _COST_OF_A_LISTED_VALUE
        named, unnamed = gains > worth, gains > -worth
        named[:FIRST_CATEGORY], unnamed[:FIRST_CATEGORY] = (False, False), (False, True)
        if self.size == FIRST_CATEGORY:
            return [unnamed]
        named[FIRST_CATEGORY + gains[FIRST_CATEGORY:].argmax()] = True
        return [unnamed, named]

    def around(self, known: Ints) -> Bools | None:
        counts = np.bincount(known, minlength=self.size)
        allowed: Bools = counts >= counts.max() / 8
        return None if allowed[FIRST_CATEGORY:].all() else allowed

    def widest(self, own: int, is_safe: Bools) -> list[int]:
        if own == MISSING:
            return [own]
        safe = np.setdiff1d(np.arange(UNKNOWN, self.size), np.flatnonzero(~is_safe))
        # Unknown values pass only a test that names what it shuts out, if that is the shorter.
        is_mostly_safe = own == UNKNOWN or 2 * (len(safe) - 1) > self.size - FIRST_CATEGORY
        return [int(code) for code in safe if code != UNKNOWN or is_mostly_safe]

    def _said(self, allowed: Bools) -> list[tuple[Any, Any]]:
        listed = np.flatnonzero(allowed[FIRST_CATEGORY:] != allowed[UNKNOWN])
        return [("not_in" if allowed[UNKNOWN] else "in", [self.categories[at] for at in listed])]


@dataclass(frozen=True)
class TokenAxis(Axis):
    """Bin 1 lacks the word or tag, and bin 2 has it. No rule can say that one is lacking."""

    token: str

    def bins(self, column: Any) -> Ints:
        return 1 + contains(column, self.token)

    def tests(self, gains: Floats, price: float) -> list[Bools]:
        return [self.interval(2, 2)]

    def around(self, known: Ints) -> Bools | None:
        return self.interval(2, 2) if known[len(known) // 10] == 2 else None

    def _said(self, allowed: Bools) -> list[tuple[Any, Any]]:
        return [("contains", self.token)]


def fit_axes(schema: Schema, values: Values, answers: Ints, is_portable: bool) -> list[Axis]:
    """`answers` are the network's for these rows, and choose the words."""
    axes: list[Axis] = []
    for place, (feature, column) in enumerate(zip(schema.features, values.columns(), strict=True)):
        if feature.name is None or (is_portable and feature.terms):
            continue
        has_missing = bool(feature.is_missing(column).any())
        if feature.form == "number":
            cuts, roundness = _cuts(feature, column)
            axes.append(NumberAxis(feature, place, len(cuts) + 2, has_missing, cuts, roundness))
        elif feature.form == "code":
            categories = named_codes(feature).categories[:_MOST_CATEGORIES]
            size = FIRST_CATEGORY + len(categories)
            axes.append(CategoryAxis(feature, place, size, has_missing, categories))
        else:
            tokens = _telling_tokens(feature, column, answers)
            axes += [TokenAxis(feature, place, 3, False, token) for token in tokens]
    return axes


def _cuts(feature: Feature, column: Floats) -> tuple[list[float], list[int]]:
    ordered = np.sort(column[~np.isnan(column)])
    marks = np.unique(ordered)
    if len(marks) > _MOST_BINS:
        marks = np.unique(ordered[np.linspace(0, len(ordered) - 1, _MOST_BINS).astype(int)])
    cuts = [scale_of(feature).threshold(low, high) for low, high in pairwise(marks.tolist())]
    return [cut for cut, _ in cuts], [rank for _, rank in cuts]


def _telling_tokens(feature: Feature, column: Any, answers: Ints) -> list[str]:
    """For each answer, the tokens that are most often found with it beyond chance."""
    by_row = [set(feature.field.tokens(value)) for value in column]
    counts = Counter(chain.from_iterable(by_row))
    tokens = sorted(
        token
        for token, count in counts.items()
        if count >= _FEWEST_ROWS_OF_A_WORD
        and len(token) <= _LONGEST_TOKEN
        and not is_personal(token)
    )
    places, totals = {token: at for at, token in enumerate(tokens)}, np.bincount(answers)
    found = np.zeros((len(tokens), len(totals)))
    for own, answer in zip(by_row, answers.tolist(), strict=True):
        found[[places[token] for token in own if token in places], answer] += 1
    expected = found.sum(axis=1, keepdims=True) * totals / len(answers)
    ranks = np.argsort(np.argsort((expected - found) / np.sqrt(expected + 1), axis=0), axis=0)
    best = np.argsort(ranks[:, totals > 0].min(axis=1), kind="stable")
    return [tokens[at] for at in best[: _TOKENS + _TOKENS_FOR_A_CLASS * len(totals)]]
