"""What outcomes say of a model, however they were chosen, and what follows from them."""

import re

import numpy as np
import pytest

from bpserve.service.store.prediction_log import clock, retention
from tests.support import codes, customers, problem, unlabelled, with_ids

REMEMBER = {"id_field": "ref"}


def payments(rows, seed, start=0, sign=1):
    """About one in five is a fraud, and the fields tell that about 87% of the time."""
    rng = np.random.default_rng(seed)
    risk, noise = rng.normal(size=(2, rows))
    fraud = sign * 2.5 * risk - 2.5 + rng.logistic(size=rows) > 0
    cells = zip(risk.tolist(), noise.tolist(), fraud.tolist(), strict=True)
    return with_ids(
        [dict(zip(("risk", "noise", "label"), one, strict=True)) for one in cells], start
    )


class Month:
    def __init__(self, service, sign=1, rows=3000, **options):
        self.service, self.records = service, payments(rows, 1, 5000, sign)
        service.train(payments(2000, 0), model="m", **{"remember": REMEMBER} | options)
        self.answers = service.predict("m", unlabelled(self.records))["predictions"]
        self.truth = np.array([one["label"] for one in self.records])
        self.right = self.truth == [one["label"] for one in self.answers]
        self.confidence = np.array([max(one["probabilities"].values()) for one in self.answers])

    def report(self, kind):
        rows = {
            "all": range(len(self.right)),
            "random": range(0, len(self.right), 8),
            "least sure": np.argsort(self.confidence)[:300],
            "mistakes": np.flatnonzero(~self.right),
            "chargebacks": np.flatnonzero(self.truth),
        }[kind]
        assert self.service.post(
            "/models/m/outcomes", {"outcomes": [self.records[at] for at in rows]}
        ).ok
        return self.period()

    def period(self):
        return self.service.get("/models/m/performance?by=month").json()["periods"][0]

    def gauge(self, name):
        found = re.search(
            rf'^bpserve_{name}{{model="m",version="1"}} (.+)',
            self.service.get("/metrics").text,
            re.M,
        )
        return found and float(found[1])


@pytest.mark.parametrize("kind", ["all", "random", "least sure", "mistakes", "chargebacks"])
def test_a_good_model_is_called_good_whoever_chose_the_outcomes(local, kind):
    month = Month(local, target_accuracy=0.93)
    period, is_biased = month.report(kind), kind not in ("all", "random")
    assert (period["outcomes_biased"], period["status"]) == (is_biased, "ok")
    assert period["estimate"]["basis"] == ("confidence" if is_biased else "outcomes")
    assert period["estimate"]["accuracy"] == pytest.approx(month.right.mean(), abs=0.035)
    sure = np.array([one["sure"] for one in month.answers])
    assert period["sure"]["coverage"] == pytest.approx(sure.mean(), abs=1e-5)
    assert period["sure"]["accuracy"] == pytest.approx(month.right[sure].mean(), abs=0.03)
    assert month.gauge("estimated_accuracy") == period["estimate"]["accuracy"]
    assert month.gauge("outcome_accuracy") == (None if is_biased else period["metrics"]["accuracy"])
    version = local.train([], model="m", add=True, target_accuracy=None)
    assert "labels_disagree" not in [one["code"] for one in version["held_back"]]
    assert ("outcomes_biased" in codes(version)) == is_biased
    later = local.post("/models/m/versions/2/evaluate", payments(3000, 2)).json()["metrics"]
    assert version["metrics"]["accuracy"] == pytest.approx(later["accuracy"], abs=0.04)


@pytest.mark.parametrize("kind", ["all", "random", "mistakes"])
def test_a_real_decline_shows(local, kind):
    period = Month(local, sign=-1).report(kind)
    assert period["status"] == "below_promise"
    if kind != "mistakes":
        held_back = local.train([], model="m", add=True)["held_back"]
        assert "labels_disagree" in [one["code"] for one in held_back]


def test_one_wrong_answer_is_no_decline(local):
    month = Month(local, rows=1)
    local.post(
        "/models/m/outcomes",
        {"outcomes": [{"id": "r/5000", "label": not month.answers[0]["label"]}]},
    )
    assert month.period()["status"] == "unknown"


def test_a_few_predictions_show_no_drift_and_prove_nothing(local):
    month = Month(local, rows=30)
    assert max(one["psi"] for one in month.period()["drift"]) > 0.2
    assert (month.gauge("drift_psi"), month.period()["status"]) == (0, "unknown")
    local.predict("m", [{"risk": 2.5, "noise": 0}] * 300)
    assert month.gauge("drift_psi") > 0.2


