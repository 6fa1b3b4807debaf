"""The search: a short list of boxes that gives the answers of a task, whatever they stand for."""

from dataclasses import replace

import numpy as np

from bpserve.models.rules.assembly import Assembly, Pulse, Task
from bpserve.models.rules.covering import likely_defaults

ALWAYS_NEGLIGIBLE = 0.005
TRIAL_ROWS = 6_000
"""Several starts are tried on this many rows, and only the best goes on to all of them."""

_TRIAL_RULES = 16


def search(
    task: Task, rng: np.random.Generator, pulse: Pulse, is_thorough: bool = True
) -> Assembly:
    """Short of `is_thorough`, it takes a fraction of the time, for a slightly longer list."""
    defaults = likely_defaults(task.answers)
    if not is_thorough and task.answers.max() > 1:
        best = Assembly(task, defaults[0], rng)
        best.grow(task.most_rules, pulse, patience=1)
        best.simplify(pulse)
        return best
    trial = task.sample(TRIAL_ROWS, rng)
    kinds = (False, True) if is_thorough else (False,)
    assemblies = [Assembly(trial, default, rng, pure) for default in defaults for pure in kinds]
    for assembly in assemblies:
        assembly.grow(_TRIAL_RULES if is_thorough else _TRIAL_RULES // 2, pulse)
    best = min(assemblies, key=Assembly.score)
    if best.is_exact() and len(best.rules) > 2:
        # Among exact lists the shortest wins, so the pure ones get a chance to be exact too.
        strict = replace(trial, negligible=ALWAYS_NEGLIGIBLE)
        for default in defaults:
            assemblies.append(Assembly(strict, default, rng, pure=True))
            assemblies[-1].grow(len(best.rules), pulse)
        exact = filter(Assembly.is_exact, sorted(assemblies, key=Assembly.score))
        best = min(exact, key=lambda one: len(one.rules))
    if is_thorough:
        best.rework(pulse)
    best = best.moved_to(replace(task, negligible=best.task.negligible))
    best.grow(task.most_rules, pulse)
    best.simplify(pulse)
    return best
