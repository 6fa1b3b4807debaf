"""A nightly job's retrains, with default settings."""

import subprocess

import numpy as np
import pytest

from tests.support import BPSERVE, QUICK, as_csv, clean_environment, codes, customers, problem


def churners(rows=1200, seed=0, noise=1.0):
    rng = np.random.default_rng(seed)
    tenure, calls = rng.integers(1, 60, rows), rng.poisson(2, rows)
    left = calls - tenure / 10 + noise * rng.logistic(size=rows) > 0
    cells = zip(
        tenure.tolist(), calls.tolist(), rng.normal(size=rows).round(3), left.tolist(), strict=True
    )
    return [dict(zip(("tenure", "calls", "spend", "label"), row, strict=True)) for row in cells]


def changed(records, **makers):
    return [one | {name: make(one) for name, make in makers.items()} for one in records]


def held(version):
    assert version["promoted"] == (not version["held_back"])
    return [one["code"] for one in version["held_back"]]


LEAKS = {
    "filled in afterwards": lambda one: (
        f"2026-03-{one['tenure'] % 28 + 1:02}" if one["label"] else None
    ),
    "a copy": lambda one: "gone" if one["label"] else "here",
    "an amount": lambda one: one["tenure"] * 3.5 * one["label"],
}


@pytest.fixture
def live(service):
    return service.train(churners())["model"]


@pytest.mark.parametrize("leak", LEAKS.values(), ids=LEAKS)
def test_a_leak_is_named_and_held_back_and_its_removal_goes_live(service, live, leak):
    records = changed(churners(seed=1), closed=leak)
    version = service.train(records, model=live)
    (warning,) = (one["message"] for one in version["warnings"] if one["code"] == "likely_leak")
    assert "'closed'" in warning
    assert 70 < float(warning.split("accuracy is ")[1].split("%")[0]) < 88
    assert held(version) == ["likely_leak"]
    for repair, options in ((churners(seed=1), {}), (records, {"fields": {"closed": "ignored"}})):
        service.point(live, version["version"])
        assert held(service.train(repair, model=live, **options)) == []


def test_swapped_labels_disagree_even_on_the_same_rows(service, live):
    for seed in (0, 1):
        swapped = changed(churners(seed=seed), label=lambda one: not one["label"])
        assert "labels_disagree" in held(service.train(swapped, model=live))


def test_two_swapped_classes_among_many_disagree(service):
    def records(seed, names):
        xs = np.random.default_rng(seed).uniform(0, 6, 900)
        return [{"x": x, "label": names[int(x)]} for x in xs.tolist()]

    model = service.train(records(0, "abcdef"))["model"]
    assert "labels_disagree" in held(service.train(records(1, "abcdfe"), model=model))


def test_harder_rows_go_live_and_are_compared_on_rows_that_live_never_saw(service):
    easy = churners(noise=0.2)
    first = service.train(easy)
    version = service.train(easy[:300] + churners(seed=1, noise=2), model=first["model"])
    assert version["metrics"]["accuracy"] < first["metrics"]["accuracy"] - 0.1
    assert held(version) == []
    comparison = version["comparison"]
    assert comparison["rows"] == pytest.approx(0.8 * version["metrics"]["rows"], rel=0.1)
    assert comparison["live"]["accuracy"] == pytest.approx(
        comparison["candidate"]["accuracy"], abs=0.04
    )


@pytest.mark.parametrize("seed", [0, 1], ids=["same rows", "new rows"])
def test_a_worse_version_is_held_back(service, live, seed):
    records = churners(seed=seed)
    assert "worse_than_live" in held(
        service.train(records, model=live, fields={"tenure": "ignored"})
    )
    lacking = [{**one, "tenure": None} for one in records]
    assert "worse_than_live" in held(service.train(lacking, model=live))


def test_options_and_kinds_are_inherited_until_null(service):
    def records(seed):
        return changed(churners(seed=seed), left=lambda one: one["label"], label=lambda one: None)

    options = {"target": "left", "decision": {"positive": True, "flag_rate": 0.1}, **QUICK}
    options |= {"split": {"time": "spend"}, "fields": {"label": "ignored"}}
    first = service.train(changed(records(0), calls=lambda one: f"c{one['calls']}"), **options)
    text = as_csv(records(1)).replace("label", "other")
    path, csv = f"/train?model={first['model']}", {"Content-Type": "text/csv"}
    second = service.post(path, data=text, headers=csv).json()
    assert second["options"] == {key: first["options"][key] for key in options if key != "fields"}
    assert second["fields"][1]["kind"] == "categorical"
    third = service.post(f"{path}&decision=null&fields=null", data=text, headers=csv).json()
    assert ("decision" in third, third["fields"][1]["kind"]) == (False, "numeric")
    refused = service.post(path, data=text.replace("spend", "cost"), headers=csv)
    assert '"split" was inherited' in problem(refused, 422, "unknown_field")["detail"]


def test_a_new_field_goes_live_and_old_callers_keep_good_answers(service, live):
    records = changed(churners(seed=1), years=lambda one: one["tenure"] / 12)
    version = service.train(records, model=live)
    assert (held(version), version["fields"][-1]["required"]) == ([], False)
    fresh = churners(seed=2)
    answers = [one["label"] for one in service.predict(live, fresh)["predictions"]]
    assert np.mean(np.equal(answers, [one["label"] for one in fresh])) > 0.78
    assert service.post(f"/invocations?model={live}", {"inputs": [[3, 5, 0.1]]}).json() == {
        "predictions": [True]
    }


def test_a_new_class_is_named_and_can_be_allowed(service):
    def records(classes):
        return changed(customers(), label=lambda one: f"c{min(one['age'] // 10, classes)}")

    model = service.train(records(6))["model"]
    (objection,) = service.train(records(7), model=model)["held_back"]
    assert objection == {
        "code": "classes_changed",
        "message": "Its classes differ from live's: it adds 'c7'.",
    }
    assert held(service.train(records(7)[:100], model=model, allow=["classes_changed"])) == [
        "too_few_rows"
    ]
    assert service.train(records(7), model=model, allow=["classes_changed"])["promoted"]


def test_the_command_exits_with_3_when_held_back(server):
    live = server.train(churners())["model"]
    command = [BPSERVE, "train", "-", "--model", live, "--url", server.url]
    ended = subprocess.run(
        command,
        input=as_csv(churners(200)),
        env=clean_environment(),
        capture_output=True,
        text=True,
    )
    assert (ended.returncode, "too_few_rows" in ended.stdout) == (3, True)


def test_moves_are_recorded_and_an_origin_survives_export(service, live):
    service.train(churners(seed=1), model=live)
    service.point(live, 1)
    service.point(live, 2, "stable")
    service.request("DELETE", f"/models/{live}/aliases/stable")
    history = service.get(f"/models/{live}").json()["history"]
    moves = [(one["alias"], one["previous"], one["version"]) for one in history]
    assert moves == [
        ("live", None, 1),
        ("live", 1, 2),
        ("live", 2, 1),
        ("stable", None, 2),
        ("stable", 2, None),
    ]
    source = f"/models/{live}/versions/2"
    origin = {"model": live, "version": 2, "created_at": service.get(source).json()["created_at"]}
    for name in (f"{live}-a", f"{live}-b"):
        copy = service.post(f"/models/{name}/import", data=service.get(f"{source}/export").content)
        assert (copy.json()["origin"], "not_promoted" in codes(copy.json())) == (origin, False)
        source = copy.headers["Location"]
