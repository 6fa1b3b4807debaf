"""Versions, aliases and promotion, on each database."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from tests.support import QUICK, XOR, codes, customers, problem, unique_name

RECORD = {"age": 25, "plan": "free", "spend": 10}


def test_every_worker_follows_at_once(store):
    model = unique_name()
    for number in (1, 2, 3):
        assert store.train(XOR, model=model)["version"] == number
        assert {store.predict(model, XOR)["version"] for _ in range(12)} == {number}
    store.point(model, 1)
    assert {store.predict(model, XOR)["version"] for _ in range(12)} == {1}
    store.request("DELETE", f"/models/{model}")
    assert {
        store.post("/predict", {"model": model, "records": XOR}).status_code for _ in range(12)
    } == {404}


def test_a_models_life(store):
    model = f"模型-{unique_name()}"
    path = f"/models/{model}"
    first = store.train(XOR, model=model)
    assert not store.train(XOR, model=model, promote=False)["promoted"]
    stored = store.get(f"{path}/versions/live").json()
    assert stored.pop("history")[0].keys() == {"epoch", "loss", "held_out_loss"}
    assert stored == first

    assert store.point(model, 2, "canary").json() == {
        "model": model,
        "alias": "canary",
        "version": 2,
    }
    assert store.predict(model, XOR, version="canary")["version"] == 2
    assert store.get(path).json()["aliases"] == {"canary": 2, "live": 1}
    problem(store.point(model, 9), 404, "version_not_found")
    problem(store.point(model, 1, "7"), 422, "invalid_option")
    problem(store.request("DELETE", f"{path}/versions/2"), 409, "version_in_use")
    for part in ("/aliases/canary", "/versions/2", ""):
        assert store.request("DELETE", path + part).status_code == 204
        assert store.request("DELETE", path + part).status_code == 404
    assert store.train(XOR, model=model)["version"] == 3


def test_paging(store):
    made = {store.train(XOR)["model"] for _ in range(3)}
    names, after = [], None
    while True:
        page = store.get("/models", params={"limit": 2, "after": after}).json()
        names += [entry["name"] for entry in page["models"]]
        if (after := page["next"]) is None:
            break
    assert made <= set(names)
    assert len(names) == len(set(names))


def test_simultaneous_trainings_get_distinct_versions(store):
    model = unique_name()
    with ThreadPoolExecutor(20) as pool:
        versions = pool.map(lambda _: store.train(XOR, model=model)["version"], range(20))
        assert sorted(versions) == list(range(1, 21))


def shuffled_labels(records):
    labels = np.random.default_rng(0).permutation([record["label"] for record in records]).tolist()
    return [{**record, "label": label} for record, label in zip(records, labels, strict=True)]


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda records: records[:60], "under half"),
        (shuffled_labels, "clearly worse"),
        (lambda records: [{**one, "label": str(one["label"])} for one in records], "classes"),
    ],
)
def test_a_harmful_version_does_not_go_live(service, change, reason):
    model = service.train(customers())["model"]
    held = service.train(change(customers(seed=1)), model=model)
    assert not held["promoted"]
    assert reason in held["warnings"][-1]["message"]
    assert service.predict(model, [RECORD])["version"] == 1
    assert service.train(customers(seed=2), model=model)["promoted"]
    assert service.train(change(customers(seed=1)), model=model, promote=True)["promoted"]


def test_a_changed_kind_or_a_newly_required_field_does_not_go_live(service):
    model = service.train(customers())["model"]
    (objection,) = service.train(customers(), model=model, fields={"age": "categorical"})[
        "held_back"
    ][:1]
    assert "now categorical" in objection["message"]
    other = service.train([{**one, "new": one["age"] % 5} for one in customers()])["model"]
    packed = service.get(f"/models/{other}/versions/1/export").content
    (objection,) = service.post(f"/models/{model}/import", data=packed).json()["held_back"]
    assert "requires the field 'new'" in objection["message"]


def test_the_default_model_is_always_promoted(service):
    for records in (customers(), XOR):
        assert service.post("/train", {**QUICK, "records": records}).json()["promoted"]


def test_a_bundle_moves_between_services(service, store, churn_with_rules):
    bundle = service.get(f"/models/{churn_with_rules}/versions/live/export").content
    model = unique_name()
    assert store.post(f"/models/{model}/import", data=bundle).status_code == 201
    options = {"explain": True, "using": "rules"}
    assert (
        store.predict(model, [RECORD], **options)["predictions"]
        == service.predict(churn_with_rules, [RECORD], **options)["predictions"]
    )
    problem(store.post(f"/models/{model}/import", data=bundle[:-9]), 422, "invalid_bundle")
    assert len(store.get(f"/models/{model}").json()["versions"]) == 1


def test_evaluate(service, churn):
    path, records = f"/models/{churn}/versions/live/evaluate", customers(500, seed=3)
    steady = service.post(path, {"records": records}).json()
    assert steady["metrics"]["accuracy"] > 0.95
    assert not any(entry["drifted"] for entry in steady["drift"])

    moved = service.post(
        path, [{"age": one["age"] + 40, "plan": "gold", "spend": None} for one in records]
    ).json()
    drift = {entry["field"]: entry for entry in moved["drift"]}
    assert "metrics" not in moved
    assert all(entry["drifted"] for entry in drift.values())
    assert (drift["plan"]["new_categories"], drift["spend"]["missing_rate"]) == (["gold"], 1)

    strange = service.post(path, [{**RECORD, "label": "maybe"}, {**RECORD, "label": True}]).json()
    assert (strange["metrics"]["accuracy"], codes(strange)) == (0.5, ["unknown_labels"])
