"""From a pruned network to a measured rule list."""

from dataclasses import replace

import numpy as np

from bpserve.models.arrays import Ints
from bpserve.models.classifier import Classifier
from bpserve.models.errors import Findings, InputError, quote
from bpserve.models.evaluation.metrics import Metrics, figure
from bpserve.models.fields.schema import Schema
from bpserve.models.fields.values import Values
from bpserve.models.options import RuleOptions
from bpserve.models.rules.rule_list import RuleList
from bpserve.models.rules.search import ALWAYS_NEGLIGIBLE, extract
from bpserve.models.training.dataset import Dataset
from bpserve.models.training.splits import Splitter
from bpserve.models.training.trainer import Trainer

_CROSS_VALIDATED_BELOW = 1_500
_FOLDS = 4
_USUAL_MOST_RULES = 80
_TRUSTWORTHY = 0.9


def check_expressible(schema: Schema) -> None:
    for field in (field for field in schema.used_fields if field.kind == "vector"):
        raise InputError(
            "rules_unsupported",
            f"Rules cannot express the vector field {quote(field.name)}. Train without rules, or "
            f'leave it out with "fields": {{"{field.name}": "ignored"}}.',
        )


def derive_rules(
    classifier: Classifier,
    values: Values,
    data: Dataset,
    splitter: Splitter,
    metrics: Metrics,
    trainer: Trainer,
    findings: Findings,
) -> RuleList:
    rows, schema = np.arange(len(values)), classifier.schema
    asked = data.options.rules.max_rules if isinstance(data.options.rules, RuleOptions) else None
    most_rules = asked or min(max(_USUAL_MOST_RULES, 2 * len(data.classes)), 200)
    answers = classifier.decide(classifier.probabilities(values))
    # There is little point in following the network more closely than it follows the truth, least
    # of all where it had few rows to learn from.
    network_error = 1 - metrics["accuracy"] + 1 / max(metrics["rows"], 100)
    negligible = ALWAYS_NEGLIGIBLE + network_error * (0.2 + 300 / max(len(rows), 100))
    is_small = len(rows) < _CROSS_VALIDATED_BELOW
    share = 1 / _FOLDS if is_small else min(0.15, 5_000 / len(rows))
    folds = splitter.folds(_FOLDS if is_small else 1, share, trainer.rng)
    folds = list({id(fold): fold for fold in folds if len(fold.held_out)}.values())
    fits = len(folds) + (is_small or not folds)

    def fitted(number: int, used: Ints) -> RuleList:
        return extract(
            classifier,
            values.take(used),
            negligible,
            most_rules,
            data.options.portable,
            trainer,
            number / fits,
            1 / fits,
        )

    lists = [fitted(number, fold.training) for number, fold in enumerate(folds)]
    final = fitted(len(folds), rows) if fits > len(folds) else lists[0]
    checks = [(one, fold.held_out) for one, fold in zip(lists, folds, strict=True)] or [
        (final, rows)
    ]
    checked = np.concatenate([fold for _, fold in checks])
    said = np.concatenate(
        [rules.answers(rules.first_match(schema, values.take(fold)))[0] for rules, fold in checks]
    )
    answers = answers[checked]
    agreed = said == answers
    by_class = [agreed[answers == answer].mean() for answer in np.unique(answers)]
    if agreed.mean() < _TRUSTWORTHY:
        findings.warn(
            "low_fidelity",
            f"The rules agree with the network on only {agreed.mean():.0%} of new rows.",
        )
    return replace(
        _with_counts(final, final.first_match(schema, values), data),
        fidelity=figure(agreed.mean()),
        balanced_fidelity=figure(np.mean(by_class)),
        accuracy=figure(np.mean(said == data.labels[checked])),
        evaluated_on={0: "training", 1: "held_out"}.get(len(folds), "cross_validated"),
    )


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
