"""From a pruned network to a measured rule list, by either method."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bpserve.models.arrays import Ints
from bpserve.models.classifier import Classifier
from bpserve.models.encoding.values import Values
from bpserve.models.errors import Diagnostics, InputError, quote
from bpserve.models.fields.schema import Schema
from bpserve.models.options import RuleMethod, RuleOptions
from bpserve.models.rounding import round_metric
from bpserve.models.rules.axes import fit_axes
from bpserve.models.rules.builder import OnProgress, RuleListBuilder, Task
from bpserve.models.rules.derivation import Derivation, Unit
from bpserve.models.rules.layers import ClusteredLayer, cluster_a_layer, most_units
from bpserve.models.rules.query_set import query_set
from bpserve.models.rules.rule_list import Rule, RuleList
from bpserve.models.rules.search import ALWAYS_NEGLIGIBLE, search
from bpserve.models.rules.space import Space
from bpserve.models.rules.substitution import flattened
from bpserve.models.rules.units import Boxes, unit_rules
from bpserve.models.training.calibration import Calibrated
from bpserve.models.training.dataset import Dataset
from bpserve.models.training.setup import Setup

_CROSS_VALIDATED_BELOW = 1_500
_FOLDS = 4
_USUAL_MOST_RULES = 80
_TRUSTWORTHY = 0.9
_MOST_LOST_BY_CLUSTERS = 0.01  # of the answers; less takes more clusters, and so longer rules


def check_expressible(schema: Schema) -> None:
    for field in (field for field in schema.used_fields if field.kind == "vector"):
        raise InputError(
            "rules_unsupported",
            f"Rules cannot express the vector field {quote(field.name)}. Train without rules, or "
            f'leave it out with "fields": {{"{field.name}": "ignored"}}.',
        )


@dataclass(frozen=True)
class _Extractor:
    classifier: Classifier
    network_error: float
    negligible: float
    most_rules: int
    is_portable: bool
    rng: np.random.Generator

    def extract(
        self, real: Values, method: RuleMethod | None, needs_layer: bool, on_progress: OnProgress
    ) -> tuple[RuleList, ClusteredLayer | None]:
        """One list from one set of rows. With no `method`, the better of the two."""
        classifier, rng = self.classifier, self.rng
        asked = query_set(real, rng)
        axes = fit_axes(classifier.schema, real, classifier.answers(real), self.is_portable)
        space, answers = Space.of(axes, asked.values), classifier.answers(asked.values)
        task = Task(space, answers, asked.weights, asked.is_real, self.negligible, self.most_rules)
        lists: dict[RuleMethod, RuleListBuilder] = {}
        clustered, derivation = None, None
        if needs_layer:
            wanted = 1 - min(self.network_error / 8, _MOST_LOST_BY_CLUSTERS)
            clustered = cluster_a_layer(classifier, asked.values, wanted, rng)
        if clustered is not None and method != "search":
            units = unit_rules(classifier, clustered, task, asked.values, rng, on_progress)
            lists["clusters"] = flattened(units, clustered.table, task, rng, on_progress)
            derivation = _derivation(clustered, units, space)
        if method != "clusters" or not lists:
            lists["search"] = search(task, rng, on_progress)
        chosen = _better(lists, task, rng)
        nothing = [0] * len(classifier.classes)
        rules = [Rule(space.conditions(one.box), one.then, nothing) for one in lists[chosen].rules]
        default = Rule([], lists[chosen].default, nothing)
        return RuleList(rules, default, method=chosen, derivation=derivation), clustered


def _better(
    lists: dict[RuleMethod, RuleListBuilder], task: Task, rng: np.random.Generator
) -> RuleMethod:
    """By the search's own trade of fidelity for length; the first on a tie."""

    def rank(method: RuleMethod) -> tuple[bool, float]:
        rules = ((draft.box, draft.then) for draft in lists[method].rules)
        judged = RuleListBuilder(task, lists[method].default, rng).holding(rules)
        return not judged.is_exact(), round(judged.score(), 2)

    return min(lists, key=rank)


def _derivation(clustered: ClusteredLayer, units: list[Boxes], space: Space) -> Derivation:
    described: list[Unit] = [
        {
            "unit": index,
            "edges": clustered.clustering.edges[index],
            "centres": clustered.clustering.centres[index],
            "rules": [{"if": space.conditions(box), "then": then} for box, then in unit.rules],
            "default": unit.default,
            "exact": unit.is_exact,
        }
        for index, unit in enumerate(units)
    ]
    return Derivation(clustered.layer, described, clustered.table)


