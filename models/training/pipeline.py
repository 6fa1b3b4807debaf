"""From a table and options to a model."""

import math
import time
from collections.abc import Sequence
from dataclasses import fields, replace

import numpy as np

from bpserve.models.arrays import Floats
from bpserve.models.classifier import Classifier
from bpserve.models.encoding.numbers import fit_encoder
from bpserve.models.errors import Findings, InputError, Notice
from bpserve.models.evaluation.drift import profile
from bpserve.models.evaluation.explanations import attribute
from bpserve.models.evaluation.metrics import Metrics, figure, measure
from bpserve.models.fields.schema import Values
from bpserve.models.limits import Limits
from bpserve.models.model import Model
from bpserve.models.network.network import Network, softmax, stack
from bpserve.models.options import TrainOptions
from bpserve.models.pruning.fields import narrow
from bpserve.models.pruning.rounds import prune
from bpserve.models.report import Importance, Report, Size, describe_field
from bpserve.models.rules.deriving import check_expressible, derive_rules
from bpserve.models.table.columns import Table
from bpserve.models.training import decision as deciding
from bpserve.models.training.dataset import Dataset, prepare
from bpserve.models.training.examples import EncodedExamples
from bpserve.models.training.loop import Fit, Runtime, checked_scores
from bpserve.models.training.recipes import Recipe, choose_recipe
from bpserve.models.training.splits import hold_out
from bpserve.models.training.trainer import Workshop
from bpserve.models.training.warnings import add_cautions

_SAMPLE_ROWS = 2_000
_IMPORTANCE_ROWS = 200


def train(
    table: Table,
    options: TrainOptions,
    limits: Limits,
    runtime: Runtime,
    notes: Sequence[Notice] = (),
) -> Model:
    started = time.perf_counter()
    findings = Findings(warnings=list(notes))
    runtime.report({"stage": "encoding"})
    data = prepare(table, options, limits, findings)
    if options.rules:
        check_expressible(data.schema)
    recipe, positive = choose_recipe(data), deciding.positive_class(data)
    rng = np.random.default_rng(options.seed)
    encoder, row_rates = fit_encoder(data, recipe.bins, rng)
    weights = deciding.class_weights(data)
    examples = EncodedExamples(encoder, data.values, row_rates, data.labels, weights)
    workshop = Workshop(examples, len(data.classes), limits, runtime, rng)
    held_out = hold_out(data, len(recipe.plans), recipe.holdout, rng)
    trained = (workshop.grow if recipe.grows else workshop.fit_new)(recipe.plans, held_out)

    classifier = Classifier(
        classes=data.classes,
        schema=data.schema,
        encoder=encoder,
        network=stack(_final_members(data, recipe, workshop, trained)),
        positive=positive,
        threshold=None,
    )
    classifier, metrics = _calibrate(classifier, trained, data, workshop)
    values, sample = data.values, rng.permutation(len(data.labels))[:_SAMPLE_ROWS]
    baseline = examples.inputs(sample)[:, 1:].mean(axis=0)
    before = _size(classifier, metrics)
    if options.prune or options.rules:
        network, measured = prune(workshop, recipe.plans[0], trained)
        classifier, metrics = _calibrate(
            replace(classifier, network=network), measured, data, workshop
        )
        classifier, values, inputs = narrow(classifier, values)
        baseline = baseline[inputs]
    add_cautions(data, metrics, findings)
    rules = None
    if options.rules:
        rules = derive_rules(classifier, values, data, metrics, workshop, findings)

    network = classifier.network
    report: Report = {
        "recipe": options.recipe,
        "rows": len(data.labels),
        "target": data.target,
        "classes": data.classes,
        "fields": [describe_field(field, classifier.schema) for field in classifier.schema.fields],
        "metrics": metrics,
        "network": {
            "hidden_layers": network.hidden_layers,
            "members": network.members,
            "links": network.links,
            "inputs": classifier.encoder.width,
            "activation": network.activation,
        },
        "importance": _importance(classifier, baseline, values.take(sample[:_IMPORTANCE_ROWS])),
        "training": {
            "epochs": math.ceil(trained.epochs),
            "seconds": round(time.perf_counter() - started, 3),
            "stopped_because": trained.stopped_because,
            "seed": options.seed,
        },
        "warnings": findings.warnings,
        "history": trained.history,
    }
    if classifier.threshold is not None:
        report["decision"] = {"positive": data.classes[positive], "threshold": classifier.threshold}
    if weights is not None:
        report["class_weight"] = dict(
            zip(classifier.class_names, map(figure, weights), strict=True)
        )
    if options.prune or options.rules:
        report["pruning"] = {"before": before, "after": _size(classifier, metrics)}
    if rules is not None:
        report["rules"] = rules.summary()
    return Model(
        **{field.name: getattr(classifier, field.name) for field in fields(classifier)},
        target=data.target,
        baseline=baseline.tolist(),
        profiles=profile(classifier.schema, values),
        rules=rules,
        report=report,
    )


