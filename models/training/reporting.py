"""Writing a version's report."""

import math
from dataclasses import fields
from typing import Any

import msgspec
import numpy as np

from bpserve.models.arrays import Floats
from bpserve.models.classifier import Classifier
from bpserve.models.evaluation.explanations import attribute
from bpserve.models.evaluation.metrics import Metrics, figure
from bpserve.models.fields.values import Values
from bpserve.models.options import TrainOptions
from bpserve.models.report import Importance, Report, Size
from bpserve.models.training.dataset import Dataset
from bpserve.models.training.loop import Fit

_IMPORTANCE_ROWS = 200  # enough to rank the fields; each costs several predictions


def build_report(
    classifier: Classifier,
    data: Dataset,
    trained: Fit,
    metrics: Metrics,
    baseline: Floats,
    sample: Values,
) -> Report:
    network, cutoff = classifier.network, classifier.cutoff
    report: Report = {
        "recipe": data.options.recipe,
        "rows": len(data.labels),
        "target": data.target,
        "classes": data.classes,
        "options": _given(data.options),
        "fields": classifier.schema.describe(),
        "metrics": metrics,
        "network": {
            "hidden_layers": network.hidden_layers,
            "members": network.members,
            "links": network.links,
            "inputs": classifier.encoder.width + classifier.encoder.sparse_width,
            "activation": network.activation,
        },
        "importance": _importance(classifier, baseline, sample.take(slice(_IMPORTANCE_ROWS))),
        "training": {
            "epochs": math.ceil(trained.epochs),
            "seconds": 0.0,
            "stopped_because": trained.stopped_because,
            "seed": data.options.seed,
        },
        "warnings": [],
        "history": trained.history,
    }
    if cutoff.threshold is not None:
        positive = data.classes[cutoff.positive]
        report["decision"] = {"positive": positive, "threshold": cutoff.threshold}
    if (weights := trained.examples[0].class_weights) is not None:
        figures = map(figure, weights)
        report["class_weight"] = dict(zip(classifier.class_names, figures, strict=True))
    return report


def size_of(classifier: Classifier, metrics: Metrics) -> Size:
    network = classifier.network
    return {
        "links": network.links,
        "units": network.members * sum(network.hidden_layers),
        "fields": len(classifier.schema.used_fields),
        "accuracy": metrics["accuracy"],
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
    return [{"field": name, "importance": figure(share)} for name, share in ranked]
