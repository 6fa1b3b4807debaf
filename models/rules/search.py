"""One rule list from one set of rows."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from bpserve.models.classifier import Classifier
from bpserve.models.fields.values import Values
from bpserve.models.rules.assembly import Assembly, Task
from bpserve.models.rules.axes import fit_axes
from bpserve.models.rules.clusters import hidden_states
from bpserve.models.rules.questions import questions
from bpserve.models.rules.rule_list import Rule, RuleList
from bpserve.models.rules.space import Space
from bpserve.models.training.trainer import Trainer

_TRIAL_ROWS = 6_000

_TRIAL_RULES = 16

ALWAYS_NEGLIGIBLE = 0.005


def extract(
    classifier: Classifier,
    real: Values,
    negligible: float,
    most_rules: int,
    is_portable: bool,
    trainer: Trainer,
    start: float,
    span: float,
) -> RuleList:
    """Progress is reported as going from `start` to `start + span`."""
    asked = questions(real, trainer.rng)
    real_answers = classifier.decide(classifier.probabilities(real))
    space = Space.of(fit_axes(classifier.schema, real, real_answers, is_portable), asked.values)
    answers = classifier.decide(classifier.probabilities(asked.values))
    states = hidden_states(classifier, asked.values)
    task = Task(space, answers, states, asked.weights, negligible, most_rules)
    # Which class is left to the default can halve the list, so the two commonest are both tried.
    defaults = np.argsort(-np.bincount(answers), kind="stable")[:2].tolist()
    trial = task.sample(_TRIAL_ROWS, trainer.rng)
    assemblies = [
        Assembly(trial, default, pure, trainer.rng)
        for default in defaults
        for pure in (False, True)
    ]

    def report(done: float) -> Callable[[], None]:
        return partial(
            trainer.runtime.report, {"stage": "rules", "done": round(start + span * done, 3)}
        )

    for index, assembly in enumerate(assemblies):
        assembly.grow(_TRIAL_RULES, report(0.5 * index / len(assemblies)))
    best = min(assemblies, key=Assembly.score)
    if best.is_exact() and len(best.drafts) > 2:
        # Among exact lists the shortest wins, so the pure ones get a chance to be exact too.
        strict = replace(trial, negligible=ALWAYS_NEGLIGIBLE)
        for default in defaults:
            assemblies.append(Assembly(strict, default, True, trainer.rng))
            assemblies[-1].grow(len(best.drafts), report(0.5))
        exact = filter(Assembly.is_exact, sorted(assemblies, key=Assembly.score))
        best = min(exact, key=lambda one: len(one.drafts))
    best.rework(report(0.5))
    best = best.moved_to(replace(task, negligible=best.task.negligible))
    best.grow(most_rules, report(0.6))
    best.simplify(asked.is_real, report(0.9))
    nothing = [0] * len(classifier.classes)
    rules = [Rule(space.conditions(draft.box), draft.then, nothing) for draft in best.drafts]
    return RuleList(rules, Rule([], best.default, nothing))