def extract_rules(setup: Setup, network: Calibrated, diagnostics: Diagnostics) -> RuleList:
    data, splitter, trainer = setup.data, setup.splitter, setup.trainer
    classifier, values, metrics = network.classifier, network.values, network.metrics
    rows, schema = len(values), classifier.schema
    options = data.options.rules if isinstance(data.options.rules, RuleOptions) else RuleOptions()
    most_rules = options.max_rules or min(max(_USUAL_MOST_RULES, 2 * len(data.target.classes)), 200)
    # There is little point in following the network more closely than it follows the truth, least
    # of all where it had few rows to learn from.
    error = 1 - metrics["accuracy"]
    negligible = ALWAYS_NEGLIGIBLE + (error + 1 / max(metrics["rows"], 100)) * (
        0.2 + 300 / max(rows, 100)
    )
    extractor = _Extractor(
        classifier, error, negligible, most_rules, data.options.portable, trainer.rng
    )
    is_small = rows < _CROSS_VALIDATED_BELOW
    share = 1 / _FOLDS if is_small else min(0.15, 5_000 / rows)
    folds = splitter.folds(_FOLDS if is_small else 1, share, trainer.rng)
    folds = [fold for fold in folds if len(fold.held_out)]

    def on_progress(done: float) -> OnProgress:
        return partial(trainer.runtime.report, {"stage": "rules", "done": round(done, 3)})

    fitted = values if is_small or not folds else values.take(folds[0].training)
    final, layer = extractor.extract(
        fitted, options.method, options.method != "search", on_progress(0)
    )
    checks = [(final, layer, folds[0].held_out if folds else np.arange(rows))]
    if is_small and folds:  # the chosen method again, without each fold in turn
        checks = [
            (
                *extractor.extract(
                    values.take(fold.training),
                    final.method,
                    layer is not None,
                    on_progress(at / (len(folds) + 1)),
                ),
                fold.held_out,
            )
            for at, fold in enumerate(folds, 1)
        ]
    measured = _measured(final, checks, classifier, values, data.target.labels)
    _warn(measured, options, classifier, diagnostics)
    return replace(
        _with_counts(measured, final.first_match(schema, values), data),
        evaluated_on={0: "training", 1: "held_out"}.get(len(folds), "cross_validated"),
    )


def _measured(
    final: RuleList,
    checks: list[tuple[RuleList, ClusteredLayer | None, Ints]],
    classifier: Classifier,
    values: Values,
    labels: Ints,
) -> RuleList:
    """Each check is a list and a clustered layer, with rows that they were not fitted to."""
    answers, said, by_table = [], [], []
    for rules, layer, rows in checks:
        own = values.take(rows)
        answers.append(classifier.answers(own))
        said.append(rules.answers(rules.first_match(classifier.schema, own))[0])
        if layer is not None:
            by_table += (
                layer.table.answers(layer.clusters(classifier, own)) == answers[-1]
            ).tolist()
    truth = labels[np.concatenate([rows for _, _, rows in checks])]
    network, by_rules = np.concatenate(answers), np.concatenate(said)
    agreed, derivation = by_rules == network, final.derivation
    return replace(
        final,
        fidelity=round_metric(agreed.mean()),
        balanced_fidelity=round_metric(
            np.mean([agreed[network == one].mean() for one in np.unique(network)])
        ),
        accuracy=round_metric(np.mean(by_rules == truth)),
        derivation=derivation
        and replace(derivation, fidelity=round_metric(np.mean(by_table or [0]))),
    )


def _warn(
    rules: RuleList, options: RuleOptions, classifier: Classifier, diagnostics: Diagnostics
) -> None:
    if rules.fidelity < _TRUSTWORTHY:
        message = f"The rules agree with the network on only {rules.fidelity:.0%} of new rows."
        diagnostics.warn("low_fidelity", message)
    if rules.derivation is None and options.method != "search":
        units = classifier.network.hidden_layers
        cause = (
            f"pruning left hidden layers of {units} units" if units else "it has no hidden layer"
        )
        diagnostics.warn(
            "no_derivation",
            f"The rules come from the search, not from the network's clusters: {cause}. A "
            f"derivation needs a layer of at most {most_units(len(classifier.classes))}, with a "
            "readable class table.",
        )


def _with_counts(rules: RuleList, fired: Ints, data: Dataset) -> RuleList:
    *counted, default = (
        replace(rule, class_counts=data.target.take(fired == index).counts.tolist())
        for index, rule in enumerate([*rules.rules, rules.default])
    )
    return replace(rules, rules=counted, default=default)
