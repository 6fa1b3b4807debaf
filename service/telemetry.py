"""Prometheus metrics, summed over the workers of one server."""

import contextlib
import os
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import lru_cache

import numpy as np
from prometheus_client import CollectorRegistry, Counter, Histogram, Metric, generate_latest
from prometheus_client.core import GaugeMetricFamily, SummaryMetricFamily
from prometheus_client.multiprocess import MultiProcessCollector
from prometheus_client.registry import Collector

from bpserve.models.arrays import Ints
from bpserve.service.problems import DATABASE_FAULTS
from bpserve.service.store.database import Database
from bpserve.service.store.jobs import JobStore
from bpserve.service.store.registry import Registry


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


class _Everything(Collector):
    """This server's counts, and figures from the database, which every replica shares."""

    def __init__(self, database: Database, jobs: JobStore, registry: Registry) -> None:
        self._database, self._jobs, self._registry = database, jobs, registry

    def collect(self) -> Iterator[Metric]:
        is_shared = "PROMETHEUS_MULTIPROC_DIR" in os.environ
        counts = list((MultiProcessCollector(None) if is_shared else _OWN).collect())  # type: ignore[no-untyped-call]
        stored = []
        with contextlib.suppress(*DATABASE_FAULTS):
            if self._database.answers():
                stored, names = list(self._stored()), {*self._registry.names(), None}
                for metric in counts:  # a deleted model's series go with it
                    metric.samples = [
                        one for one in metric.samples if one.labels.get("model") in names
                    ]
        yield from counts + stored
        yield GaugeMetricFamily(
            "bpserve_database_up", "Whether the database answers.", bool(stored)
        )

    def _stored(self) -> Iterator[Metric]:
        totals, statuses = self._database.counters(), [job.status for job in self._jobs.active()]
        yield GaugeMetricFamily("bpserve_queue_depth", "Jobs waiting.", statuses.count("queued"))
        yield GaugeMetricFamily("bpserve_jobs_running", "Jobs running.", statuses.count("running"))
        yield SummaryMetricFamily(
            "bpserve_training_seconds", "Training time.", totals.trainings, totals.training_seconds
        )


def exposition(database: Database, jobs: JobStore, registry: Registry) -> bytes:
    return generate_latest(_Everything(database, jobs, registry))
