"""How each version has really done, period by period."""

from collections import defaultdict
from collections.abc import Callable
from datetime import date, timedelta
from typing import Literal

from typing_extensions import TypedDict

from bpserve.models.evaluation.daily_stats import DailyStats, Promise, RealMetrics
from bpserve.models.evaluation.estimation import Assessment, assess
from bpserve.models.fields.drift import Drift
from bpserve.service.operations.prediction_log import PredictionLog
from bpserve.service.store.prediction_log.feedback import Feedback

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


def performance(prediction_log: PredictionLog, name: str, by: Span) -> Performance:
    by_period = defaultdict(list)
    with prediction_log.reading(name) as connection:
        for day, version, stats in Feedback.under_live(connection, name).totals(connection):
            by_period[_STARTS[by](date(1970, 1, 1) + timedelta(day)), version].append(stats)
    periods = [_period(*which, DailyStats.summed(by_period[which])) for which in sorted(by_period)]
    return {"model": name, "by": by, "periods": periods}


def _period(start: date, version: int, stats: DailyStats) -> Period:
    return {
        "start": start.isoformat(),
        "version": version,
        "predictions": stats.predictions,
        "outcomes": stats.outcomes,
        **assess(stats),
        "metrics": stats.metrics(),
        "promised": stats.promise,
        "drift": stats.drift(),
    }
