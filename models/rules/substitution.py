"""Substituting the units' rules into the class table, and simplifying that to one flat list."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bpserve.models.arrays import Bools, Ints
from bpserve.models.rules.boxes import climb
from bpserve.models.rules.builder import OnProgress, RuleListBuilder, Task
from bpserve.models.rules.covering import likely_defaults
from bpserve.models.rules.derivation import ClassTable
from bpserve.models.rules.search import ALWAYS_NEGLIGIBLE, TRIAL_ROWS
from bpserve.models.rules.space import Box, Space
from bpserve.models.rules.units import Boxes, exact_boxes

_MOST_SUBSTITUTED = 400  # the combinations of fewest rows are dropped
_TRIED = 6  # substituted rules, for each place in the list
_MOST_TO_THIN = 40  # a longer list is simplified sooner by choosing rules than by dropping them
_MOST_LEVELS = 16


class _Simplification(RuleListBuilder):
    """Chooses and orders substituted rules, and drops or moves their tests. It invents no rule and
    no test, so the list can be no better than the derivation behind it."""

    adds_tests = False
    offered: list[tuple[Box, int]]
    origins: Ints
    """For each row, the offered rule that it fires, or -1."""

    def _candidates(self, right: Bools, price: float) -> Iterator[tuple[int, Box]]:
        wrong = np.flatnonzero(~right & (self.origins >= 0))
        masses = np.bincount(self.origins[wrong], self._weights[wrong])
        luck = self._rng.uniform(0.3, 1, len(masses))
        for index in np.argsort(-masses * luck)[: min(_TRIED, int(np.count_nonzero(masses)))]:
            rows, box = wrong[self.origins[wrong] == index], self.offered[index][0]
            then = self.offered[index][1]
            gains = self._gains(right, then) * (
                self.drafts.fired >= int(np.median(self.drafts.fired[rows]))
            )
            yield then, climb(self._space, box, gains, price, adds_tests=False)
            wary = climb(
                self._space, box, np.where(gains < 0, 6 * gains, gains), price / 4, adds_tests=False
            )
            yield then, climb(self._space, wary, gains, price, adds_tests=False)


def flattened(
    units: list[Boxes],
    table: ClassTable,
    task: Task,
    rng: np.random.Generator,
    on_progress: OnProgress,
) -> RuleListBuilder:
    trial = task.sample(TRIAL_ROWS, rng)
    offered, origins, derived = _substituted(units, table, trial.space)

    def start(default: int) -> _Simplification:
        builder = _Simplification(trial, default, rng)
        builder.offered, builder.origins = offered, origins
        return builder

    lists = [start(default) for default in likely_defaults(derived)]
    for builder in lists:
        builder.grow(task.most_rules, on_progress)
    min(lists, key=RuleListBuilder.score).rework(on_progress, rounds=8)
    whole = [Boxes([rule for rule in offered if rule[0]], offered[-1][1])]
    if max(axis.size for axis in task.space.axes) <= _MOST_LEVELS and not task.space.tokens:
        whole += filter(None, [exact_boxes(trial.space, derived, task.most_rules)])
    for boxes in whole:
        if len(boxes.rules) <= (
            task.most_rules if boxes.is_exact else min(_MOST_TO_THIN, task.most_rules)
        ):
            lists.append(start(boxes.default).holding(boxes.rules))
            if not (boxes.is_exact and lists[-1].is_exact()):
                lists[-1] = lists[-1].moved_to(trial)
                lists[-1].simplify(on_progress)
    # A list that is exact is kept so, as the search keeps its own.
    best = min(lists, key=lambda one: (not one.is_exact(), one.score()))
    if best.is_exact():
        task = replace(task, negligible=min(task.negligible, ALWAYS_NEGLIGIBLE))
    best = best.moved_to(task)
    best.simplify(on_progress)
    return best


def _substituted(
    units: list[Boxes], table: ClassTable, space: Space
) -> tuple[list[tuple[Box, int]], Ints, Ints]:
    """One rule for each combination of the units' rules that some row fires, so none for what
    cannot happen. In this order, the first that matches is the combination that fired.

    Also each row's place among them, and its class.
    """
    fired = np.column_stack([space.first_match([box for box, _ in unit.rules]) for unit in units])
    combinations, places, counts = np.unique(fired, axis=0, return_inverse=True, return_counts=True)
    lists = [[*unit.rules, ({}, unit.default)] for unit in units]
    clusters = np.array(
        [[own[at][1] for own, at in zip(lists, row, strict=True)] for row in combinations]
    )
    classes = table.answers(clusters)
    kept = np.sort(np.argsort(-counts, kind="stable")[:_MOST_SUBSTITUTED])
    rules = [
        (
            space.intersection(
                [own[at][0] for own, at in zip(lists, combinations[row], strict=True)]
            ),
            int(classes[row]),
        )
        for row in kept
    ]
    renumbered = np.full(len(combinations), -1)
    renumbered[kept] = np.arange(len(kept))
    return rules, renumbered[places], classes[places]
