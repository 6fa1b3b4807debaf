"""Models that remember, on each database."""

import io
import json
import signal

import pytest

from bpserve.client import Client, StatusError
from bpserve.models.export import bundle
from bpserve.service.store.prediction_log import predictions
from tests.support import (
    QUICK,
    as_csv,
    codes,
    customers,
    eventually,
    fit,
    problem,
    unique_name,
    unlabelled,
    with_ids,
)

CSV = {"Content-Type": "text/csv"}


@pytest.fixture
def client(store):
    with Client(store.url) as opened:
        yield opened


@pytest.fixture
def model(store):
    return store.train(with_ids(customers()), remember={"id_field": "ref"})["model"]


def test_outcomes_give_real_figures_and_a_retrain(store, client, model):
    fresh = with_ids(customers(300, seed=1), 400)
    answers = client.predict(unlabelled(fresh), model=model)["predictions"]
    assert [one["id"] for one in answers] == [one["ref"] for one in fresh]
    wrong = [{"id": one["ref"], "label": not one["label"]} for one in fresh[:200]]
    assert client.outcomes(wrong, model)["stored"] == 200
    client.outcomes(io.BytesIO(as_csv(fresh[:200]).encode()), model)  # which replaces those

    expected = client.evaluate(fresh[:200], model)["metrics"]
    for by in ("day", "week", "month"):
        (period,) = client.performance(model, by)["periods"]
        assert (period["version"], period["predictions"], period["outcomes"]) == (1, 300, 200)
        assert period["metrics"]["confusion"] == expected["confusion"]
        assert period["metrics"]["roc_auc"] == pytest.approx(expected["roc_auc"], abs=0.01)
    psi = [one["psi"] for one in client.evaluate(fresh, model)["drift"]]
    assert [one["psi"] for one in period["drift"]] == pytest.approx(psi, abs=1e-4)
    gauge = f'bpserve_outcome_accuracy{{model="{model}",version="1"}} {expected["accuracy"]}'
    assert gauge in client.metrics()

    unsure = [max(one["probabilities"].values()) for one in client.records(model, "unsure")]
    assert (len(unsure), unsure) == (100, sorted(unsure))
    assert len({one["id"] for one in client.records(model)}) == 700

    more = fresh[190:210] * 2
    assert client.train(more, model=model, add=True)["rows"] == 610
    assert client.train(model=model, add=True)["rows"] == 610
    stored = client.record(model, "r/400", explain=True)
    assert (stored["version"], stored["record"], stored["outcome"]) == (
        1,
        unlabelled(fresh)[0],
        fresh[0]["label"],
    )
    assert stored["probabilities"] == answers[0]["probabilities"]
    assert set(stored["contributions"]) == {"age", "plan", "spend"}


def test_an_outcome_may_come_first_and_bad_ones_are_reported(store, client, model):
    outcomes = [{"id": "early", "label": True}, {"id": "r/1", "label": "maybe"}, {"label": True}]
    receipt = client.outcomes(outcomes, model)
    assert (receipt["stored"], receipt["unknown_ids"]) == (1, ["early"])
    assert [(one["record"], one["field"]) for one in receipt["errors"]] == [(1, "label"), (2, "id")]
    with pytest.raises(StatusError, match="wrong type"):
        client.outcomes(outcomes[1:2], model)
    store.predict(model, [{"ref": "early", "age": 20, "plan": "free"}])
    assert client.record(model, "early")["outcome"] is True
    assert client.performance(model)["periods"][0]["metrics"]["accuracy"] == 1


def test_records_that_were_held_back_are_not_learnt_until_promoted(store, client, model):
    swapped = [{**one, "label": not one["label"]} for one in with_ids(customers(seed=1), 400)]
    bad = client.train(swapped, model=model, add=True)
    assert "labels_disagree" in [one["code"] for one in bad["held_back"]]
    assert client.train(model=model, add=True)["rows"] == 400
    client.erase_record(model, "r/400")
    client.promote(model, bad["version"])
    assert client.train(model=model, add=True)["rows"] == 799
    client.train(with_ids(customers(500, seed=2), 1000), model=model, promote=True)
    assert client.train(model=model, add=True)["rows"] == 500


def test_an_erased_record_leaves_the_training_and_the_file(store, client):
    trained, predicted, others = unique_name(), unique_name(), unique_name()
    records = [{**one, "note": others} for one in with_ids(customers())]
    records[7] |= {"ref": trained, "note": trained}
    model = store.train(records, remember={"id_field": "ref"}, fields={"note": "ignored"})["model"]
    for word in (others, predicted, predicted):
        store.predict(model, [{"ref": word, "age": 30, "plan": "pro", "note": word}])
    client.outcomes([{"id": predicted, "label": False}], model)

    assert all(store.holds(word) for word in (trained, predicted, others))
    for word in (trained, predicted):
        client.erase_record(model, word)
        problem(store.get(f"/models/{model}/records/{word}"), 404, "record_not_found")
        assert not store.holds(word)
    assert client.train(model=model, add=True)["rows"] == 399
    client.erase_records(model)
    assert (list(client.records(model)), store.holds(others)) == ([], False)
    problem(store.post("/train", {"model": model, "add": True}), 422, "no_records")


