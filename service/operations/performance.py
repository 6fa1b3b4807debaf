"""How each version has really done, period by period."""

from collections import defaultdict
from collections.abc import Callable
from datetime import date, timedelta
from typing import Literal

from typing_extensions import TypedDict

from bpserve.models.evaluation.drift import Drift
from bpserve.models.evaluation.estimation import Assessment, assess
from bpserve.models.evaluation.tally import Promise, RealMetrics, Tally
from bpserve.service.operations.memory import Memory
from bpserve.service.store.memory.feedback import Feedback

Span = Literal["day", "week", "month"]

_STARTS: dict[Span, Callable[[date], date]] = {
    "day": lambda day: day,
    "week": lambda day: day - timedelta(day.weekday()),
    "month": lambda day: day.replace(day=1),
}


class Period(Assessment):
    start: str
    version: int
    predictions: int
    outcomes: int
    metrics: RealMetrics | None
    promised: Promise
    drift: list[Drift]


class Performance(TypedDict):
    model: str
    by: Span
    periods: list[Period]


def performance(memory: Memory, name: str, by: Span) -> Performance:
    tallies = defaultdict(list)
    with memory.reading(name) as connection:
        for day, version, tally in Feedback.under_live(connection, name).totals(connection):
            tallies[_STARTS[by](date(1970, 1, 1) + timedelta(day)), version].append(tally)
    periods = [_period(*which, Tally.summed(tallies[which])) for which in sorted(tallies)]
    return {"model": name, "by": by, "periods": periods}


def _period(start: date, version: int, tally: Tally) -> Period:
    return {
        "start": start.isoformat(),
        "version": version,
        "predictions": tally.predictions,
        "outcomes": tally.outcomes,
        **assess(tally),
        "metrics": tally.metrics(),
        "promised": tally.promise,
        "drift": tally.drift(),
    }
