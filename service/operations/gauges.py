"""The metrics that come from the database, and so are the same on every replica."""

from collections import defaultdict
from collections.abc import Iterator

from prometheus_client import Metric
from prometheus_client.core import GaugeMetricFamily, SummaryMetricFamily

from bpserve.models.evaluation.daily_stats import DailyStats
from bpserve.models.evaluation.estimation import assess
from bpserve.service.operations.service import Service
from bpserve.service.store.prediction_log import clock, daily_stats
from bpserve.service.store.prediction_log.feedback import Feedback

_RECENT_DAYS = 30
_BY_VERSION = {
    "bpserve_outcomes": "Outcomes of the last 30 days' predictions.",
    "bpserve_outcome_accuracy": "The share of those that were right, unless they are biased.",
    "bpserve_estimated_accuracy": "The estimated accuracy of all of those days' predictions.",
    "bpserve_promised_accuracy": "Held-out accuracy in training.",
    "bpserve_drift_psi": "The highest population stability index of any field, beyond chance.",
}


def stored_metrics(service: Service) -> Iterator[Metric]:
    totals, statuses = service.database.counters(), [job.status for job in service.jobs.active()]
    yield GaugeMetricFamily("bpserve_queue_depth", "Jobs waiting.", statuses.count("queued"))
    yield GaugeMetricFamily("bpserve_jobs_running", "Jobs running.", statuses.count("running"))
    yield SummaryMetricFamily(
        "bpserve_training_seconds", "Training time.", totals.trainings, totals.training_seconds
    )
    gauges = [GaugeMetricFamily(*pair, labels=["model", "version"]) for pair in _BY_VERSION.items()]
    for name, version, stats in _recent_stats(service):
        found = assess(stats)
        figures = (
            stats.outcomes,
            None if found["outcomes_biased"] else stats.accuracy,
            found["estimate"] and found["estimate"]["accuracy"],
            stats.promise["accuracy"],
            stats.highest_psi(),
        )
        for gauge, figure in zip(gauges, figures, strict=True):
            if figure is not None:
                gauge.add_metric([name, str(version)], figure)
    yield from gauges


def _recent_stats(service: Service) -> Iterator[tuple[str, int, DailyStats]]:
    service.recorder.backlogs.wait()
    first_day = clock.now() // clock.DAY - _RECENT_DAYS
    with service.database.engine.connect() as connection:
        for name in daily_stats.models_since(connection, first_day):
            by_version = defaultdict(list)
            for daily in Feedback.under_live(connection, name).totals(connection, first_day):
                by_version[daily.version].append(daily.stats)
            for version, days in by_version.items():
                yield name, version, DailyStats.summed(days)
