"""How each version has really done, period by period."""

from collections.abc import Callable, Hashable, Iterable
from datetime import date, timedelta
from typing import Literal, TypeVar

from typing_extensions import TypedDict

from bpserve.models.evaluation.drift import Drift
from bpserve.models.evaluation.tally import Promise, RealMetrics, Tally

Span = Literal["day", "week", "month"]
Key = TypeVar("Key", bound=Hashable)
Daily = Iterable[tuple[str, int, int, Tally]]

_STARTS: dict[Span, Callable[[date], date]] = {
    "day": lambda day: day,
    "week": lambda day: day - timedelta(day.weekday()),
    "month": lambda day: day.replace(day=1),
}


class Period(TypedDict):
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


def summed(keyed: Iterable[tuple[Key, Tally]]) -> dict[Key, Tally]:
    totals: dict[Key, Tally] = {}
    for key, tally in keyed:
        if totals.setdefault(key, tally) is not tally:
            totals[key].add(tally)
    return totals


def performance(name: str, daily: Daily, by: Span) -> Performance:
    totals = summed(
        ((_STARTS[by](date(1970, 1, 1) + timedelta(day)), version), tally)
        for _, day, version, tally in daily
    )
    periods: list[Period] = [
        {
            "start": start.isoformat(),
            "version": version,
            "predictions": tally.predictions,
            "outcomes": tally.outcomes,
            "metrics": tally.metrics(),
            "promised": tally.promise,
            "drift": tally.drift(),
        }
        for (start, version), tally in sorted(totals.items(), key=lambda pair: pair[0])
    ]
    return {"model": name, "by": by, "periods": periods}
