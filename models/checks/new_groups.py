"""A model that knows its customers, or the like, and does worse on new ones."""

from collections.abc import Iterator
from dataclasses import replace

from bpserve.models.checks.evidence import Evidence, Finding
from bpserve.models.errors import quote
from bpserve.models.targets.metrics import NewGroups
from bpserve.models.training.calibration import Calibrated
from bpserve.models.training.encoding import FittedEncoding
from bpserve.models.training.loop import Fit
from bpserve.models.training.setup import Setup

_HELD_OUT_SHARE = 0.25
_ENOUGH_NEW_ROWS = 1_500  # each member that is trained to get there adds its time to the job's


def with_new_groups(setup: Setup, fit: Fit, final: Calibrated) -> Calibrated:
    """Train once more with whole groups held out. Those members are measured, and not kept."""
    data, trainer, entity = setup.data, setup.trainer, setup.splitter.entity
    if entity is None or not fit.is_held_out:
        return final
    members, grouped = (
        min(-(-_ENOUGH_NEW_ROWS * 4 // len(data)), 2),
        setup.splitter.for_new_entities(),
    )
    folds = grouped.folds(members, _HELD_OUT_SHARE, trainer.rng)
    if not len(folds[0].held_out):
        return final
    plan = setup.recipe.plans[0]
    plan = (
        replace(plan, hidden_layers=fit.networks[0].hidden_layers) if setup.recipe.grows else plan
    )
    encoding = FittedEncoding(data, folds, grouped.groups, setup.recipe.budget, trainer.rng)
    refit = trainer.fit_new([plan] * members, encoding.views(members), "checking new groups")
    scored = refit.out_of_fold()
    metrics = scored.measure(scored.cutoff())
    figures: NewGroups = {
        "field": entity[0],
        "rows": metrics["rows"],
        "accuracy": metrics["accuracy"],
        "accuracy_margin": metrics["accuracy_margin"],
    }
    if "roc_auc" in metrics:
        figures["roc_auc"] = metrics["roc_auc"]
    return replace(final, metrics={**final.metrics, "new_groups": figures})


def check(evidence: Evidence) -> Iterator[Finding]:
    metrics = evidence.final.metrics
    if (new := metrics.get("new_groups")) is None:
        return
    auc_drop = metrics.get("roc_auc", 0) - new.get("roc_auc", 1)
    if max(metrics["accuracy"] - new["accuracy"], auc_drop) > new["accuracy_margin"]:
        auc = f" (ROC AUC {new['roc_auc']:.2f})" if "roc_auc" in new else ""
        yield Finding(
            "grouped_rows",
            f"Several rows share each {quote(new['field'])}, and the metrics are for values that "
            f"training has seen. For new ones, accuracy is {new['accuracy']:.1%}{auc}. If the "
            f'model is meant for those, send "split": {{"group": "{new["field"]}"}}.',
        )
