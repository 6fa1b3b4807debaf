"""Merging enumerated cases into a short ordered list that gives every one its answer exactly."""

from collections.abc import Callable

import numpy as np

from bpserve.models.arrays import Bools, Ints

Pattern = dict[int, list[int]]
"""For each axis that a rule tests, the values that pass."""
Widen = Callable[[int, int, Bools], list[int]]
"""From an axis, one value and the values that are safe, to the most that one test can pass."""

_SEEDS = 6  # cases grown for each rule; more find a wider one, slowly
_WIDER = 2


def likely_defaults(answers: Ints) -> list[int]:
    """Which class is left to the default can halve a list, so the two commonest are both tried."""
    commonest: list[int] = np.argsort(-np.bincount(answers), kind="stable")[:2].tolist()
    return commonest


def cover(
    cases: Ints, answers: Ints, widen: Widen, most_rules: int
) -> tuple[list[tuple[Pattern, int]], int] | None:
    """Rules and a default for cases [axes, count], the weightiest first. Combinations that are not
    among them may get any answer. None if it would take more than `most_rules`."""
    best = None
    for default in (*likely_defaults(answers), None):
        found = _cover(cases, answers, default, widen, most_rules)
        if found is not None and (best is None or _size(found[0]) < _size(best[0])):
            best, most_rules = found, min(most_rules, 2 * len(found[0]))
    return best


def _size(rules: list[tuple[Pattern, int]]) -> int:
    return sum(2 + len(pattern) for pattern, _ in rules)


def _cover(
    cases: Ints, answers: Ints, default: int | None, widen: Widen, most_rules: int
) -> tuple[list[tuple[Pattern, int]], int] | None:
    """With no `default` given, rules of any class take turns, and the last one left gets it."""
    rules: list[tuple[Pattern, int]] = []
    while len(left := np.unique(answers)) > 1:
        if len(rules) == most_rules:
            return None
        seeds = np.flatnonzero(answers != default)
        seeds = seeds[np.unique(np.arange(_SEEDS) ** 2 * len(seeds) // _SEEDS**2)]
        grown = [
            (*_grown(cases, answers == answers[seed], seed, widen), seed) for seed in seeds.tolist()
        ]
        pattern, inside, seed = max(grown, key=lambda one: one[1].sum() / (2 + len(one[0])))
        rules.append((pattern, int(answers[seed])))
        cases, answers = cases[:, ~inside], answers[~inside]
        # Later rules are seldom much wider, so a list that would run too long shows it early.
        uncovered = len(answers) - np.bincount(answers).max()
        if uncovered > _WIDER * inside.sum() * (most_rules - len(rules)):
            return None
    return rules, int(left[0])


def _grown(cases: Ints, is_alike: Bools, seed: int, widen: Widen) -> tuple[Pattern, Bools]:
    """The widest pattern round one case that holds no case of another answer."""
    fails = cases != cases[:, seed, None]
    failures = fails.sum(axis=0)
    pattern = {axis: [int(one)] for axis, one in enumerate(cases[:, seed])}
    is_narrow = np.ones(len(cases), bool)
    while is_narrow.any():
        near = np.flatnonzero(failures == 1)
        blocking, gained = (fails[:, near[is_alike[near] == wanted]] for wanted in (False, True))
        # Dropping a test comes before widening one, and the one that lets most cases in first.
        ranks = gained.sum(axis=1) + len(is_alike) * ~blocking.any(axis=1)
        axis = int(np.where(is_narrow, ranks, -1).argmax())
        is_narrow[axis], now = False, np.zeros(len(is_alike), bool)
        if blocking[axis].any():
            is_safe = np.ones(cases[axis].max() + 1, bool)
            is_safe[cases[axis, near[~is_alike[near]][blocking[axis]]]] = False
            pattern[axis] = widen(axis, pattern[axis][0], is_safe)
            now = ~np.isin(cases[axis], pattern[axis])
        else:
            del pattern[axis]
        failures -= fails[axis] & ~now
        fails[axis] = now
    return pattern, failures == 0
