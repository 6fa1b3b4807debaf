"""Building a short ordered list of boxes that gives the network's answers."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from bpserve.models.arrays import Bools, Floats, Ints
from bpserve.models.fields.values import MISSING
from bpserve.models.rules.axes import NumberAxis
from bpserve.models.rules.boxes import around, climb, close_in
from bpserve.models.rules.space import Box, Space

_WORTH_OF_A_CONDITION = 0.025
"""A condition must remove this share of the disagreement that remains."""
_RULE_COST = 2
_CAUTION = 8
_FIDELITY_FLOOR = 0.945
_BALANCED_FLOOR = 0.885
_SEED_STATES = 3
_REWORKS = 16
_URGENCY = 600
"""How much more a shortfall from the floors counts than other disagreement."""


@dataclass(frozen=True)
class Draft:
    box: Box
    then: int
    inside: Bools


@dataclass(frozen=True)
class Task:
    space: Space
    answers: Ints
    states: Ints
    """Each row's hidden-activation clusters."""
    weights: Floats
    negligible: float
    """A disagreement with the network that is hardly worth reducing."""
    most_rules: int

    def sample(self, size: int, rng: np.random.Generator) -> "Task":
        rows = rng.permutation(len(self.answers))[:size]
        answers, states, weights = self.answers[rows], self.states[rows], self.weights[rows]
        return replace(
            self, space=self.space.take(rows), answers=answers, states=states, weights=weights
        )


