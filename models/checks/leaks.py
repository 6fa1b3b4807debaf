"""Finding fields that give the label away, and so will be of no use on new records.

A suspect is found from the field alone. It is named only if a network trained without it does
clearly worse, which clears a field that is strong because the whole table is easy.
"""

from collections.abc import Container, Iterator
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np

from bpserve.models.arrays import Bools, Ints
from bpserve.models.checks.evidence import Evidence, Finding
from bpserve.models.errors import quote
from bpserve.models.fields.field import Feature
from bpserve.models.targets.target import Target
from bpserve.models.training.dataset import Dataset
from bpserve.models.training.encoding import FittedEncoding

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


def _find_suspects(data: Dataset, among: Container[str]) -> list[Suspect]:
    """New rows are looked at alone too: a leak in one month's export is diluted by the rest."""
    if len(data.schema.used_fields) < 2:
        return []
    found = {one.name: one for one in _suspects(data, np.arange(len(data)))}
    if data.history.first_sent_row:
        for one in _suspects(data, np.flatnonzero(data.are_sent)):
            found.setdefault(one.name, replace(one, is_in_new_rows_only=True))
    return [suspect for name, suspect in found.items() if name in among]


def _suspects(data: Dataset, rows: Ints) -> list[Suspect]:
    rows = np.random.default_rng(0).permutation(rows)[:_MOST_ROWS]
    target, suspects = data.target.take(rows), []
    if len(rows) < _FEWEST_ROWS or len(rows) - target.counts.max() < _FEWEST_MARKED:
        return []
    schema, columns = data.schema, data.values.columns()
    for places in schema.places:
        place = schema.main_place(places)
        feature, column = schema.features[place], columns[place][rows]
        if suspect := _by_presence(feature, column, target) or _by_value(feature, column, target):
            suspects.append(suspect)
    return suspects


def _by_presence(feature: Feature, column: Any, target: Target) -> Suspect | None:
    is_missing = feature.is_missing(column)
    sides: list[tuple[Bools, str, float]] = [
        (~is_missing, "filled in", 0.5),
        (is_missing, "empty", 0.9),
    ]
    if feature.form == "number":
        sides.append((~is_missing & (column != 0), "other than 0", 0.9))
    for is_marked, state, least_recall in sides:
        if not _FEWEST_MARKED <= np.count_nonzero(is_marked) < len(target):
            continue
        counts = target.take(is_marked).counts
        label = int(counts.argmax())
        support = target.counts[label]
        precision, recall = counts[label] / counts.sum(), counts[label] / support
        # Marking a large class is telling only if next to none of the other rows slip in.
        is_pure = 1 - precision <= (1 - _PURITY) * min(1, 2 * (1 - support / len(target)))
        if is_pure and recall >= least_recall:
            evidence = (
                f"it is {state} almost only where the class is {quote(target.classes[label])}"
            )
            return Suspect(feature.field.name, "presence", evidence)
    return None


def _by_value(feature: Feature, column: Any, target: Target) -> Suspect | None:
    if feature.form not in ("number", "code"):
        return None
    distinct, places = np.unique(column, return_inverse=True)
    labels, classes = target.labels, len(target.classes)
    if len(distinct) * classes <= 50 * _MOST_ROWS and len(distinct) <= len(labels) / 5:
        table = np.bincount(places * classes + labels, minlength=len(distinct) * classes)
        errors = len(labels) - table.reshape(-1, classes).max(axis=1).sum()
        errors += np.count_nonzero(np.bincount(places) == 1) / 2  # which prove nothing
    elif feature.form == "number":
        errors = np.count_nonzero(np.diff(labels[np.argsort(places, kind="stable")])) / 2
    else:
        return None
    share, name = errors / (len(labels) - target.counts.max()), feature.field.name
    common = np.count_nonzero(np.bincount(places) > 0.01 * len(labels) / classes)
    if share <= _COPY_SLIPS and common <= np.count_nonzero(target.counts):
        return Suspect(name, "copy", "its values match the classes one to one")
    return Suspect(name, "perfect", "it alone decides the class") if share <= _PERFECT else None


def check(evidence: Evidence) -> Iterator[Finding]:
    """Train without the suspects, and warn of those that the result bears out."""
    setup, data = evidence.setup, evidence.setup.data
    if not (suspects := _find_suspects(data, evidence.final.classifier.schema.used_names)):
        return
    names = {suspect.name for suspect in suspects}
    without = replace(data, values=data.schema.blanked(data.values, names))
    rng, recipe = (
        np.random.default_rng(0),
        replace(setup.recipe, plans=setup.recipe.plans[:2], linear_plan=None),
    )
    members, trainer = len(recipe.plans), replace(setup.trainer, rng=rng)
    encoding = FittedEncoding(
        without, setup.folds[:members], setup.splitter.groups, recipe.budget, rng
    )
    scored = trainer.follow(recipe, encoding.views(members), "checking for leaks").out_of_fold()
    lessened, baseline = scored.accuracy, scored.target.baseline_accuracy
    clear = _CLEAR_LOSS * (1 - baseline)
    is_missed = evidence.accuracy - lessened > clear
    noise = np.sqrt(baseline * (1 - baseline) / len(scored.rows))
    is_informative = lessened - baseline > clear + 2 * noise
    for suspect in suspects:
        is_new = data.history.live is not None and not data.history.live.uses(suspect.name)
        is_likely = {
            "copy": True,
            "presence": is_missed or suspect.is_in_new_rows_only,
            # Where nothing else says anything, the label may simply be a rule on this field.
            "perfect": is_new or (is_missed and is_informative and not suspect.is_in_new_rows_only),
        }
        if is_likely[suspect.sign]:
            yield Finding(
                "likely_leak",
                f"Field {quote(suspect.name)} seems to give the label away: {suspect.evidence}. "
                f"Without it, accuracy is {lessened:.1%}. If new records will not have it in time, "
                f'send "fields": {{"{suspect.name}": "ignored"}}.',
                suspect.name,
            )
