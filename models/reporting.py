"""Putting the results of training together as a model, with its report."""

import math
from dataclasses import fields
from typing import Any, NamedTuple

import msgspec
import numpy as np

from bpserve.models.arrays import Floats
from bpserve.models.checks.evidence import Finding
from bpserve.models.classifier import Classifier
from bpserve.models.encoding.values import Values
from bpserve.models.errors import Notice
from bpserve.models.evaluation.explanations import attribute
from bpserve.models.model import Model
from bpserve.models.options import TrainOptions
from bpserve.models.report import Importance, Report, Size
from bpserve.models.rounding import round_metric
from bpserve.models.rules.rule_list import RuleList
from bpserve.models.targets.sureness import Sure
from bpserve.models.training.calibration import Calibrated
from bpserve.models.training.dataset import Dataset
from bpserve.models.training.loop import Fit
from bpserve.models.training.setup import Setup

_SAMPLE_ROWS = 2_000  # for the inputs' mean
_IMPORTANCE_ROWS = 200  # enough to rank the fields; each costs several predictions


class Results(NamedTuple):
    labelled_rows: int
    fit: Fit
    unpruned: Calibrated
    final: Calibrated
    checked: list[Finding]
    rules: RuleList | None
    sure: Sure | None
    warnings: list[Notice]


def build_model(setup: Setup, results: Results) -> Model:
    classifier, values = results.final.classifier, results.final.values
    sample = values.take(setup.trainer.rng.permutation(len(values))[:_SAMPLE_ROWS])
    baseline = classifier.encoder.dense(sample).mean(axis=0)
    report = _report(
        setup.data, results, _importance(classifier, baseline, sample.take(slice(_IMPORTANCE_ROWS)))
    )
    return Model.of(classifier, values, baseline, results.rules, report)


def _report(data: Dataset, results: Results, importance: list[Importance]) -> Report:
    classifier, trained = results.final.classifier, results.fit
    network, cutoff = classifier.network, classifier.cutoff
    report: Report = {
        "recipe": data.options.recipe,
        "rows": results.labelled_rows,
        "target": data.options.target,
        "classes": data.target.classes,
        "options": _given(data.options),
        "fields": classifier.schema.describe(),
        "metrics": results.final.metrics,
        "network": {
            "hidden_layers": network.hidden_layers,
            "members": network.members,
            "links": network.links,
            "inputs": classifier.encoder.width + classifier.encoder.sparse_width,
            "activation": network.activation,
        },
        "importance": importance,
        "training": {
            "epochs": math.ceil(trained.epochs),
            "seconds": 0.0,
            "stopped_because": trained.stopped_because,
            "seed": data.options.seed,
        },
        "warnings": results.warnings,
        "history": trained.history,
    }
    if cutoff.threshold is not None:
        positive = data.target.classes[cutoff.positive]
        report["decision"] = {"positive": positive, "threshold": cutoff.threshold}
    if (weights := data.target.class_weights) is not None:
        figures = map(round_metric, weights)
        report["class_weight"] = dict(zip(classifier.class_names, figures, strict=True))
    if leaks := [one.field for one in results.checked if one.code == "likely_leak" and one.field]:
        report["leaks"] = leaks
    if data.options.is_pruned:
        report["pruning"] = {"before": _size(results.unpruned), "after": _size(results.final)}
    if results.rules is not None:
        report["rules"] = results.rules.summary()
    if results.sure is not None:
        report["sure"] = results.sure
    return report


def _size(measured: Calibrated) -> Size:
    classifier, network = measured.classifier, measured.classifier.network
    return {
        "links": network.links,
        "units": network.members * sum(network.hidden_layers),
        "fields": len(classifier.schema.used_fields),
        "accuracy": measured.metrics["accuracy"],
    }


def _given(options: TrainOptions) -> dict[str, Any]:
    """The target, and the options that differ from their defaults, as a request would send them."""
    usual = TrainOptions()
    given: dict[str, Any] = {"target": options.target}
    for name in (field.name for field in fields(TrainOptions)):
        if (value := getattr(options, name)) != getattr(usual, name):
            plain = msgspec.to_builtins(value)
            given[name] = plain if isinstance(value, dict) else _without_nulls(plain)
    return given


def _without_nulls(option: Any) -> Any:
    if not isinstance(option, dict):
        return option
    return {key: _without_nulls(item) for key, item in option.items() if item is not None}


def _importance(classifier: Classifier, baseline: Floats, values: Values) -> list[Importance]:
    """Each field's share of the absolute contributions, the largest first."""
    classes = classifier.answers(values)
    explanation = attribute(classifier, baseline, values, classes, steps=2)
    sizes = np.abs(explanation.contributions).mean(axis=0)
    shares = zip(explanation.fields, sizes / (sizes.sum() or 1), strict=True)
    ranked = sorted(shares, key=lambda pair: -pair[1])
    return [{"field": name, "importance": round_metric(share)} for name, share in ranked]
