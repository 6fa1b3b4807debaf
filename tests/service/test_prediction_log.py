"""Remembered records are not lost or changed, and one caller cannot spoil them for others."""

import threading
from concurrent.futures import ThreadPoolExecutor
from functools import reduce

import pytest
import sqlalchemy as sa

from bpserve.service.store.prediction_log import predictions
from tests.support import as_csv, codes, customers, eventually, problem, unlabelled, with_ids

CSV = {"Content-Type": "text/csv"}
REMEMBER = {"remember": {"id_field": "ref"}}


@pytest.fixture
def kept(local):
    local.train(with_ids(customers(200)), model="m", **REMEMBER)
    return local


def report(service, *outcomes):
    return service.post("/models/m/outcomes", {"outcomes": list(outcomes)})


def periods(service, model="m"):
    return service.get(f"/models/{model}/performance").json()["periods"]


def look_up(service, record_id):
    return service.get("/models/m/record", params={"id": record_id})


def test_scoring_the_same_customers_again_changes_no_training_row(kept):
    kept.predict("m", unlabelled(with_ids(customers(200, seed=1))))
    trained, scored = look_up(kept, "r/3").json()["events"]
    assert (trained["record"], scored["outcome"]) == (with_ids(customers(200))[3], None)
    version = kept.train([], model="m", add=True)
    assert (version["rows"], version["comparison"]["rows"]) == (200, 0)


def test_live_and_a_candidate_share_the_outcomes_in_any_format(kept):
    kept.train(with_ids(customers(200)), model="m", promote=False)
    fresh = with_ids(customers(50, seed=1), 200)
    kept.predict("m", unlabelled(fresh))
    turned = [dict(reversed(one.items())) for one in fresh]
    assert kept.post("/predict?model=m&version=2", data=as_csv(turned), headers=CSV).ok
    report(kept, *fresh)
    assert [(one["version"], one["outcomes"]) for one in periods(kept)] == [(1, 50), (2, 50)]
    assert look_up(kept, "r/200").json()["version"] == 1
    assert kept.train([], model="m", add=True)["rows"] == 250


def test_a_gap_in_a_file_withdraws_nothing(kept):
    kept.predict("m", [{"ref": ref, "age": 30, "plan": "pro"} for ref in "ab"])
    report(kept, {"id": "a", "label": True})
    receipt = kept.post("/models/m/outcomes", data="id,label\na,\nb,true\n", headers=CSV).json()
    assert ([one["line"] for one in receipt["errors"]], periods(kept)[0]["outcomes"]) == ([2], 2)
    problem(report(kept, {"id": "a"}), 422, "unknown_field")
    problem(report(kept, {"id": "a", "label": True, "at": "soon"}), 422, "invalid_records")
    report(kept, {"id": "a", "label": None})
    assert periods(kept)[0]["outcomes"] == 1


def test_outcomes_that_could_go_astray_are_refused_or_named(local):
    local.train(
        [one | {"label": int(one["label"])} for one in with_ids(customers(99))],
        model="m",
        **REMEMBER,
    )
    local.predict("m", [{"ref": "a", "age": 30, "plan": "pro"}])
    today = look_up(local, "a").json()["created_at"][:10]
    assert codes(report(local, {"id": "a", "label": 1, "at": "2020-01-01"}).json()) == [
        "no_earlier_row"
    ]
    assert codes(report(local, {"id": "a", "ref": "a", "label": 1, "at": today}).json()) == []
    for slip in ({"ref": "b", "label": 0}, {"label": 0.5}, {"label": "N/A"}):
        problem(report(local, {"id": "a", **slip}), 422, "invalid_records")
    assert look_up(local, "a").json()["outcome"] == 1


def test_a_repeated_request_is_kept_once_and_a_declined_one_never(local):
    local.train(customers(100), model="m", remember=True)

    def ids(records, key, **options):
        body = {"model": "m", "records": records, **options}
        reply = local.post("/predict", body, headers={"Idempotency-Key": key}).json()
        return [one.get("id") for one in reply["predictions"]]

    many = customers(5) * 2500  # more than one transaction takes
    assert ids(many, "a") == ids(many, "a") != ids(many, "b")
    assert ids(many[:1], "a") != ids(many[1:2], "a")
    assert ids(many[:1], "c", remember=False) == [None]
    assert periods(local)[0]["predictions"] == 25_002


