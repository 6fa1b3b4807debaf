"""From a pruned network to a measured rule list."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from bpserve.models.arrays import Ints
from bpserve.models.classifier import Classifier
from bpserve.models.dataset import Dataset
from bpserve.models.errors import Findings, InputError, quote, quote_some
from bpserve.models.fitting import Workshop
from bpserve.models.folds import hold_out
from bpserve.models.metrics import Metrics, figure
from bpserve.models.options import RuleOptions
from bpserve.models.rules.assembling import Assembly, Task
from bpserve.models.rules.clusters import hidden_states
from bpserve.models.rules.questions import questions
from bpserve.models.rules.rulelist import Rule, RuleList
from bpserve.models.rules.space import fit_axes, to_space
from bpserve.models.schema import Schema, Values

_CROSS_VALIDATED_BELOW = 1_500
_FOLDS = 4
_TRIAL_ROWS = 6_000
_TRIAL_RULES = 16
_USUAL_MOST_RULES = 80
_ALWAYS_NEGLIGIBLE = 0.005
_TRUSTWORTHY = 0.9


def check_expressible(schema: Schema) -> None:
    for field in schema.vector_fields:
        raise InputError(
            "rules_unsupported",
            f"Rules cannot express the vector field {quote(field.name)}. Train without rules, or "
            f'leave it out with "fields": {{"{field.name}": "ignored"}}.',
        )


def derive_rules(
    classifier: Classifier,
    values: Values,
    data: Dataset,
    metrics: Metrics,
    workshop: Workshop,
    findings: Findings,
) -> RuleList:
    rows, schema = np.arange(len(values)), classifier.schema
    asked = data.options.rules.max_rules if isinstance(data.options.rules, RuleOptions) else None
    most_rules = asked or min(max(_USUAL_MOST_RULES, 2 * len(data.classes)), 200)
    answers = classifier.decide(classifier.probabilities(values))
    # There is little point in following the network more closely than it follows the truth, least
    # of all where it had few rows to learn from.
    network_error = 1 - metrics["accuracy"] + 1 / max(metrics["rows"], 100)
    negligible = _ALWAYS_NEGLIGIBLE + network_error * (0.2 + 300 / max(len(rows), 100))
    is_small = len(rows) < _CROSS_VALIDATED_BELOW
    share = 1 / _FOLDS if is_small else min(0.15, 5_000 / len(rows))
    folds = hold_out(data, _FOLDS if is_small else 1, share, workshop.rng)
    folds = list({fold.tobytes(): fold for fold in map(np.sort, folds) if len(fold)}.values())
    fits = len(folds) + (is_small or not folds)

    def fitted(number: int, used: Ints) -> RuleList:
        return _extract(
            classifier, values.take(used), negligible, most_rules, workshop, number / fits, 1 / fits
        )

    lists = [fitted(number, np.delete(rows, fold)) for number, fold in enumerate(folds)]
    final = fitted(len(folds), rows) if fits > len(folds) else lists[0]
    checks = list(zip(lists, folds, strict=True)) or [(final, rows)]
    checked = np.concatenate([fold for _, fold in checks])
    said = np.concatenate(
        [rules.answers(rules.first_match(schema, values.take(fold)))[0] for rules, fold in checks]
    )
    answers = answers[checked]
    agreed = said == answers
    by_class = [agreed[answers == answer].mean() for answer in np.unique(answers)]
    if agreed.mean() < _TRUSTWORTHY:
        dates = [field.name for field in schema.number_fields if field.kind == "date"]
        calendar = f" Rules cannot express weekdays or seasons in {quote_some(dates)}." * bool(
            dates
        )
        findings.warn(
            "low_fidelity",
            f"The rules agree with the network on only {agreed.mean():.0%} of new rows.{calendar}",
        )
    return replace(
        _with_counts(final, final.first_match(schema, values), data),
        fidelity=figure(agreed.mean()),
        balanced_fidelity=figure(np.mean(by_class)),
        accuracy=figure(np.mean(said == data.labels[checked])),
        evaluated_on="training"
        if not folds
        else "cross_validated"
        if len(folds) > 1
        else "held_out",
    )


def _extract(
    classifier: Classifier,
    real: Values,
    negligible: float,
    most_rules: int,
    workshop: Workshop,
    start: float,
    span: float,
) -> RuleList:
    asked = questions(real, workshop.rng)
    space = to_space(fit_axes(classifier.schema, real), asked.values)
    answers = classifier.decide(classifier.probabilities(asked.values))
    states = hidden_states(classifier, asked.values)
    task = Task(space, answers, states, asked.weights, negligible, most_rules)
    # Which class is left to the default can halve the list, so the two commonest are both tried.
    defaults = np.argsort(-np.bincount(answers), kind="stable")[:2].tolist()
    trial = task.sample(_TRIAL_ROWS, workshop.rng)
    assemblies = [
        Assembly(trial, default, pure, workshop.rng)
        for default in defaults
        for pure in (False, True)
    ]

    def report(done: float) -> Callable[[], None]:
        return partial(
            workshop.runtime.report, {"stage": "rules", "done": round(start + span * done, 3)}
        )

    for index, assembly in enumerate(assemblies):
        assembly.grow(_TRIAL_RULES, report(0.5 * index / len(assemblies)))
    best = min(assemblies, key=Assembly.score)
    if best.is_exact() and len(best.drafts) > 2:
        # Among exact lists the shortest wins, so the pure ones get a chance to be exact too.
        strict = replace(trial, negligible=_ALWAYS_NEGLIGIBLE)
        for default in defaults:
            assemblies.append(Assembly(strict, default, True, workshop.rng))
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


def _with_counts(rules: RuleList, fired: Ints, data: Dataset) -> RuleList:
    *counted, default = (
        replace(
            rule,
            class_counts=np.bincount(
                data.labels[fired == index], minlength=len(data.classes)
            ).tolist(),
        )
        for index, rule in enumerate([*rules.rules, rules.default])
    )
    return RuleList(counted, default)
