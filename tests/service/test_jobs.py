"""Training jobs, on each database."""

import pytest

from tests.support import ENDLESS, QUICK, XOR, as_csv, customers, eventually, problem, unique_name


def test_a_slow_job_answers_202_shows_progress_and_can_be_cancelled(store):
    reply = store.post("/train?wait=0.2", {"records": customers(), **ENDLESS})
    assert reply.status_code == 202
    path = reply.headers["Location"]
    progress = eventually(
        lambda: (
            (job := store.get(path).json())["progress"]
            and "seconds_left" in job["progress"]
            and job["progress"]
        )
    )
    assert progress["stage"] == "training"
    assert progress["epoch"] > 0
    assert progress["loss"] > 0
    assert [job["id"] for job in store.get("/jobs?status=running").json()["jobs"]] == [
        reply.json()["id"]
    ]
    queued = store.submit(XOR)
    for job in (f"/jobs/{queued}", path):
        assert store.request("DELETE", job).json()["status"] == "cancelled"
    done = store.job(store.submit(XOR), "succeeded")
    assert done["result"]["version"] == 1
    assert store.get(f"/jobs/{queued}").json()["result"] is None
    problem(store.request("DELETE", f"/jobs/{done['id']}"), 409, "job_finished")


def test_a_job_that_fails_on_its_data_keeps_the_problem(store):
    reply = store.post("/train", {"records": [{"x": 1, "label": "a\0"}]})
    assert store.job(reply.headers["X-Job-ID"], "failed")["error"] == problem(
        reply, 422, "one_class"
    )


def test_a_diverged_run_is_not_stored(store):
    model = unique_name()
    problem(
        store.post("/train", {"model": model, "records": XOR, "params": {"learning_rate": 1e9}}),
        422,
        "diverged",
    )
    problem(store.get(f"/models/{model}"), 404, "model_not_found")


def test_idempotency_key(store):
    body, headers = {"model": unique_name(), "records": XOR}, {"Idempotency-Key": unique_name()}
    first, second = (store.post("/train", body, headers=headers) for _ in range(2))
    assert (second.status_code, second.json()) == (201, first.json())
    problem(
        store.post("/train", {**body, "seed": 1}, headers=headers), 422, "idempotency_key_reused"
    )


def test_a_rollback_outranks_a_job_submitted_before_it(store):
    model = store.train(XOR)["model"]
    blocker = store.submit(XOR, **ENDLESS)
    job = store.submit(XOR, model=model)
    store.point(model, 1)
    store.request("DELETE", f"/jobs/{blocker}")
    result = store.job(job, "succeeded")["result"]
    assert not result["promoted"]
    assert "moved live" in result["warnings"][-1]["message"]


def test_jobs_are_paged(store):
    ids = [store.job(store.submit(XOR), "succeeded")["id"] for _ in range(3)]
    first = store.get("/jobs?limit=2").json()
    second = store.get(f"/jobs?limit=1&after={first['next']}").json()
    assert [job["id"] for job in first["jobs"] + second["jobs"]] == ids[::-1]


def test_file_bodies_take_options(server):
    text = as_csv(customers()).replace("label", "left")
    by_query = server.post(
        "/train?target=left&params.hidden_layers=[5]&params.epochs=2&fields.age=ignored",
        data=text,
        headers={"Content-Type": "text/csv"},
    ).json()
    assert (by_query["network"]["hidden_layers"], by_query["fields"][0]["kind"]) == ([5], "ignored")
    parts = {"file": ("rows.csv", text), "options": (None, '{"target": "left", "recipe": "fast"}')}
    assert server.post("/train", files=parts).json()["rows"] == 400


@pytest.mark.parametrize("rows", [4, 40_000], ids=["checked at once", "checked by the trainer"])
def test_an_unknown_key_suggests_the_nearest(server, rows):
    reply = server.post("/train", {"records": XOR * (rows // 4), "params": {"epoks": 3}})
    assert "'epochs'" in problem(reply, 422, "unknown_key")["detail"]


@pytest.mark.slow
def test_time_limit_queue_bound_and_expiry(database_url, start):
    server = start(
        database_url=database_url, max_job_seconds=3, max_queued_jobs=1, job_retention_seconds=3
    )
    slow = server.submit(XOR, **ENDLESS)
    server.job(slow, "running")
    waiting = server.submit(XOR, params={"epochs": 1})
    refused = server.post("/train", {"records": XOR})
    problem(refused, 429, "queue_full")
    assert int(refused.headers["Retry-After"]) > 0
    assert server.job(slow, "failed")["error"]["code"] == "time_limit"
    model = server.job(waiting, "succeeded")["model"]
    eventually(lambda: server.get("/jobs").json()["jobs"] == [])
    assert server.predict(model, XOR)["version"] == 1


@pytest.mark.slow
def test_records_leave_the_disk_and_never_reach_the_log(start):
    server = start(api_key="the-key", log_every_request=True)
    records = [{**one, "note": f"secret-{at}"} for at, one in enumerate(customers(20_000))]
    model = server.train(records, **QUICK)["model"]
    server.post("/predict", {"model": model, "records": [{"age": "secret-1"}]})

    def traces():
        files = [path for path in server.folder.rglob("*") if path.is_file()]
        return [
            path
            for path in files
            if any(word in path.read_bytes() for word in (b"secret-", b"the-key"))
        ]

    eventually(lambda: not traces())