def test_a_commit_that_is_cut_off_is_not_stored_twice(kept, monkeypatch):
    append, seen = predictions.append, []

    def commit_and_fail(connection, *arguments):
        append(connection, *arguments)
        seen.append(arguments)
        if len(seen) == 1:
            connection.commit()
            raise sa.exc.OperationalError("COMMIT", None, OSError())

    monkeypatch.setattr(predictions, "append", commit_and_fail)
    kept.predict("m", customers(3))
    assert (periods(kept)[0]["predictions"], len(seen)) == (3, 2)


def test_ids_and_labels_come_back_from_a_csv_reply(local):
    records = [{**one, "label": "+" if one["label"] else "-x"} for one in with_ids(customers(100))]
    local.train(records, model="m", **REMEMBER)
    scored = [{"ref": ref, "age": 30, "plan": "pro"} for ref in ("-Nx3", "=A1", "'@b", "-5")]
    sheet = local.post(
        "/predict", {"model": "m", "records": scored}, headers={"Accept": "text/csv"}
    )
    assert "'-Nx3" in sheet.text
    receipt = local.post("/models/m/outcomes", data=sheet.content, headers=CSV).json()
    assert (receipt["stored"], receipt["warnings"]) == (4, [])
    assert periods(local)[0]["metrics"]["accuracy"] == 1


def test_a_long_id_is_refused_and_a_doubled_slash_erases_nothing(kept):
    records = [{"ref": ref, "age": 30, "plan": "pro"} for ref in ("42", "x" * 501)]
    refused = problem(
        kept.post("/predict", {"model": "m", "records": records}), 422, "invalid_records"
    )
    assert (refused["errors"][0]["record"], refused["errors"][0]["field"]) == (1, "ref")
    assert "error" in kept.predict("m", records, on_error="record")["predictions"][1]
    for path, status in (("records//42", 404), ("records?id=42", 422), ("record", 422)):
        assert kept.request("DELETE", f"/models/m/{path}").status_code == status
    assert (look_up(kept, "42").ok, periods(kept)[0]["predictions"]) == (True, 1)


@pytest.mark.parametrize("path", ["record?id=r/205", "records"])
def test_a_queued_retrain_does_not_bring_erased_records_back(kept, path):
    kept.holds_jobs = True
    job = kept.submit(with_ids(customers(300)), model="m", promote=True)
    kept.request("DELETE", f"/models/m/{path}")
    assert kept.run(job)["status"] == "succeeded"
    listed = kept.get("/models/m/records?limit=1000").json()["records"]
    assert (look_up(kept, "r/205").status_code, len(listed)) == (404, 299 * (path != "records"))


def test_an_outcome_reported_during_a_retrain_is_kept(kept):
    kept.holds_jobs = True
    job = kept.submit(records := with_ids(customers(200)), model="m", promote=True)
    report(kept, {"id": "r/0", "label": not records[0]["label"]})
    kept.run(job)
    assert look_up(kept, "r/0").json()["outcome"] is not records[0]["label"]


def test_two_adds_take_turns(kept):
    kept.holds_jobs = True
    first, second = (
        kept.submit(with_ids(customers(100, seed=n), 200 * n), model="m", add=True) for n in (1, 2)
    )
    later = threading.Thread(target=kept.run, args=[second])
    later.start()
    eventually(
        lambda: (
            (kept.get(f"/jobs/{second}").json()["progress"] or {}).get("stage", "reading")
            != "reading"
        )
    )
    kept.run(first)
    later.join()
    results = [kept.get(f"/jobs/{job}").json()["result"] for job in (first, second)]
    assert [(one["rows"], one["promoted"]) for one in results] == [(300, True), (400, True)]


