"""Building a short ordered list of boxes that gives a set of answers."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from bpserve.models.arrays import Bools, Floats, Ints
from bpserve.models.rules.boxes import around, climb, close_in, rounded
from bpserve.models.rules.space import Box, Space

_WORTH_OF_A_CONDITION = 0.025
"""A condition must remove this share of the disagreement that remains."""
_RULE_COST = 2  # in conditions
_CAUTION = 8  # how much more a wrong answer weighs than a right one, for a pure rule
_FIDELITY_FLOOR = 0.945
_BALANCED_FLOOR = 0.885
_URGENCY = 600
"""How much more a shortfall from the floors counts than other disagreement."""
_SEEDS = 2  # classes tried for each new rule; more find a slightly better one, slowly
_REWORKS = 16
_SHORT_LIST = 10  # a longer one refits only the rules that a change touches

OnProgress = Callable[[], None]


@dataclass(frozen=True)
class Draft:
    box: Box
    then: int
    inside: Bools
    cost: float


@dataclass(frozen=True)
class Task:
    space: Space
    answers: Ints
    weights: Floats
    is_real: Bools
    """Whether such a row is known to occur."""
    negligible: float
    """A disagreement that is hardly worth reducing."""
    most_rules: int

    def sample(self, size: int, rng: np.random.Generator) -> "Task":
        if len(self.answers) <= size:
            return self
        rows = rng.permutation(len(self.answers))[:size]
        answers, weights, is_real = self.answers[rows], self.weights[rows], self.is_real[rows]
        space = self.space.take(rows)
        return replace(self, space=space, answers=answers, weights=weights, is_real=is_real)


@dataclass(frozen=True)
class Drafts:
    """An ordered list, with the rule that each row fires: one past the last for the default."""

    rules: list[Draft]
    fired: Ints

    def without(self, index: int) -> "Drafts":
        fired = self.fired - (self.fired > index)
        freed = np.flatnonzero(self.fired == index)
        later = [draft.inside.take(freed) for draft in self.rules[index + 1 :]]
        fired[freed] = index + np.array([*later, np.ones(len(freed), bool)]).argmax(axis=0)
        return Drafts([*self.rules[:index], *self.rules[index + 1 :]], fired)

    def with_rule(self, index: int, draft: Draft) -> "Drafts":
        is_later = self.fired >= index
        fired = self.fired + is_later
        fired[is_later & draft.inside] = index
        return Drafts([*self.rules[:index], draft, *self.rules[index:]], fired)


class RuleListBuilder:
    """Minimises log(disagreement) + worth * conditions, but first gets over the fidelity floors."""

    adds_tests = True
    """Whether refitting a rule may give it a test of something new."""

    def __init__(
        self, task: Task, default: int, rng: np.random.Generator, pure: bool = False
    ) -> None:
        """With `pure`, each rule must be nearly right by itself, with no exceptions before it."""
        self._caution = _CAUTION if pure else 1
        self.task, self.default, self._rng = task, default, rng
        self.drafts = Drafts([], np.zeros(len(task.answers), np.int16))
        self._space, self._answers = task.space, task.answers
        self._class_totals = np.bincount(task.answers, task.weights)
        # Halfway to balanced, so that a small class is not simply left to the default.
        weights = task.weights / np.sqrt(self._class_totals[task.answers])
        self._weights = weights / weights.sum()

    @property
    def rules(self) -> list[Draft]:
        return self.drafts.rules

    def holding(self, rules: Iterable[tuple[Box, int]]) -> Self:
        for box, then in rules:
            self.drafts = self.drafts.with_rule(len(self.rules), self._draft(box, then))
        return self

    def moved_to(self, task: Task) -> Self:
        moved = type(self)(task, self.default, self._rng)
        moved.holding((draft.box, draft.then) for draft in self.rules)._polish()
        return moved

    def grow(self, most_rules: int, on_progress: OnProgress, patience: int = 3) -> None:
        """Add rules until that has not paid several times in a row."""
        misses, most_rules = 0, min(most_rules, self.task.most_rules)
        best, best_score = self.drafts, self.score()
        for _ in range(2 * most_rules + patience):
            on_progress()
            if misses == patience or (added := self._add_rule()) is None:
                break
            self._polish(added)
            misses += 1
            if len(self.rules) > most_rules:
                self._remove(min(range(len(self.rules)), key=self._score_without))
                misses = max(misses, patience - 1)
            if (score := self.score()) < best_score - 1e-3:
                best, best_score, misses = self.drafts, score, 0
        self.drafts, was_pure, self._caution = best, self._caution > 1, 1
        if was_pure or patience > 1:
            self._polish()

    def rework(self, on_progress: OnProgress, rounds: int = _REWORKS) -> None:
        """Tear out a few rules and grow again: the first rule that paid is seldom the best one."""
        was_exact = self.is_exact()
        for _ in range(min(rounds, 2 * len(self.rules) - 2)):
            before, score = self.drafts, self.score()
            torn = np.zeros(len(self._answers), bool)
            for _ in range(min(int(self._rng.integers(1, 4)), len(before.rules))):
                index = int(self._rng.integers(len(self.rules)))
                torn |= self.drafts.fired == index
                self.drafts = self.drafts.without(index)
            self._polish(torn)
            self.grow(len(before.rules), on_progress, patience=1)
            if self.score() >= score or (was_exact and not self.is_exact()):
                self.drafts = before

    def simplify(self, on_progress: OnProgress) -> None:
        """Drop each rule whose work the others can take over, or that serves only made-up rows.
        Then round the thresholds."""
        is_real = self.task.is_real
        for index in reversed(range(len(self.rules))):
            on_progress()
            before, score = self.drafts, self.score()
            if index < len(self.rules) and self._score_without(index) < score + self._mendable():
                self._remove(index)
                if self.score() > score:
                    self.drafts = before
        for index in reversed(range(len(self.rules))):
            others = self.drafts.without(index)
            gains = self._gains_at(index, others, self.rules[index].then)
            if np.sign(gains)[is_real & self.rules[index].inside].sum() < 1 + (
                is_real.sum() >= 100
            ):
                self.drafts = others
        for index, draft in enumerate(self.rules):
            others, slack = self.drafts.without(index), self._price() / 8
            box = rounded(self._space, draft.box, self._gains_at(index, others, draft.then), slack)
            self.drafts = others.with_rule(index, self._draft(box, draft.then))

    def _mendable(self) -> float:
        """How much worse a list may get for refitting the others to be worth a try."""
        return math.inf if len(self.rules) <= 3 * _SHORT_LIST else 0.0

    def score(self, drafts: Drafts | None = None) -> float:
        drafts = drafts or self.drafts
        right = self._right(drafts)
        size = sum(draft.cost + _RULE_COST for draft in drafts.rules)
        error = math.log(self._weights @ ~right + self.task.negligible)
        return error + _WORTH_OF_A_CONDITION * size + _URGENCY * self._shortfall(right)

    def is_exact(self) -> bool:
        return bool(self._right(self.drafts).all())

    def _draft(self, box: Box, then: int) -> Draft:
        return Draft(box, then, self._space.inside(box), self._space.cost(box))

    def _right(self, drafts: Drafts) -> Bools:
        classes = np.array([*(draft.then for draft in drafts.rules), self.default])
        right: Bools = classes.take(drafts.fired) == self._answers
        return right

    def _shortfall(self, right: Bools) -> float:
        wrong, totals = np.flatnonzero(~right), self._class_totals
        missed = np.bincount(self._answers[wrong], self.task.weights[wrong], len(totals))
        fidelity = 1 - missed.sum() / totals.sum()
        balanced = 1 - np.mean(missed[totals > 0] / totals[totals > 0])
        return float(max(_FIDELITY_FLOOR - fidelity, 0) + max(_BALANCED_FLOOR - balanced, 0) / 2)

    def _price(self) -> float:
        """What one condition costs, in disagreement."""
        right = self._right(self.drafts)
        slope = 1 / (self._weights @ ~right + self.task.negligible)
        return float(_WORTH_OF_A_CONDITION / (slope + _URGENCY * (self._shortfall(right) > 0)))

    def _gains(self, right: Bools, then: int) -> Floats:
        """For each row, what is won or lost by answering `then` instead."""
        change = (self._answers == then).view(np.int8) - right.view(np.int8)
        if self._caution > 1:
            change[change < 0] = -self._caution
        gains: Floats = self._weights * change
        return gains

    def _gains_at(self, index: int, others: Drafts, then: int) -> Floats:
        """The same, for a rule at this place among the others."""
        gains: Floats = self._gains(self._right(others), then) * (others.fired >= index)
        return gains

    def _add_rule(self) -> Bools | None:
        """Returns the rows that the new rule matches."""
        right, fired, count = self._right(self.drafts), self.drafts.fired, len(self.rules)
        best_worth, best = 0.0, None
        for then, box in self._candidates(right, self._price()):
            draft = self._draft(box, then)
            by_rule = np.bincount(
                fired[draft.inside], self._gains(right, then)[draft.inside], count + 1
            )
            from_the_end = by_rule[::-1].cumsum()
            worth = from_the_end.max() / (draft.cost + _RULE_COST)
            if box and worth > best_worth:
                best_worth, best = worth, (count - int(from_the_end.argmax()), draft)
        if best is None:
            return None
        self.drafts = self.drafts.with_rule(*best)
        return best[1].inside

    def _candidates(self, right: Bools, price: float) -> Iterator[tuple[int, Box]]:
        """Boxes for the rows still answered wrongly, one class at a time."""
        wrong = np.flatnonzero(~right & ((self._caution == 1) | (self._answers != self.default)))
        masses = np.bincount(self._answers[wrong], self._weights[wrong])
        classes = np.argsort(-masses * self._rng.uniform(0.5, 1, len(masses)))
        space, fired = self._space, self.drafts.fired
        seeds = 1 if np.count_nonzero(masses) > _SHORT_LIST else _SEEDS
        for then in classes[: min(seeds, int(np.count_nonzero(masses)))].tolist():
            rows = wrong[self._answers[wrong] == then]
            # A rule placed after those that already serve these rows need not avoid theirs.
            gains = self._gains(right, then) * (fired >= int(np.median(fired[rows])))
            wary = np.where(gains < 0, 6 * gains, gains)
            for some in (rows, *self._rng.choice(rows, (seeds, 1))):
                # Widen while it stays pure, before trading purity for reach.
                yield (
                    then,
                    climb(space, climb(space, around(space, some), wary, price / 4), gains, price),
                )
            yield then, close_in(space, gains, price)

    def _score_without(self, index: int) -> float:
        return self.score(self.drafts.without(index))

    def _remove(self, index: int) -> None:
        freed, self.drafts = self.drafts.fired == index, self.drafts.without(index)
        self._polish(freed)

    def _polish(self, changed: Bools | None = None) -> None:
        """Fit each rule to the others again, and drop any that has become useless."""
        touched = np.arange(len(self.rules))
        if changed is not None and len(self.rules) > _SHORT_LIST:
            rows = np.flatnonzero(changed)
            shared = np.array([np.count_nonzero(one.inside.take(rows)) for one in self.rules])
            shared += np.isin([one.then for one in self.rules], self._answers[rows[:1]])
            touched = np.sort(
                np.argsort(-shared, kind="stable")[: min(_SHORT_LIST, np.count_nonzero(shared))]
            )
        price = self._price()
        for index in reversed(touched.tolist()):
            draft, others = self.rules[index], self.drafts.without(index)
            gains = self._gains_at(index, others, draft.then)
            box = climb(self._space, draft.box, gains, price, adds_tests=self.adds_tests)
            if box and not _is_same(box, draft.box):
                draft = self._draft(box, draft.then)
                self.drafts = others.with_rule(index, draft)
            if gains @ draft.inside <= 0:
                self.drafts = others


def _is_same(first: Box, second: Box) -> bool:
    return first.keys() == second.keys() and all(first[axis] is second[axis] for axis in first)
