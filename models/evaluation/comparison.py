"""A new version beside the live one, on the same rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from typing_extensions import TypedDict

from bpserve.models.arrays import NO_ROWS, Bools, Floats, Ints
from bpserve.models.errors import Findings
from bpserve.models.evaluation.differences import (
    Answers,
    is_reweighted,
    lost_signal,
    paired_drop,
    swapped_labels,
    worse_figures,
)
from bpserve.models.evaluation.metrics import Metrics, figure, measure
from bpserve.models.fields.sentences import SentenceEncoder
from bpserve.models.fields.values import Values
from bpserve.models.limits import Limits
from bpserve.models.model import Model
from bpserve.models.table.cells import loose_name
from bpserve.models.table.columns import Table
from bpserve.models.table.labels import read_labels

_MOST_ROWS = 20_000  # besides the held-out ones, for checking labels
_FEWEST_TO_JUDGE = 50
_EMPTIED = 0.5  # a field whose missing rate has risen by this much is as good as gone


class Figures(TypedDict):
    accuracy: float | None


class Comparison(TypedDict):
    version: int
    rows: int
    live: Figures
    candidate: Figures


class Sources(NamedTuple):
    """Where a training table's rows came from."""

    first_sent_row: int = 0
    """The rows before it were remembered, and not sent with this request."""
    chosen_rows: Ints = NO_ROWS
    """These got a label because live was unsure or wrong, so they cannot judge a version."""


@dataclass(frozen=True)
class Trial:
    """A new version's training table, and its answers to the rows that it held out."""

    table: Table
    rows: Ints
    """The labelled ones. What follows counts among these."""
    labels: Ints
    held_out: Ints
    probabilities: Floats
    answers: Ints
    groups: Ints
    sources: Sources

    def judged_on(self, kept: Bools) -> "Trial":
        names = ("held_out", "probabilities", "answers", "groups")
        return replace(self, **{name: getattr(self, name)[kept] for name in names})


@dataclass
class Verdict:
    comparison: Comparison
    worse: str | None = None
    """How the new version is clearly worse, if it is."""
    disagreement: str | None = None
    """How the labels contradict live, if they do."""


def compare(
    live: Model,
    number: int,
    candidate: Model,
    trial: Trial,
    limits: Limits,
    sentence_encoder: Callable[[], SentenceEncoder],
) -> Verdict:
    is_fair = ~np.isin(trial.rows, trial.sources.chosen_rows)
    trial = trial.judged_on(is_fair[trial.held_out])
    held = len(trial.held_out)
    others = np.setdiff1d(np.flatnonzero(is_fair), trial.held_out)
    rows = np.append(trial.held_out, np.random.default_rng(0).permutation(others)[:_MOST_ROWS])
    table, labels = trial.table.take(trial.rows[rows]), trial.labels[rows]
    values = live.schema.read(table, Findings(every_error=True), limits, sentence_encoder)
    is_seen = live.has_seen(values)

    # Live's leak is no use on real records, so it gets none here, and its promise is void.
    used = set(map(loose_name, candidate.schema.used_names))
    leaks = {name for name in live.report.get("leaks", []) if loose_name(name) not in used}
    values = live.schema.blanked(values, leaks)
    theirs = _answers(live, values, candidate)
    is_new = np.zeros(len(rows), bool) if is_seen is None else ~is_seen

    is_two = theirs.scores is not None
    ours = Answers(trial.answers, trial.probabilities[:, 1] if is_two else None)
    counted = np.flatnonzero(is_new[:held]) if is_seen is not None else np.arange(held)
    live_right, our_right = (side.answers[counted] == labels[counted] for side in (theirs, ours))
    verdict = Verdict(
        {
            "version": number,
            "rows": len(counted),
            "live": {"accuracy": figure(live_right.mean()) if len(counted) else None},
            "candidate": {"accuracy": figure(our_right.mean()) if len(counted) else None},
        }
    )
    reweighted = is_reweighted(live.report, candidate.report)

    def worse_on(subset: Ints) -> str | None:
        pair = theirs.take(subset), ours.take(subset)
        return paired_drop(*pair, labels[subset], trial.groups[subset], reweighted)

    def figures_on(subset: Ints) -> Metrics:
        probabilities, classes = trial.probabilities[subset], candidate.classes
        return measure(probabilities, labels[subset], classes, candidate.cutoff, "held_out")

    if leaks:
        verdict.worse = worse_on(counted)
        return verdict
    promise, figures = live.report["metrics"], candidate.report["metrics"]
    if held and not is_fair.all():
        figures = figures_on(np.arange(held))
    if _lacks_a_field(live, values) or not held:  # callers may still send what these rows lack
        verdict.worse = worse_figures(promise, figures, reweighted)
    else:
        verdict.worse, old = worse_on(np.flatnonzero(is_new[:held])), np.flatnonzero(~is_new[:held])
        if verdict.worse is None and (lead := worse_on(old)):
            # Live may have learnt these rows, so its lead counts only if its own figure agrees.
            verdict.worse = worse_figures(promise, figures_on(old), reweighted) and lead
    # A month of bad labels would hide among the others, so each source is also checked alone.
    is_sent, places = trial.rows[rows] >= trial.sources.first_sent_row, _places(live, candidate)
    for subset in (np.ones(len(rows), bool), is_new, is_sent, is_new & ~is_sent):
        fault = swapped_labels(live.report, places, theirs.take(subset), labels[subset])
        if not fault and np.count_nonzero(subset[:held]) >= _FEWEST_TO_JUDGE:
            fault = lost_signal(promise, figures_on(np.flatnonzero(subset[:held])))
        verdict.disagreement = verdict.disagreement or fault
    return verdict


def _places(live: Model, candidate: Model) -> Ints:
    """Where each of live's classes stands among the candidate's; UNLABELLED if it is gone."""
    return read_labels("", tuple(live.classes), candidate.classes, Findings(every_error=True))


def _answers(live: Model, values: Values, candidate: Model) -> Answers:
    """By one member for each row, as the candidate's held-out rows were scored."""
    members, probabilities = live.network.members, np.empty((len(values), len(live.classes)))
    for index in range(min(members, len(values))):
        member = replace(live, network=live.network.member(index))
        rows = slice(index, None, members)
        probabilities[rows] = member.probabilities(values.take(rows))
    places = _places(live, candidate)
    is_two = len(candidate.classes) == 2 and sorted(places) == [0, 1]
    scores = probabilities[:, places.argmax()] if is_two else None
    return Answers(places[live.decide(probabilities)], scores)


def _lacks_a_field(live: Model, values: Values) -> bool:
    parts = zip(
        live.schema.used_fields, live.profiles, live.schema.by_field(values.columns()), strict=True
    )
    return any(
        field.shift(profile, columns, ()).shares[0]
        >= min(profile.shares[0] + _EMPTIED, 1)
        > profile.shares[0]
        for field, profile, columns in parts
    )