@pytest.mark.parametrize(
    ("assume", "kind"), [({"label": False}, "chargebacks"), ({"correct": True}, "mistakes")]
)
def test_silence_counts_once_its_time_is_up(local, monkeypatch, assume, kind):
    month = Month(local, remember=REMEMBER | {"days": 1, "assume": assume | {"after_days": 45}})
    reported = month.report(kind)["outcomes"]
    early = local.train([], model="m", add=True, promote=False)
    assert early["rows"] == 2000 + reported * ("correct" in assume) < 3000

    now = clock.now
    for days in (45, 47):  # within the day of the predictions, and after it
        monkeypatch.setattr(clock, "now", lambda days=days: now() + days * clock.DAY)
        period = month.period()
        assert (period["outcomes"], period["outcomes_biased"]) == (3000, False)
        assert period["estimate"]["accuracy"] == pytest.approx(month.right.mean(), abs=1e-5)
    retention.tidy(local.service.database, 10**9)
    version = local.train([], model="m", add=True)
    assert (version["rows"], version["held_back"]) == (5000, [])
    assert version["options"]["remember"]["assume"] == assume | {"after_days": 45}
    assert version["metrics"]["baseline_accuracy"] == pytest.approx(
        1 - month.truth.mean(), abs=0.04
    )


@pytest.mark.parametrize(
    ("assume", "cause"),
    [({}, "either"), ({"label": "maybe"}, "the classes are"), ({"corect": True}, "Did you mean")],
)
def test_a_wrong_assumption_is_refused(local, assume, cause):
    body = {"records": customers(50), "remember": {"assume": assume | {"after_days": 1}}}
    refused = local.post("/train", body)
    assert (refused.status_code, cause in refused.json()["detail"]) == (422, True), refused.text


def tickets(rows, seed, start=0):
    xs = np.random.default_rng(seed).uniform(0, 3, rows).round(3).tolist()
    return with_ids([{"x": x, "label": ("atm", "cash", "card")[int(x)]} for x in xs], start)


def test_merged_classes_are_gone_from_the_next_version(local):
    local.train(tickets(300, 0), model="m", remember=REMEMBER, class_weight={"atm": 2})
    fresh = tickets(200, 1, 300)
    local.predict("m", unlabelled(fresh))
    local.post("/models/m/outcomes", {"outcomes": fresh[:100]})
    for wrong in ({"atn": "cash"}, {"atm": "cash", "cash": "atm"}, {"atm": " "}):
        problem(local.post("/models/m/classes", {"map": wrong}), 422, "invalid_option")
    reply = local.post("/models/m/classes", {"map": {"ATM": "Cash", "card": "Card"}}).json()
    assert (reply["map"], reply["classes"]) == ({"atm": "cash", "card": "Card"}, ["cash", "Card"])
    assert local.post("/models/m/outcomes", {"outcomes": fresh[100:]}).json()["warnings"] == []
    (period,) = local.get("/models/m/performance").json()["periods"]
    assert [one["label"] for one in period["metrics"]["per_class"]] == ["cash", "Card"]
    assert period["metrics"]["accuracy"] > 0.95
    version = local.train(tickets(50, 2, 500), model="m", add=True)
    assert (version["classes"], version["held_back"]) == (["Card", "cash"], [])
    assert version["class_weight"]["cash"] > version["class_weight"]["Card"]
    assert local.get("/models/m/compare?version=1").json()["agreement"] > 0.95
    stale = local.train(tickets(600, 0), model="m")
    assert "adds 'atm', 'card'" in stale["held_back"][0]["message"]


def test_compare_replays_traffic_and_judges_on_what_neither_learnt(local):
    month = Month(local, rows=600)
    local.train(payments(2000, 0), model="m", fields={"risk": "ignored"}, promote=False)
    worse = [one["label"] for one in local.predict("m", month.records, version=2)["predictions"]]
    agreement = np.mean(np.equal(worse, [one["label"] for one in month.answers]))
    replay = local.get("/models/m/compare?version=2&against=live").json()
    assert (replay["records"], replay["outcomes"], replay["accuracy"]) == (600, 0, None)
    assert replay["agreement"] == pytest.approx(agreement, abs=1e-5)
    assert replay["changes"][0] | {"count": 0} == {"from": True, "to": False, "count": 0}
    assert sum(one["count"] for one in replay["changes"]) == round(600 * (1 - agreement))

    month.report("all")
    replay = local.get("/models/m/compare?version=2").json()
    accuracy = replay["accuracy"]
    assert (replay["outcomes"], codes(replay)) == (600, [])
    assert accuracy["against"] == pytest.approx(month.right.mean(), abs=1e-5)
    assert 0.01 < accuracy["margin"] < accuracy["against"] - accuracy["version"]
    local.train([], model="m", add=True, promote=False)
    assert local.get("/models/m/compare?version=3").json()["accuracy"] is None
    assert month.period()["predictions"] == 600


def test_a_version_that_lacks_what_live_has_is_held_back(local):
    def held(reply):
        return [one["code"] for one in reply["held_back"]]

    plain = local.train(payments(500, 0), model="plain")
    assert "sure" in local.train(payments(2000, 0), model="m", target_accuracy=0.9)
    assert held(local.train(payments(2000, 1), model="m", target_accuracy=0.9999)) == [
        "feature_lost"
    ]
    bundle = local.get(f"/models/plain/versions/{plain['version']}/export").content
    assert "feature_lost" in held(local.post("/models/m/import", data=bundle).json())
    assert held(local.train(payments(2000, 1), model="m", target_accuracy=None)) == []