def _final_members(
    data: Dataset, recipe: Recipe, workshop: Workshop, trained: Fit
) -> list[Network]:
    """Members on rotating folds have seen every row between them; others need a last pass."""
    options, held_out = data.options, trained.held_out
    is_unseen = len(held_out[0]) and all(np.array_equal(rows, held_out[0]) for rows in held_out)
    if is_unseen and options.params.epochs is None and not (options.prune or options.rules):
        return workshop.finish(recipe.plans[0], trained)
    return trained.networks


def _calibrate(
    classifier: Classifier, measured: Fit, data: Dataset, workshop: Workshop
) -> tuple[Classifier, Metrics]:
    """Set the sharpness and the threshold, and measure the result on the held-out rows."""
    scores, rows = checked_scores(measured, workshop.examples)
    if not np.isfinite(scores).all():
        raise InputError(
            "diverged", "Training diverged: the outputs overflow. Lower learning_rate."
        )
    is_held_out = bool(len(measured.held_out[0]))
    if is_held_out and classifier.network.output == "softmax":
        sharpness = workshop.calibrate(measured)[0]
        scores *= sharpness
        classifier = replace(classifier, network=classifier.network.sharpened(sharpness))
    probabilities = softmax(scores)
    if data.options.decision is not None:
        # The network that will serve is the best guide, unless it has seen these rows' labels in
        # its category rates.
        every = slice(None, None, 1 + len(data.labels) // 100_000)
        served = classifier.probabilities(data.values.take(every))
        is_rated = any(coding.rates.size for coding in classifier.encoder.categories)
        basis = (probabilities if is_rated else served)[:, classifier.positive]
        classifier = replace(classifier, threshold=deciding.threshold(data, basis))
    metrics = measure(
        probabilities,
        classifier.decide(probabilities),
        data.labels[rows],
        data.classes,
        classifier.positive,
        "held_out" if is_held_out else "training",
    )
    return classifier, metrics


def _size(classifier: Classifier, metrics: Metrics) -> Size:
    network = classifier.network
    return {
        "links": network.links,
        "units": network.members * sum(network.hidden_layers),
        "fields": len(classifier.schema.used_fields),
        "accuracy": metrics["accuracy"],
    }


def _importance(classifier: Classifier, baseline: Floats, values: Values) -> list[Importance]:
    """Each field's share of the absolute contributions, the largest first."""
    classes = classifier.decide(classifier.probabilities(values))
    explanation = attribute(classifier, baseline, values, classes, steps=2)
    sizes = np.abs(explanation.contributions).mean(axis=0)
    shares = zip(explanation.fields, sizes / (sizes.sum() or 1), strict=True)
    ranked = sorted(shares, key=lambda pair: -pair[1])
    return [{"field": name, "importance": figure(share)} for name, share in ranked]