class Assembly:
    """Minimises log(disagreement) + worth * conditions, but first gets over the fidelity floors."""

    def __init__(self, task: Task, default: int, pure: bool, rng: np.random.Generator) -> None:
        """With `pure`, each rule must be nearly right by itself, with no exceptions before it."""
        self._caution = _CAUTION if pure else 1
        self.task, self.default, self._rng = task, default, rng
        self.drafts: list[Draft] = []
        self._space, self._answers = task.space, task.answers
        self._class_totals = np.bincount(task.answers, task.weights)
        # Halfway to balanced, so that a small class is not simply left to the default.
        weights = task.weights / np.sqrt(self._class_totals[task.answers])
        self._weights = weights / weights.sum()
        self._negligible = task.negligible

    def moved_to(self, task: Task) -> "Assembly":
        moved = Assembly(task, self.default, False, self._rng)
        moved.drafts = [
            replace(draft, inside=task.space.inside(draft.box)) for draft in self.drafts
        ]
        moved._polish()
        return moved

    def grow(self, most_rules: int, report: Callable[[], None], patience: int = 3) -> None:
        """Add rules until that has not paid several times in a row."""
        misses, most_rules = 0, min(most_rules, self.task.most_rules)
        best, best_score = self.drafts, self.score()
        for _ in range(2 * most_rules + patience):
            report()
            if misses == patience or not self._add_rule():
                break
            self._polish()
            misses += 1
            if len(self.drafts) > most_rules:
                self._remove(min(range(len(self.drafts)), key=self._loss_without))
                self._polish()
                misses = max(misses, patience - 1)
            if (score := self.score()) < best_score - 1e-3:
                best, best_score, misses = self.drafts, score, 0
        self.drafts, self._caution = best, 1
        self._polish()

    def rework(self, report: Callable[[], None]) -> None:
        """Tear out a few rules and grow again: the first rule that paid is seldom the best one."""
        was_exact = self.is_exact()
        for _ in range(min(_REWORKS, 2 * len(self.drafts) - 2)):
            before, score = self.drafts, self.score()
            for _ in range(min(int(self._rng.integers(1, 4)), len(before))):
                self._remove(int(self._rng.integers(len(self.drafts))))
            self._polish()
            self.grow(len(before), report, patience=1)
            if self.score() >= score or (was_exact and not self.is_exact()):
                self.drafts = before

    def score(self, drafts: list[Draft] | None = None) -> float:
        drafts = self.drafts if drafts is None else drafts
        right = self._said(drafts)[0] == self._answers
        size = sum(self._space.cost(draft.box) + _RULE_COST for draft in drafts)
        error = math.log(self._weights @ ~right + self._negligible)
        return error + _WORTH_OF_A_CONDITION * size + _URGENCY * self._shortfall(right)

    def is_exact(self) -> bool:
        return bool((self._said(self.drafts)[0] == self._answers).all())

    def _shortfall(self, right: Bools) -> float:
        agreed = np.bincount(self._answers, self.task.weights * right)
        present = self._class_totals > 0
        fidelity = agreed.sum() / self._class_totals.sum()
        balanced = np.mean(agreed[present] / self._class_totals[present])
        return float(max(_FIDELITY_FLOOR - fidelity, 0) + max(_BALANCED_FLOOR - balanced, 0) / 2)

    def _said(self, drafts: list[Draft]) -> tuple[Ints, Ints]:
        """Each row's class under these rules, and the index of the rule that gives it."""
        fired = np.full(len(self._answers), len(drafts))
        for index in reversed(range(len(drafts))):
            np.putmask(fired, drafts[index].inside, index)
        return np.array([*(draft.then for draft in drafts), self.default])[fired], fired

    def _price(self, right: Bools) -> float:
        """What one condition costs, in disagreement."""
        slope = 1 / (self._weights @ ~right + self._negligible) + _URGENCY * (
            self._shortfall(right) > 0
        )
        return float(_WORTH_OF_A_CONDITION / slope)

    def _gains(self, right: Bools, then: int) -> Floats:
        """For each row, what is won or lost by answering `then` instead."""
        change = (self._answers == then).astype(np.int8) - right
        gains: Floats = self._weights * np.where(change < 0, -self._caution, change)
        return gains

    def _add_rule(self) -> bool:
        said, fired = self._said(self.drafts)
        right = said == self._answers
        price = self._price(right)
        best_worth, best = 0.0, None
        for then, box in self._candidates(right, fired, price):
            inside, gains = self._space.inside(box), self._gains(right, then)
            by_rule = np.bincount(fired[inside], gains[inside], len(self.drafts) + 1)
            from_the_end = by_rule[::-1].cumsum()
            worth = from_the_end.max() / (self._space.cost(box) + _RULE_COST)
            if box and worth > best_worth:
                place = len(self.drafts) - int(from_the_end.argmax())
                best_worth, best = worth, (place, Draft(box, then, inside))
        if best is not None:
            self.drafts = [*self.drafts[: best[0]], best[1], *self.drafts[best[0] :]]
        return best is not None

    def _candidates(self, right: Bools, fired: Ints, price: float) -> Iterator[tuple[int, Box]]:
        """Boxes for the rows still answered wrongly, one hidden state of one class at a time."""
        wrong = np.flatnonzero(~right & ((self._caution == 1) | (self._answers != self.default)))
        cases = self.task.states[wrong] * len(self._class_totals) + self._answers[wrong]
        _, case_of = np.unique(cases, return_inverse=True)
        masses = np.bincount(case_of, self._weights[wrong]) * self._rng.uniform(0.5, 1, len(_))
        classes_tried = set()
        for case in np.argsort(-masses)[:_SEED_STATES]:
            rows = wrong[case_of == case]
            then = int(self._answers[rows[0]])
            # A rule placed after those that already serve these rows need not avoid theirs.
            gains = self._gains(right, then) * (fired >= np.median(fired[rows]).astype(int))
            alone = np.minimum(gains, 0)
            alone[rows] = self._weights[rows]
            starts = [around(self._space, rows), around(self._space, self._rng.choice(rows, 1))]
            starts.append(close_in(self._space, alone, price / 4))
            if then not in classes_tried:
                classes_tried.add(then)
                starts.append(close_in(self._space, gains, price))
            for index, start in enumerate(starts):
                if index < 2:  # widen while it stays pure, before trading purity for reach
                    start = climb(
                        self._space, start, np.where(gains < 0, 6 * gains, gains), price / 4
                    )
                yield then, climb(self._space, start, gains, price)

    def _context(self, index: int) -> tuple[Floats, float]:
        """The gains and the price that rule `index` faces, given all the others."""
        said, fired = self._said([*self.drafts[:index], *self.drafts[index + 1 :]])
        gains = self._gains(said == self._answers, self.drafts[index].then) * (fired >= index)
        return gains, self._price(self._said(self.drafts)[0] == self._answers)

    def _loss_without(self, index: int) -> float:
        return self.score([*self.drafts[:index], *self.drafts[index + 1 :]])

    def _remove(self, index: int) -> None:
        self.drafts = [*self.drafts[:index], *self.drafts[index + 1 :]]

    def _replace(self, index: int, box: Box) -> None:
        draft = Draft(box, self.drafts[index].then, self._space.inside(box))
        self.drafts = [*self.drafts[:index], draft, *self.drafts[index + 1 :]]

    def _polish(self) -> None:
        """Fit each rule to the others again, and drop any that has become useless."""
        for index in reversed(range(len(self.drafts))):
            gains, price = self._context(index)
            box = climb(self._space, self.drafts[index].box, gains, price)
            if box:
                self._replace(index, box)
            if gains @ self.drafts[index].inside <= 0:
                self._remove(index)

    def simplify(self, is_real: Bools, report: Callable[[], None]) -> None:
        """Drop each rule whose work the others can take over, or that serves only made-up rows.
        Then round the thresholds."""
        for index in reversed(range(len(self.drafts))):
            report()
            if index < len(self.drafts):
                before, score = self.drafts, self.score()
                self._remove(index)
                self._polish()
                if self.score() > score:
                    self.drafts = before
        for index in reversed(range(len(self.drafts))):
            served = np.sign(self._context(index)[0])[is_real & self.drafts[index].inside].sum()
            if served < (2 if is_real.sum() >= 100 else 1):
                self._remove(index)
        for index in range(len(self.drafts)):
            gains, price = self._context(index)
            self._replace(index, _rounded(self._space, self.drafts[index].box, gains, price / 8))


def _rounded(space: Space, box: Box, gains: Floats, slack: float) -> Box:
    """Move each threshold to the roundest cut that loses no more than `slack`."""
    box = dict(box)
    for index, allowed in list(box.items()):
        axis = space.axes[index]
        if not isinstance(axis, NumberAxis) or allowed[MISSING]:
            continue
        others = space.inside({other: test for other, test in box.items() if other != index})
        below = np.bincount(space.bins[index, others], gains[others], axis.size).cumsum()[1:-1]
        first, last = np.flatnonzero(allowed)[[0, -1]].tolist()
        ends = [first - 2, last - 1]  # indices into the cuts; out of range where a side is open
        for side, sign in enumerate((1, -1)):
            if 0 <= ends[side] < len(axis.cuts):
                now = ends[side]
                costly = np.flatnonzero(sign * (below - below[now]) > slack)
                low = max([*costly[costly < now], ends[0] if side else -1])
                high = min([*costly[costly > now], len(axis.cuts) if side else ends[1]])
                ends[side] = max(
                    range(low + 1, high), key=lambda at: (axis.roundness[at], -abs(at - now))
                )
        box[index] = axis.interval(ends[0] + 2, ends[1] + 1)
    return box
