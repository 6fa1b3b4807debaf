"""Prometheus metrics, summed over the workers of one server."""

import os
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

_OWN = CollectorRegistry()
_REQUESTS = Counter(
    "bpserve_requests", "Requests answered.", ["route", "method", "status"], registry=_OWN
)
_LATENCY = Histogram(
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
def _request_metrics(route: str, method: str, status: int) -> tuple[Counter, Histogram]:
    return _REQUESTS.labels(route, method, status), _LATENCY.labels(route)


_prediction_counter = lru_cache(maxsize=16_384)(_PREDICTIONS.labels)


def count_request(route: str, method: str, status: int, seconds: float) -> None:
    counter, histogram = _request_metrics(route, method, status)
    counter.inc()
    histogram.observe(seconds)


def count_predictions(model: str, class_names: Sequence[str], classes: Ints) -> None:
    if len(classes) == 1:
        _prediction_counter(model, class_names[classes[0]]).inc()
        return
    for name, count in zip(class_names, np.bincount(classes).tolist(), strict=False):
        if count:
            _prediction_counter(model, name).inc(count)


class _StoreCollector(Collector):
    """Figures from the database, which are the same on every replica."""

    def __init__(self, database: Database, jobs: JobStore) -> None:
        self._database, self._jobs = database, jobs

    def collect(self) -> Iterator[Metric]:
        up = "bpserve_database_up", "Whether the database answers."
        try:
            totals = self._database.counters()
            statuses = [job.status for job in self._jobs.active()]
        except DATABASE_FAULTS:
            yield GaugeMetricFamily(*up, 0)
            return
        yield GaugeMetricFamily(*up, 1)
        yield GaugeMetricFamily("bpserve_queue_depth", "Jobs waiting.", statuses.count("queued"))
        yield GaugeMetricFamily("bpserve_jobs_running", "Jobs running.", statuses.count("running"))
        yield SummaryMetricFamily(
            "bpserve_training_seconds", "Training time.", totals.trainings, totals.training_seconds
        )


def exposition(database: Database, jobs: JobStore) -> bytes:
    registry = CollectorRegistry()
    if "PROMETHEUS_MULTIPROC_DIR" in os.environ:
        MultiProcessCollector(registry)  # type: ignore[no-untyped-call]
    else:
        registry.register(_OWN)
    registry.register(_StoreCollector(database, jobs))
    return generate_latest(registry)
