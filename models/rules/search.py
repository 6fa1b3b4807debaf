"""The search: a short list of boxes that gives the answers of a task, whatever they stand for."""

from dataclasses import replace

import numpy as np

from bpserve.models.rules.builder import OnProgress, RuleListBuilder, Task
from bpserve.models.rules.covering import likely_defaults

ALWAYS_NEGLIGIBLE = 0.005
TRIAL_ROWS = 6_000
"""Several starts are tried on this many rows, and only the best goes on to all of them."""

_TRIAL_RULES = 16


def search(
    task: Task, rng: np.random.Generator, on_progress: OnProgress, is_thorough: bool = True
) -> RuleListBuilder:
    """Short of `is_thorough`, it takes a fraction of the time, for a slightly longer list."""
    defaults = likely_defaults(task.answers)
    if not is_thorough and task.answers.max() > 1:
        best = RuleListBuilder(task, defaults[0], rng)
        best.grow(task.most_rules, on_progress, patience=1)
        best.simplify(on_progress)
        return best
    trial = task.sample(TRIAL_ROWS, rng)
    kinds = (False, True) if is_thorough else (False,)
    assemblies = [
        RuleListBuilder(trial, default, rng, pure) for default in defaults for pure in kinds
    ]
    for builder in assemblies:
        builder.grow(_TRIAL_RULES if is_thorough else _TRIAL_RULES // 2, on_progress)
    best = min(assemblies, key=RuleListBuilder.score)
    if best.is_exact() and len(best.rules) > 2:
        # Among exact lists the shortest wins, so the pure ones get a chance to be exact too.
        strict = replace(trial, negligible=ALWAYS_NEGLIGIBLE)
        for default in defaults:
            assemblies.append(RuleListBuilder(strict, default, rng, pure=True))
            assemblies[-1].grow(len(best.rules), on_progress)
        exact = filter(RuleListBuilder.is_exact, sorted(assemblies, key=RuleListBuilder.score))
        best = min(exact, key=lambda one: len(one.rules))
    if is_thorough:
        best.rework(on_progress)
    best = best.moved_to(replace(task, negligible=best.task.negligible))
    best.grow(task.most_rules, on_progress)
    best.simplify(on_progress)
    return best