def test_every_protocol_is_remembered_but_not_the_console(server):
    model = server.train(customers(), remember=True)["model"]
    tensor = {"name": "x", "datatype": "BYTES", "shape": [1, 3], "data": [31, "pro", 5]}
    sheet = server.post(
        f"/predict?model={model}",
        data="age;plan;spend;extra\n33;pro;1.234,5;x\n",
        headers=CSV | {"Accept": "text/csv"},
    )
    ids = [
        server.predict(model, [{"age": 30, "plan": "pro"}, {"age": "?!"}], on_error="record")[
            "predictions"
        ][0]["id"],
        server.post(f"/v2/models/{model}/infer", {"inputs": [tensor]}).json()["outputs"][-1][
            "data"
        ][0],
        server.post(f"/invocations?model={model}", {"inputs": [[32, "pro", 5]]}).json()["id"][0],
        sheet.text.splitlines()[1].split(",")[1],
        server.predict(model, [{"age": 34, "plan": "pro"}] * 6000)["predictions"][-1]["id"],
    ]
    stored = [server.get(f"/models/{model}/records/{one}").json()["record"] for one in ids]
    assert [one["age"] for one in stored] == [30, 31, 32, 33, 34]
    assert stored[3] == {"age": 33, "plan": "pro", "spend": 1234.5, "extra": "x"}
    assert server.post(
        f"/console/models/{model}/versions/1", data={"field0": "9", "field1": "pro"}
    ).ok
    assert server.get(f"/models/{model}/performance").json()["periods"][0]["predictions"] == 6004


def test_without_remember_nothing_is_kept(service, churn):
    assert "id" not in service.predict(churn, customers(1))["predictions"][0]
    assert service.get(f"/models/{churn}/records").json() == {"records": [], "next": None}
    outcomes = {"outcomes": [{"id": "a", "label": True}]}
    problem(service.post(f"/models/{churn}/outcomes", outcomes), 409, "not_remembering")
    problem(service.post("/train", {"model": churn, "add": True}), 422, "invalid_option")


def test_a_new_class_is_a_wrong_answer(service):
    records = [{**one, "label": one["plan"]} for one in customers()]
    model = service.train(records, remember=True)["model"]
    (answer,) = service.predict(model, records[:1])["predictions"]
    path = f"/models/{model}"
    receipt = service.post(f"{path}/outcomes", {"outcomes": [{"id": answer["id"], "label": "new"}]})
    assert codes(receipt.json()) == ["new_class"]
    assert service.get(f"{path}/performance").json()["periods"][0]["metrics"]["accuracy"] == 0


def test_a_prediction_expires_unless_it_has_an_outcome(store):
    model = store.train(customers(), remember={"days": 2e-5})["model"]
    first, second = (one["id"] for one in store.predict(model, customers(2))["predictions"])
    store.post(f"/models/{model}/outcomes", {"outcomes": [{"id": first, "label": True}]})
    eventually(lambda: store.get(f"/models/{model}/records/{second}").status_code == 404)
    assert store.get(f"/models/{model}/records/{first}").ok
    assert not store.faults()


def test_writing_goes_on_after_an_unexpected_error(local, monkeypatch, caplog):
    local.service.import_bundle(
        "kept", bundle.dumps(fit(customers(), remember=True, **QUICK)), True
    )
    with monkeypatch.context() as broken:
        broken.setattr(predictions, "append", lambda *_: 1 / 0)
        local.predict("kept", customers(3))
        assert local.get("/models/kept/records").json() == {"records": [], "next": None}
    local.predict("kept", customers(1))
    assert len(local.get("/models/kept/records").json()["records"]) == 1
    assert "could not be stored" in caplog.text
    assert 'bpserve_records_dropped_total{model="kept"} 3.0' in local.get("/metrics").text


@pytest.mark.slow
def test_sigterm_loses_none_and_old_predictions_make_room(start):
    server = start(max_remembered_bytes=100_000)

    def kept(model):
        return server.get(f"/models/{model}/records?limit=1000&order=unsure").json()["records"]

    model = server.train(customers(), remember=True)["model"]
    for _ in range(20):
        server.predict(model, customers(1))
    server.process.send_signal(signal.SIGTERM)
    server.process.wait(20)
    server.start()
    assert len(kept(model)) == 20
    server.predict(model, customers(900))
    eventually(lambda: "BPSERVE_MAX_REMEMBERED_BYTES" in server.log.read_text())
    left = kept(model)
    assert 0 < len(json.dumps([one["record"] for one in left])) < 100_000
    assert f'dropped_total{{model="{model}"}} {920 - len(left)}.0' in server.get("/metrics").text
    refused = server.post("/train", {"records": customers(2000), "remember": True})
    assert "MAX_REMEMBERED_BYTES" in problem(refused, 422, "limit_exceeded")["detail"]


def test_a_swapped_export_cannot_hide_among_good_outcomes(service):
    model = service.train(with_ids(customers()), remember={"id_field": "ref"})["model"]
    scored = with_ids(customers(600, seed=1), 400)
    service.predict(model, unlabelled(scored))
    service.post(f"/models/{model}/outcomes", {"outcomes": scored})
    swapped = [{**one, "label": not one["label"]} for one in customers(200, seed=2)]
    held_back = service.train(swapped, model=model, add=True)["held_back"]
    assert "labels_disagree" in [one["code"] for one in held_back]
