"""From a table and options to a model, stage by stage."""

import time
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from bpserve.models.checks.every import run_checks
from bpserve.models.checks.evidence import Evidence
from bpserve.models.checks.new_groups import with_new_groups
from bpserve.models.errors import Diagnostics, Notice
from bpserve.models.limits import Limits
from bpserve.models.model import Model
from bpserve.models.options import TrainOptions
from bpserve.models.pruning.rounds import prune
from bpserve.models.reporting import Results, build_model
from bpserve.models.rules.extraction import check_expressible, extract_rules
from bpserve.models.table.columns import Table
from bpserve.models.training.calibration import calibrated_members
from bpserve.models.training.calibration_set import with_calibration_set
from bpserve.models.training.dataset import Dataset, History, read_dataset
from bpserve.models.training.loop import Runtime
from bpserve.models.training.out_of_fold import OutOfFold
from bpserve.models.training.setup import prepare
from bpserve.models.training.trainer import Trainer


class Trained(NamedTuple):
    model: Model
    labelled: Dataset
    """Every labelled row of the table."""
    learnt: Dataset
    """Those that were not set aside for `target_accuracy`."""
    out_of_fold: OutOfFold


def train(
    table: Table,
    options: TrainOptions,
    limits: Limits,
    runtime: Runtime,
    notes: Sequence[Notice] = (),
    history: History | None = None,
) -> Trained:
    started, diagnostics = time.perf_counter(), Diagnostics(warnings=list(notes))
    trainer = Trainer(limits, runtime, np.random.default_rng(options.seed))
    runtime.report({"stage": "encoding"})

    labelled = read_dataset(table, options, limits, diagnostics, runtime.sentence_encoder, history)
    data, calibration_set = with_calibration_set(labelled, limits, diagnostics)
    setup = prepare(data, trainer, diagnostics)
    if options.rules:
        check_expressible(setup.data.schema)

    fit = trainer.follow(setup.recipe, setup.encoding.views(len(setup.recipe.plans)))
    unpruned = calibrated_members(setup, fit)
    final = with_new_groups(setup, fit, prune(setup, fit) if options.is_pruned else unpruned)

    checked = run_checks(Evidence(setup, final, unpruned.out_of_fold.accuracy))
    diagnostics.warnings += [{"code": one.code, "message": one.message} for one in checked]
    rules = extract_rules(setup, final, diagnostics) if options.rules else None
    sure = calibration_set.sure(final, trainer, diagnostics) if calibration_set else None

    results = Results(
        len(labelled), fit, unpruned, final, checked, rules, sure, diagnostics.warnings
    )
    model = build_model(setup, results)
    model.report["training"]["seconds"] = round(time.perf_counter() - started, 3)
    return Trained(model, labelled, setup.data, final.out_of_fold)