def test_outcomes_keep_to_the_limits(open_local):
    local = open_local(max_classes=10, max_remembered_bytes=200_000)
    local.train(
        [{**one, "label": one["plan"]} for one in with_ids(customers(100))], model="m", **REMEMBER
    )
    wrong_column = [{"id": f"r/{at}", "label": f"name {at}"} for at in range(100)]
    assert "MAX_CLASSES" in problem(report(local, *wrong_column), 422, "limit_exceeded")["detail"]
    assert look_up(local, "r/0").json()["outcome"] in ("free", "pro", "team")
    statuses = [report(local, one).status_code for one in wrong_column[:9]]
    assert statuses == [200] * 7 + [422] * 2
    assert report(local, {"id": "r/0", "label": None}, {"id": "r/50", "label": "NAME 1"}).ok
    assert look_up(local, "r/50").json()["outcome"] == "name 1"
    assert report(local, wrong_column[9]).ok

    unknown = [{"id": f"u{at}", "label": "pro"} for at in range(120)]
    assert report(local, *unknown[:60]).json()["stored"] == 60
    assert (
        "REMEMBERED_BYTES" in problem(report(local, *unknown[60:]), 422, "limit_exceeded")["detail"]
    )
    receipt = report(local, *unknown[60:], {"id": "r/60", "label": "pro"}).json()
    assert (receipt["stored"], codes(receipt)) == (1, ["limit_exceeded"])


def test_stray_keys_spoil_no_retrain_but_a_common_key_is_learnt(kept):
    fresh = with_ids(customers(60, seed=1), 200)
    deep = reduce(lambda inner, _: {"a": inner}, range(30), 1)
    strays = [{"debug": True}, {"trace": deep}, {"x": {"y": 1}, "Label": "?"}]
    for one, stray in zip(unlabelled(fresh), strays * 2, strict=False):
        kept.predict("m", [one | stray])
    report(kept, *fresh[:6])
    version = kept.train([], model="m", add=True)
    assert [one["name"] for one in version["fields"]] == ["ref", "age", "plan", "spend"]
    assert (version["held_back"], "stray_keys" in codes(version)) == ([], True)
    kept.predict("m", [one | {"region": "ns"[at % 2]} for at, one in enumerate(fresh[6:])])
    report(kept, *fresh)
    assert kept.train([], model="m", add=True)["fields"][-1]["name"] == "region"
    assert kept.get("/models/m/compare?version=1").json()["records"] == 60


def test_a_record_with_no_id_to_be_found_harms_no_neighbour(server):
    records = [{**one, "order": {"ref": at}} for at, one in enumerate(customers(100))]
    model = server.train(records, remember={"id_field": "order.ref"})["model"]
    deep = reduce(lambda inner, _: {"a": inner}, range(30), 1)
    orders = [{"ref": "good"}, deep, {"ref": "x" * 600}] * 30

    def post(order):
        return server.post("/predict", {"model": model, "records": [records[0] | {"order": order}]})

    with ThreadPoolExecutor(16) as pool:
        replies = list(pool.map(post, orders))
    assert [one.status_code for one in replies] == [200, 200, 422] * 30
    assert replies[0].json()["predictions"][0]["id"] == "good"
    assert periods(server, model)[0]["predictions"] == 60


def test_any_worker_sees_a_prediction_at_once(store):
    model = store.train(customers(100), remember=True)["model"]
    for count in range(1, 16):
        store.predict(model, customers(1))
        assert periods(store, model)[0]["predictions"] == count


def test_a_withdrawn_outcome_lets_its_prediction_expire(local):
    local.train(with_ids(customers(100)), model="m", remember={"id_field": "ref", "days": 1e-6})
    report(local, {"id": "a", "label": True})
    local.predict("m", [{"ref": "a", "age": 30, "plan": "pro"}])
    assert look_up(local, "a").json()["outcome"] is True
    report(local, {"id": "a", "label": None})
    eventually(lambda: look_up(local, "a").status_code == 404)
    assert periods(local)[0]["predictions"] == 1
