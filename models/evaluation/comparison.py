"""A new version beside the live one, on the same rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from typing_extensions import TypedDict

from bpserve.models.arrays import Ints
from bpserve.models.encoding.values import Values
from bpserve.models.errors import Diagnostics
from bpserve.models.evaluation.differences import (
    Answers,
    is_reweighted,
    lost_signal,
    paired_drop,
    swapped_labels,
    worse_figures,
)
from bpserve.models.fields.sentences import SentenceEncoder
from bpserve.models.limits import Limits
from bpserve.models.model import Model
from bpserve.models.rounding import round_metric
from bpserve.models.table.cells import loose_name
from bpserve.models.targets.labels import read_labels
from bpserve.models.targets.metrics import Metrics
from bpserve.models.training.dataset import Dataset
from bpserve.models.training.out_of_fold import OutOfFold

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
    data: Dataset,
    scored: OutOfFold,
    limits: Limits,
    sentence_encoder: Callable[[], SentenceEncoder],
) -> Verdict:
    """`data` is what the candidate was trained on, and `scored` its rows that were held out."""
    is_fair = data.are_fair
    scored = scored.take(is_fair[scored.rows] & scored.is_held_out)
    held, others = len(scored.rows), np.setdiff1d(np.flatnonzero(is_fair), scored.rows)
    rows = np.append(scored.rows, np.random.default_rng(0).permutation(others)[:_MOST_ROWS])
    table, labels = data.source.take(data.source_rows[rows]), data.target.labels[rows]
    values = live.schema.read(table, Diagnostics(every_error=True), limits, sentence_encoder)
    is_seen = live.has_seen(values)

    # Live's leak is no use on real records, so it gets none here, and its promise is void.
    used = set(map(loose_name, candidate.schema.used_names))
    leaks = {name for name in live.report.get("leaks", []) if loose_name(name) not in used}
    values = live.schema.blanked(values, leaks)
    theirs = _answers(live, values, candidate)
    is_new = np.zeros(len(rows), bool) if is_seen is None else ~is_seen

    is_two = theirs.scores is not None
    ours = Answers(
        candidate.decide(scored.probabilities), scored.probabilities[:, 1] if is_two else None
    )
    counted = np.flatnonzero(is_new[:held]) if is_seen is not None else np.arange(held)
    live_right, our_right = (side.answers[counted] == labels[counted] for side in (theirs, ours))
    verdict = Verdict(
        {
            "version": number,
            "rows": len(counted),
            "live": {"accuracy": round_metric(live_right.mean()) if len(counted) else None},
            "candidate": {"accuracy": round_metric(our_right.mean()) if len(counted) else None},
        }
    )
    reweighted = is_reweighted(live.report, candidate.report)

    def worse_on(subset: Ints) -> str | None:
        pair = theirs.take(subset), ours.take(subset)
        return paired_drop(*pair, labels[subset], scored.groups[subset], reweighted)

    def figures_on(subset: Ints) -> Metrics:
        return scored.take(subset).measure(candidate.cutoff)

    if leaks:
        verdict.worse = worse_on(counted)
        return verdict
    promise, figures = live.report["metrics"], candidate.report["metrics"]
    if _lacks_a_field(live, values) or not held:  # callers may still send what these rows lack
        verdict.worse = worse_figures(promise, figures, reweighted)
    else:
        verdict.worse, old = worse_on(np.flatnonzero(is_new[:held])), np.flatnonzero(~is_new[:held])
        if verdict.worse is None and (lead := worse_on(old)):
            # Live may have learnt these rows, so its lead counts only if its own figure agrees.
            verdict.worse = worse_figures(promise, figures_on(old), reweighted) and lead
    # A month of bad labels would hide among the others, so each source is also checked alone.
    is_sent, places = data.are_sent[rows], _places(live, candidate)
    for subset in (np.ones(len(rows), bool), is_new, is_sent, is_new & ~is_sent):
        fault = swapped_labels(live.report, places, theirs.take(subset), labels[subset])
        if not fault and np.count_nonzero(subset[:held]) >= _FEWEST_TO_JUDGE:
            fault = lost_signal(promise, figures_on(np.flatnonzero(subset[:held])))
        verdict.disagreement = verdict.disagreement or fault
    return verdict


def _places(live: Model, candidate: Model) -> Ints:
    """Where each of live's classes stands among the candidate's; UNLABELLED if it is gone."""
    return read_labels("", tuple(live.classes), candidate.classes, Diagnostics(every_error=True))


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
