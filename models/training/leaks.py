"""Finding fields that give the label away, and so will be of no use on new records.

A suspect is found from the field alone. It is named only if a network trained without it does
clearly worse, which clears a field that is strong because the whole table is easy.
"""

from collections.abc import Container
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from bpserve.models.arrays import Bools, Ints
from bpserve.models.errors import Findings, quote
from bpserve.models.fields.field import Feature
from bpserve.models.training.dataset import Dataset
from bpserve.models.training.encoding import FittedEncoding
from bpserve.models.training.examples import Fold
from bpserve.models.training.loop import fair_scores
from bpserve.models.training.recipes import Recipe
from bpserve.models.training.trainer import Trainer

_FEWEST_ROWS = 50
_MOST_ROWS = 10_000
_FEWEST_MARKED = 15  # rows on the telling side of a field
_PURITY = 0.97  # of those rows; real exports have a few slips
_PERFECT = 0.03  # of the baseline's errors; petal width leaves 0.06 of them on the irises
_CLEAR_LOSS = 0.1  # of the baseline's errors
_COPY_SLIPS = 0.1


@dataclass(frozen=True)
class Suspect:
    name: str
    sign: Literal["copy", "presence", "perfect"]
    evidence: str
    is_in_new_rows_only: bool = False


def find_suspects(data: Dataset, first_new_row: int, among: Container[str]) -> list[Suspect]:
    """New rows are looked at alone too: a leak in one month's export is diluted by the rest."""
    if len(data.schema.used_fields) < 2:
        return []
    found = {one.name: one for one in _suspects(data, np.arange(len(data.labels)))}
    if first_new_row:
        for one in _suspects(data, np.flatnonzero(data.source_rows >= first_new_row)):
            found.setdefault(one.name, replace(one, is_in_new_rows_only=True))
    return [suspect for name, suspect in found.items() if name in among]


def _suspects(data: Dataset, rows: Ints) -> list[Suspect]:
    rows = np.random.default_rng(0).permutation(rows)[:_MOST_ROWS]
    labels, suspects = data.labels[rows], []
    if len(rows) < _FEWEST_ROWS or len(rows) - np.bincount(labels).max() < _FEWEST_MARKED:
        return []
    schema, columns = data.schema, data.values.columns()
    for places in schema.places:
        place = schema.main_place(places)
        feature, column = schema.features[place], columns[place][rows]
        if suspect := _by_presence(data, feature, column, labels) or _by_value(
            feature, column, labels
        ):
            suspects.append(suspect)
    return suspects


def _by_presence(data: Dataset, feature: Feature, column: Any, labels: Ints) -> Suspect | None:
    is_missing = feature.is_missing(column)
    sides: list[tuple[Bools, str, float]] = [
        (~is_missing, "filled in", 0.5),
        (is_missing, "empty", 0.9),
    ]
    if feature.form == "number":
        sides.append((~is_missing & (column != 0), "other than 0", 0.9))
    for is_marked, state, least_recall in sides:
        if not _FEWEST_MARKED <= np.count_nonzero(is_marked) < len(labels):
            continue
        counts = np.bincount(labels[is_marked])
        label = int(counts.argmax())
        support = np.count_nonzero(labels == label)
        precision, recall = counts[label] / counts.sum(), counts[label] / support
        # Marking a large class is telling only if next to none of the other rows slip in.
        is_pure = 1 - precision <= (1 - _PURITY) * min(1, 2 * (1 - support / len(labels)))
        if is_pure and recall >= least_recall:
            evidence = f"it is {state} almost only where the class is {quote(data.classes[label])}"
            return Suspect(feature.field.name, "presence", evidence)
    return None


def _by_value(feature: Feature, column: Any, labels: Ints) -> Suspect | None:
    if feature.form not in ("number", "code"):
        return None
    distinct, places = np.unique(column, return_inverse=True)
    classes = labels.max() + 1
    if len(distinct) * classes <= 50 * _MOST_ROWS and len(distinct) <= len(labels) / 5:
        table = np.bincount(places * classes + labels, minlength=len(distinct) * classes)
        errors = len(labels) - table.reshape(-1, classes).max(axis=1).sum()
        errors += np.count_nonzero(np.bincount(places) == 1) / 2  # which prove nothing
    elif feature.form == "number":
        errors = np.count_nonzero(np.diff(labels[np.argsort(places, kind="stable")])) / 2
    else:
        return None
    share, name = errors / (len(labels) - np.bincount(labels).max()), feature.field.name
    common = np.count_nonzero(np.bincount(places) > 0.01 * len(labels) / classes)
    if share <= _COPY_SLIPS and common <= len(np.unique(labels)):
        return Suspect(name, "copy", "its values match the classes one to one")
    return Suspect(name, "perfect", "it alone decides the class") if share <= _PERFECT else None


def name_leaks(
    data: Dataset,
    suspects: list[Suspect],
    accuracy: float,
    folds: list[Fold],
    groups: Ints,
    recipe: Recipe,
    trainer: Trainer,
    findings: Findings,
) -> list[str]:
    """Train without the suspects, and warn of those that the result bears out."""
    names = {suspect.name for suspect in suspects}
    without = replace(data, values=data.schema.blanked(data.values, names))
    rng, plans = np.random.default_rng(0), recipe.plans[:2]
    views = FittedEncoding(without, folds[: len(plans)], groups, recipe.budget, rng).views
    fit = replace(trainer, rng=rng).follow(
        replace(recipe, plans=plans), views, "checking for leaks"
    )
    scores, rows = fair_scores(fit)
    labels = data.labels[rows]
    lessened = np.mean(scores.argmax(axis=1) == labels)
    baseline = np.bincount(labels).max() / len(rows)
    clear = _CLEAR_LOSS * (1 - baseline)
    is_missed = accuracy - lessened > clear
    noise = np.sqrt(baseline * (1 - baseline) / len(rows))
    is_informative = lessened - baseline > clear + 2 * noise
    leaks = []
    for suspect in suspects:
        is_new = data.precedent is not None and not data.precedent.uses(suspect.name)
        is_likely = {
            "copy": True,
            "presence": is_missed or suspect.is_in_new_rows_only,
            # Where nothing else says anything, the label may simply be a rule on this field.
            "perfect": is_new or (is_missed and is_informative and not suspect.is_in_new_rows_only),
        }
        if is_likely[suspect.sign]:
            leaks.append(suspect.name)
            findings.warn(
                "likely_leak",
                f"Field {quote(suspect.name)} seems to give the label away: {suspect.evidence}. "
                f"Without it, accuracy is {lessened:.1%}. If new records will not have it in time, "
                f'send "fields": {{"{suspect.name}": "ignored"}}.',
            )
    return leaks
