"""The metrics that come from the database, and so are the same on every replica."""

import time
from collections.abc import Iterator

from prometheus_client import Metric
from prometheus_client.core import GaugeMetricFamily, SummaryMetricFamily

from bpserve.service.operations.performance import summed
from bpserve.service.operations.service import Service
from bpserve.service.store.memory.tallies import DAY_SECONDS

_RECENT_DAYS = 30
_BY_VERSION = {
    "bpserve_outcomes": "Outcomes of the last 30 days' predictions.",
    "bpserve_outcome_accuracy": "The share of those that were predicted rightly.",
    "bpserve_promised_accuracy": "Held-out accuracy in training.",
    "bpserve_drift_psi": "The highest population stability index of any field, over those days.",
}


def stored_metrics(service: Service) -> Iterator[Metric]:
    totals, statuses = service.database.counters(), [job.status for job in service.jobs.active()]
    yield GaugeMetricFamily("bpserve_queue_depth", "Jobs waiting.", statuses.count("queued"))
    yield GaugeMetricFamily("bpserve_jobs_running", "Jobs running.", statuses.count("running"))
    yield SummaryMetricFamily(
        "bpserve_training_seconds", "Training time.", totals.trainings, totals.training_seconds
    )
    gauges = [GaugeMetricFamily(*pair, labels=["model", "version"]) for pair in _BY_VERSION.items()]
    daily = service.memory.store.totals(None, int(time.time() // DAY_SECONDS) - _RECENT_DAYS)
    for key, tally in summed(((name, str(number)), one) for name, _, number, one in daily).items():
        metrics, psi = tally.metrics(), max(one["psi"] for one in tally.drift())
        figures = tally.outcomes, metrics and metrics["accuracy"], tally.promise["accuracy"], psi
        for gauge, figure in zip(gauges, figures, strict=True):
            if figure is not None:
                gauge.add_metric(key, figure)
    yield from gauges
