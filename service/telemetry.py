"""Prometheus metrics, summed over the workers of one server."""

import os
from bisect import bisect_left
from collections.abc import Collection, Sequence
from functools import lru_cache

import numpy as np
from prometheus_client import CollectorRegistry, Counter, Histogram, Metric, generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from bpserve.models.arrays import Ints


class _Histogram(Histogram):
    def observe_all(self, amounts: Sequence[float]) -> None:
        """With one write to shared memory for each bucket, not two for each amount."""
        self._sum.inc(sum(amounts))
        places = [bisect_left(self._upper_bounds, amount) for amount in amounts]
        for place in set(places):
            self._buckets[place].inc(places.count(place))


_OWN = CollectorRegistry()
_REQUESTS = Counter(
    "bpserve_requests", "Requests answered.", ["route", "method", "status"], registry=_OWN
)
_LATENCY = _Histogram(
    "bpserve_request_seconds",
    "Time from a request's last byte to its answer.",
    ["route"],
    buckets=(0.00025, 0.001, 0.0025, 0.01, 0.025, 0.1, 0.25, 1, 2.5, 10, 60),
    registry=_OWN,
)
_PREDICTIONS = Counter(
    "bpserve_predictions", "Records classified.", ["model", "class"], registry=_OWN
)
_DROPPED = Counter(
    "bpserve_records_dropped", "Predictions that could not be remembered.", ["model"], registry=_OWN
)


@lru_cache(maxsize=1024)
def _request_metrics(route: str, method: str, status: int) -> tuple[Counter, _Histogram]:
    return _REQUESTS.labels(route, method, status), _LATENCY.labels(route)


_prediction_counter = lru_cache(maxsize=16_384)(_PREDICTIONS.labels)


def count_requests(route: str, method: str, status: int, seconds: Sequence[float]) -> None:
    counter, histogram = _request_metrics(route, method, status)
    counter.inc(len(seconds))
    histogram.observe_all(seconds)


def count_predictions(model: str, class_names: Sequence[str], classes: Ints) -> None:
    if len(classes) == 1:
        _prediction_counter(model, class_names[classes[0]]).inc()
        return
    for name, count in zip(class_names, np.bincount(classes).tolist(), strict=False):
        if count:
            _prediction_counter(model, name).inc(count)


def count_dropped(model: str, records: int) -> None:
    _DROPPED.labels(model).inc(records)


class _Collected(Collector):
    def __init__(self, metrics: list[Metric]) -> None:
        self._metrics = metrics

    def collect(self) -> list[Metric]:
        return self._metrics


def exposition(stored: list[Metric], models: Collection[str] | None) -> bytes:
    """This server's counts, and the database's figures. `models` is None if that is down."""
    is_shared = "PROMETHEUS_MULTIPROC_DIR" in os.environ
    counts = list((MultiProcessCollector(None) if is_shared else _OWN).collect())  # type: ignore[no-untyped-call]
    if models is not None:  # a deleted model's series go with it
        known = {*models, None}
        for metric in counts:
            metric.samples = [one for one in metric.samples if one.labels.get("model") in known]
    up = GaugeMetricFamily(
        "bpserve_database_up", "Whether the database answers.", models is not None
    )
    return generate_latest(_Collected([*counts, *stored, up]))
