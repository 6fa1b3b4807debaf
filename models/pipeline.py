"""From a table and options to a model, stage by stage."""

import time
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from bpserve.models.arrays import Ints
from bpserve.models.classifier import Classifier
from bpserve.models.errors import Findings, Notice
from bpserve.models.evaluation.comparison import Sources, Trial
from bpserve.models.evaluation.metrics import Cutoff
from bpserve.models.fields.live_schema import Precedent
from bpserve.models.limits import Limits
from bpserve.models.model import Model
from bpserve.models.network.network import Network, stack
from bpserve.models.options import TrainOptions
from bpserve.models.pruning.fields import without_unread_fields
from bpserve.models.pruning.rounds import prune
from bpserve.models.rules.extraction import check_expressible, extract_rules
from bpserve.models.table.columns import Table
from bpserve.models.training.crossing import with_crosses
from bpserve.models.training.dataset import Dataset, read_dataset
from bpserve.models.training.decision import positive_class, with_served_thresholds
from bpserve.models.training.encoding import FittedEncoding
from bpserve.models.training.leaks import find_suspects, name_leaks
from bpserve.models.training.linear_path import with_linear_path
from bpserve.models.training.loop import Fit, Runtime, fair_scores
from bpserve.models.training.measurement import calibrate, measure_new_entities
from bpserve.models.training.race import raced
from bpserve.models.training.recipes import Recipe, choose_recipe
from bpserve.models.training.reporting import build_report, size_of
from bpserve.models.training.reserve import with_reserve
from bpserve.models.training.screening import screened
from bpserve.models.training.splits import choose_splitter
from bpserve.models.training.trainer import Trainer
from bpserve.models.training.warnings import add_warnings

_ALL_SENT = Sources()
_SAMPLE_ROWS = 2_000  # for the inputs' mean


class Trained(NamedTuple):
    model: Model
    trial: Trial
    rows: Ints
    """The table's labelled rows."""
    labels: Ints


def train(
    table: Table,
    options: TrainOptions,
    limits: Limits,
    runtime: Runtime,
    notes: Sequence[Notice] = (),
    precedent: Precedent | None = None,
    sources: Sources = _ALL_SENT,
) -> Trained:
    started, findings = time.perf_counter(), Findings(warnings=list(notes))
    rng = np.random.default_rng(options.seed)

    # Read.
    runtime.report({"stage": "encoding"})
    data = read_dataset(table, options, limits, findings, runtime.sentence_encoder, precedent)
    labelled = data.source_rows, data.labels
    data, reserve = with_reserve(data, limits, findings)
    data = screened(data, limits, findings)
    if options.rules:
        check_expressible(data.schema)
    cutoff = Cutoff(positive_class(data))

    # Split, and only then fit the encoding.
    splitter = choose_splitter(data, limits)
    recipe = choose_recipe(data)
    members, share = len(recipe.plans), options.params.holdout
    share = splitter.usual_share(recipe.holdout, members) if share is None else share
    folds = splitter.folds(members, share, rng)
    data = with_crosses(data, splitter.duplicates)
    encoding = FittedEncoding(data, folds, splitter.groups, recipe.budget, rng)

    # Train.
    trainer = Trainer(len(data.classes), limits, runtime, rng)
    recipe = raced(recipe, encoding.views, trainer)
    trained = trainer.follow(recipe, encoding.views)
    if recipe.linear_plan is not None:
        trained = with_linear_path(trained, [recipe.linear_plan] * members, trainer)
    networks = _final_members(data, recipe, trainer, trained, encoding)
    classifier = Classifier(
        classes=data.classes,
        schema=data.schema,
        encoder=encoding.encoder,
        network=stack(networks),
        cutoff=cutoff,
    )

    # Calibrate.
    scores, rows = fair_scores(trained)
    classifier, metrics, probabilities = calibrate(
        classifier, scores, rows, trained, data, splitter
    )
    likeliest_accuracy = float(np.mean(scores.argmax(axis=1) == data.labels[rows]))
    values, sample = data.values, rng.permutation(len(data.labels))[:_SAMPLE_ROWS]
    if networks is trained.networks and not options.is_pruned:
        unseen = [fold.held_out for fold in folds]
        classifier, metrics = with_served_thresholds(classifier, metrics, values, unseen, rng)
    baseline = encoding.encoder.dense(values.take(sample)).mean(axis=0)

    # Prune.
    before = None
    if options.is_pruned:
        before = size_of(classifier, metrics)
        pruned = prune(trainer, recipe.plans[0], trained, encoding.whole())
        classifier = replace(classifier, network=pruned.network)
        scores, rows = pruned.held_out
        classifier, metrics, probabilities = calibrate(
            classifier, scores, rows, trained, data, splitter
        )
        classifier, values, inputs = without_unread_fields(classifier, values)
        baseline = baseline[inputs]
    classifier = replace(classifier, network=classifier.network.compacted())
    if splitter.entity is not None and trained.is_held_out:
        plan = replace(recipe.plans[0], hidden_layers=trained.networks[0].hidden_layers)
        if figures := measure_new_entities(data, splitter, plan, recipe.budget, trainer):
            metrics["new_groups"] = figures
    add_warnings(data, metrics, findings)

    # Look for leaks.
    leaks = []
    if suspects := find_suspects(data, sources.first_sent_row, classifier.schema.used_names):
        leaks = name_leaks(
            data, suspects, likeliest_accuracy, folds, splitter.groups, recipe, trainer, findings
        )

    # Derive rules.
    rules = None
    if options.rules:
        rules = extract_rules(classifier, values, data, splitter, metrics, trainer, findings)

    # Report.
    report = build_report(classifier, data, trained, metrics, baseline, values.take(sample))
    report["rows"], report["warnings"] = len(labelled[0]), findings.warnings
    if leaks:
        report["leaks"] = leaks
    if before is not None:
        report["pruning"] = {"before": before, "after": size_of(classifier, metrics)}
    if rules is not None:
        report["rules"] = rules.summary()
    model = Model.of(classifier, values, baseline, rules, report)
    guide = probabilities, data.labels[rows]
    if reserve and (sure := reserve.sure(model, guide, limits, runtime, findings)):
        report["sure"] = sure
    report["training"]["seconds"] = round(time.perf_counter() - started, 3)
    if not trained.is_held_out:
        rows, probabilities = rows[:0], probabilities[:0]
    judged = rows, probabilities, model.decide(probabilities), splitter.groups[rows]
    trial = Trial(table, data.source_rows, data.labels, *judged, sources)
    return Trained(model, trial, *labelled)


def _final_members(
    data: Dataset, recipe: Recipe, trainer: Trainer, trained: Fit, encoding: FittedEncoding
) -> list[Network]:
    """Members on rotating folds have seen every row between them; others need a last pass."""
    options, views = data.options, trained.examples
    is_unseen = trained.is_held_out and all(view is views[0] for view in views)
    if is_unseen and options.params.epochs is None and not options.is_pruned:
        return trainer.finish(recipe.plans[0], trained, encoding.whole())
    return trained.networks
