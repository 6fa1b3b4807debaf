"""The accuracy of all of a period's predictions, when only some of them have outcomes."""

import math
from typing import Literal

import numpy as np
from typing_extensions import TypedDict

from bpserve.models.arrays import Floats, Ints
from bpserve.models.evaluation.daily_stats import NO_OUTCOME, Cases, DailyStats, Promise
from bpserve.models.rounding import round_metric
from bpserve.models.targets.metrics import proportion_margin

_FALSE_ALARMS = 0.05  # a bound; in simulation, under 1% of fair samples are called biased
_HARMLESS_GAP = 0.03  # between a group's share of the outcomes and its share of the predictions
_FEWEST_IN_A_SAMPLE = 20
_COVERING = 0.98
_WIDEST_USEFUL_MARGIN = 0.1
_WIDEST_TRUE_MARGIN = 0.25  # from a handful of rows, the interval is far from symmetric

Status = Literal["ok", "below_promise", "unknown"]


class Estimate(TypedDict):
    accuracy: float
    margin: float
    basis: Literal["outcomes", "confidence"]


class SureAnswers(TypedDict):
    coverage: float
    accuracy: float | None


class Assessment(TypedDict):
    estimate: Estimate | None
    outcomes_biased: bool
    status: Status
    sure: SureAnswers | None


def assess(stats: DailyStats) -> Assessment:
    cases, promise = stats.cases(), stats.promise
    is_biased = are_biased(cases)
    estimate = _estimate(cases, stats.predictions, is_biased, promise, stats.overconfidence)
    is_short = _falls_short(estimate, promise["accuracy"], promise.get("accuracy_margin", 0))
    sure: SureAnswers | None = None
    if "sure_accuracy" in promise:
        own = cases.where(cases.are_sure)
        # Outcomes that were chosen for being hard may still sample the sure answers fairly.
        of_sure = _estimate(own, int(own.counts.sum()), are_biased(own), promise, 0)
        sure = {
            "coverage": round_metric(own.counts.sum() / max(cases.counts.sum(), 1)),
            "accuracy": None if of_sure is None else of_sure["accuracy"],
        }
        is_short |= _falls_short(of_sure, promise["sure_accuracy"], 0)
    is_telling = estimate is not None and estimate["margin"] <= _WIDEST_USEFUL_MARGIN
    status: Status = "below_promise" if is_short else "ok" if is_telling else "unknown"
    return {"estimate": estimate, "outcomes_biased": is_biased, "status": status, "sure": sure}


def _falls_short(estimate: Estimate | None, promised: float, margin: float) -> bool:
    if estimate is None or estimate["margin"] > _WIDEST_TRUE_MARGIN:
        return False
    return promised - estimate["accuracy"] > math.hypot(estimate["margin"], margin)


def _estimate(
    cases: Cases, predictions: int, is_biased: bool, promise: Promise, overconfidence: float
) -> Estimate | None:
    if not len(cases.counts):
        return None
    known = cases.counts * (cases.outcomes != NO_OUTCOME)
    outcomes, right = int(known.sum()), int(known @ (cases.outcomes == cases.answers))
    confidence = float(np.average(cases.confidence, weights=cases.counts))
    if not is_biased and outcomes >= min(_FEWEST_IN_A_SAMPLE, _COVERING * predictions):
        # A bias too small to prove still shows as a gap in confidence.
        gap = confidence - float(np.average(cases.confidence, weights=known))
        margin = math.hypot(proportion_margin(right, outcomes), gap)
        return Estimate(
            accuracy=round_metric(right / outcomes), margin=round_metric(margin), basis="outcomes"
        )
    # Whoever chose the outcomes, they do bound the accuracy.
    lowest, highest = right / predictions, 1 - (outcomes - right) / predictions
    accuracy = min(max(confidence - overconfidence, lowest), highest)
    margin = math.hypot(
        proportion_margin(accuracy * predictions, predictions), promise.get("accuracy_margin", 0)
    )
    return Estimate(
        accuracy=round_metric(accuracy), margin=round_metric(margin), basis="confidence"
    )


def are_biased(cases: Cases) -> bool:
    """Whether the predictions that have outcomes were chosen, and not drawn at random."""
    known = cases.counts * (cases.outcomes != NO_OUTCOME)
    outcomes, predictions = int(known.sum()), int(cases.counts.sum())
    if not outcomes or outcomes >= _COVERING * predictions:
        return False
    confidence = cases.confidence
    reported = np.unique(cases.outcomes[known > 0])
    # How likely one fair outcome is to look like every one of these, by the model's own account.
    chances = []
    if not known @ (cases.outcomes == cases.answers):
        chances.append(1 - confidence)
    if len(reported) == 1:
        chances.append(np.where(cases.answers == reported[0], confidence, 1 - confidence))
    for chance in chances:
        if np.average(chance, weights=cases.counts) ** outcomes < _FALSE_ALARMS / 5:
            return True
    sampled, whole = _group_shares(cases, known), _group_shares(cases, cases.counts)
    # Chernoff's bound, which holds for small counts and without replacement.
    surprise = outcomes * (_log_ratio(sampled, whole) + _log_ratio(1 - sampled, 1 - whole))
    is_proven = surprise > math.log(2 * len(whole) / _FALSE_ALARMS)
    return bool((is_proven & (np.abs(sampled - whole) > _HARMLESS_GAP)).any())


def _group_shares(cases: Cases, weights: Ints) -> Floats:
    """The share of each answer, and the share under each decile of confidence."""
    levels = cases.levels - cases.levels.min()
    under = np.bincount(levels, cases.counts).cumsum()
    deciles = np.unique(under.searchsorted(np.arange(1, 10) / 10 * under[-1]))
    cuts = np.unique([*deciles, len(under) - 2]).clip(0)  # most answers may share the top level
    by_confidence = np.bincount(levels, weights).cumsum()[cuts]
    shares: Floats = np.append(np.bincount(cases.answers, weights), by_confidence) / weights.sum()
    return shares


def _log_ratio(share: Floats, expected: Floats) -> Floats:
    terms: Floats = share * np.log(share.clip(1e-12) / expected.clip(1e-12))
    return terms
