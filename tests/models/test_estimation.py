"""The test for biased outcomes, on simulated answers."""

import numpy as np
import pytest

from bpserve.models.evaluation.daily_stats import Cases, DailyStats
from bpserve.models.evaluation.estimation import assess


def period(rng, rows, classes, choose):
    confidence = 1 / classes + (1 - 1 / classes) * rng.beta(4, 1, rows)
    answers, right = rng.integers(classes, size=rows), rng.random(rows) < confidence
    labels = np.where(right, answers, (answers + 1) % classes)
    is_reported = rng.random(rows) < choose(right, confidence)
    stats = DailyStats(
        list(range(classes)), {"accuracy": confidence.mean(), "accuracy_margin": 0.01}, 0, rows
    )
    cases = Cases.silent(stats.classes, answers, confidence, right)
    stats.count(cases.with_outcomes(np.where(is_reported, labels, None).tolist()))
    return assess(stats), right.mean()


@pytest.mark.parametrize(("rows", "classes"), [(300, 2), (3000, 2), (3000, 40)])
def test_fair_samples_are_trusted_and_their_margins_hold(rows, classes):
    rng = np.random.default_rng(0)
    results = [period(rng, rows, classes, lambda *_: 0.1) for _ in range(200)]
    assert np.mean([found["outcomes_biased"] for found, _ in results]) <= 0.01
    assert np.mean([found["status"] == "below_promise" for found, _ in results]) <= 0.05
    errors = [(abs(one["estimate"]["accuracy"] - truth), one["estimate"]) for one, truth in results]
    assert np.mean([error <= estimate["margin"] for error, estimate in errors]) >= 0.9


@pytest.mark.parametrize(
    "choose",
    [
        lambda right, _: np.where(right, 0, 0.02),
        lambda right, _: np.where(right, 0.03, 0.6),
        lambda _, confidence: np.where(confidence < 0.75, 0.2, 0.02),
    ],
    ids=["a few mistakes", "mostly mistakes", "mostly unsure"],
)
def test_chosen_outcomes_are_noticed(choose):
    rng = np.random.default_rng(0)
    results = [period(rng, 3000, 2, choose) for _ in range(50)]
    assert (
        np.mean([abs(one["estimate"]["accuracy"] - truth) < 0.03 for one, truth in results]) > 0.9
    )


def test_many_new_classes_make_no_huge_matrix():
    stats = DailyStats(["a", "b"], {"accuracy": 0.9}, 0, 5000)
    cases = Cases.silent(
        stats.classes, np.zeros(5000, int), np.full(5000, 0.9), np.zeros(5000, bool)
    )
    stats.count(cases.with_outcomes(list(map(str, range(5000)))))
    assert (stats.metrics()["rows"], len(stats.metrics()["confusion"])) == (5000, 103)
