"""What deleting a model, a version or a job leaves behind, on each database."""

import io
import random
import sqlite3
import threading
from contextlib import closing

import pytest
import sqlalchemy as sa
from alembic import command
from alembic.config import Config

from bpserve.client import Client, StatusError
from bpserve.models.formats.source import Source
from bpserve.service.formats.hints import JobHints
from bpserve.service.formats.upload import Upload
from bpserve.service.settings import Settings
from bpserve.service.store import tables
from bpserve.service.store.database import Database
from bpserve.service.store.jobs import Attempt, JobStore
from tests.support import ENDLESS, QUICK, ROOT, XOR, problem, unique_name

# Too large for a web worker to look inside.
PADDED = [{**one, "pad": "x" * 300_000} for one in XOR]


def with_category(word):
    return [{"ward": ward, "label": ward == word} for ward in (word, "other")] * 10


def with_bad_cell(word, **more):
    return [{"dose": dose, "label": dose == 1, **more} for dose in [1, 2] * 10 + [word]]


def assert_gone(store, word):
    assert word not in store.get("/jobs?limit=1000").text
    assert not store.holds(word)


def delete(store, path):
    return store.request("DELETE", path).status_code


def test_deleting_a_model_clears_its_jobs_and_no_others(store):
    model, word = unique_name(), unique_name()
    other = store.job(store.submit(XOR), "succeeded")
    bodies = [
        {"records": with_category(word)},
        {"records": with_bad_cell(word)},
        {"records": with_bad_cell(word, pad="x" * 60_000)},
        {"records": PADDED, "seed": word},
    ]
    replies = [store.post("/train", {"model": model, **QUICK, **body}) for body in bodies]
    paths = [f"/jobs/{reply.headers['X-Job-ID']}" for reply in replies]
    assert all(word in store.get(path).text for path in paths)
    assert store.holds(word)
    assert delete(store, f"/models/{model}") == 204
    assert_gone(store, word)
    assert [store.get(path).json()["status"] for path in paths] == ["succeeded"] + ["failed"] * 3
    assert store.get(f"/jobs/{other['id']}").json() == other


def test_a_model_that_only_ever_failed_can_be_deleted(store):
    model, word = unique_name(), unique_name()
    assert word in store.post("/train", {"model": model, "records": with_bad_cell(word)}).text
    assert [delete(store, f"/models/{model}") for _ in range(2)] == [204, 404]
    assert_gone(store, word)


@pytest.mark.parametrize("records", [XOR, PADDED], ids=["named", "name unread"])
def test_pending_jobs_do_not_bring_a_model_back(store, records):
    model, busy = unique_name(), unique_name()
    running = store.submit(XOR, model=busy, **ENDLESS)
    store.job(running, "running")
    before, other = store.submit(records, model=model), store.submit(records)
    assert delete(store, f"/models/{model}") == 204
    after = store.submit(records, model=model)
    assert delete(store, f"/models/{busy}") == 204
    ends = [store.job(job, "succeeded", "cancelled") for job in (running, before, other, after)]
    assert [job["status"] for job in ends] == ["cancelled"] * 2 + ["succeeded"] * 2
    assert ends[-1]["result"]["version"] == 1


def test_deleting_a_version_clears_the_result_that_repeats_it(store):
    model, word, key = unique_name(), unique_name(), unique_name()
    with Client(store.url) as client:
        kept = client.submit(with_category("a\0"), model=model, **QUICK)["id"]
        options = {"model": model, "promote": False, "idempotency_key": key, **QUICK}
        job = client.submit(with_category(word), **options)["id"]
        client.delete_version(model, client.wait(job)["version"])
        assert_gone(store, word)
        assert client.wait(kept)["version"] == 1
        for ask in (
            lambda: client.wait(job),
            lambda: client.submit(with_category(word), **options),
        ):
            with pytest.raises(StatusError) as raised:
                ask()
            assert (raised.value.status, raised.value.code) == (410, "outcome_deleted")


def test_any_job_can_be_erased(store):
    word = unique_name()
    failed = store.post("/train", {"records": with_bad_cell(word)}).headers["X-Job-ID"]
    refusal = problem(store.request("DELETE", f"/jobs/{failed}"), 409, "job_finished")
    assert "erase=true" in refusal["detail"]
    done = store.job(store.submit(XOR), "succeeded")
    running = store.job(store.submit(with_category(word), **ENDLESS), "running")["id"]
    with Client(store.url) as client:
        for job in (failed, done["id"], running):
            client.erase_job(job)
            problem(store.get(f"/jobs/{job}"), 404, "job_not_found")
            assert delete(store, f"/jobs/{job}?erase=true") == 404
            assert job not in [listed["id"] for listed in client.jobs()]
    assert_gone(store, word)
    assert store.predict(done["model"], XOR)["version"] == store.train(XOR)["version"] == 1


def test_no_copy_stays_where_sqlite_moved_a_row_from(tmp_path):
    database = Database(Settings(data_dir=tmp_path))
    sa.event.listen(database.engine, "connect", lambda db, _: db.execute("PRAGMA synchronous = 0"))
    database.prepare()
    jobs, rng, words = JobStore(database), random.Random(4), {}
    for number in range(60):
        word = f"private{number:03}"
        text = word * rng.choice([3, 10, 40, 150])
        upload = Upload(Source("csv", {}), io.BytesIO(text.encode()), len(text))
        words[jobs.submit(upload, JobHints("m", True), None, 100)] = word
    for job in rng.sample(list(words), 40):
        jobs.fail(Attempt(job, 0), {"detail": words[job] * rng.choice([3, 10, 40, 150])})
    for job in rng.sample(list(words), 60):
        jobs.erase(job)
        assert words[job].encode() not in (tmp_path / "bpserve.sqlite").read_bytes()
    database.engine.dispose()


def test_erasing_waits_for_another_checkpoint(tmp_path):
    database = Database(Settings(data_dir=tmp_path))
    database.prepare()
    jobs = JobStore(database)
    job = jobs.submit(
        Upload(Source("csv", {}), io.BytesIO(b"private"), 7), JobHints("m", True), None, 1
    )
    path = tmp_path / "bpserve.sqlite"
    with (
        closing(sqlite3.connect(path, check_same_thread=False)) as reader,
        closing(sqlite3.connect(path, check_same_thread=False)) as rival,
    ):
        with database.writing() as (connection, _):
            connection.execute(sa.delete(tables.uploads).filter_by(job=job))
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM jobs").fetchall()
        waiting = threading.Thread(target=rival.execute, args=["PRAGMA wal_checkpoint(TRUNCATE)"])
        waiting.start()
        waiting.join(0.05)
        threading.Timer(0.1, reader.rollback).start()
        database.forget_deleted()
        left = [file.name for file in tmp_path.glob("*.sqlite*") if b"private" in file.read_bytes()]
        waiting.join()
    database.engine.dispose()
    assert not left


def test_the_migration_clears_what_earlier_deletions_left(tmp_path, database_url):
    database, config = Database(Settings(data_dir=tmp_path, database_url=database_url)), Config()
    config.set_main_option("script_location", str(ROOT / "service/store/migrations"))
    outcomes = {
        "stored": ("kept", "succeeded", {"model": "kept", "version": 2}, None),
        "version deleted": ("kept", "succeeded", {"model": "kept", "version": 1}, None),
        "failed": ("kept", "failed", None, {"detail": "a cell"}),
        "model deleted": ("gone", "failed", None, {"detail": "a cell"}),
    }
    with database.engine.begin() as connection:
        config.attributes["connection"] = connection
        command.upgrade(config, "0001")
        connection.execute(sa.text("INSERT INTO models VALUES ('kept', 2), ('gone', 1)"))
        version = {"model": "kept", "number": 2, "summary": {}, "document": {}, "bundle": b""}
        connection.execute(sa.insert(tables.versions), version)
        jobs_then = sa.Table("jobs", sa.MetaData(), autoload_with=connection)
        for tick, (job, outcome) in enumerate(outcomes.items()):
            row = dict(zip(("model", "status", "result", "error"), outcome, strict=True))
            row = {key: value for key, value in row.items() if value is not None}
            zeros = dict.fromkeys(("turn", "crashes", "beats", "created_at"), 0)
            connection.execute(sa.insert(jobs_then), {"id": job, "tick": tick, **row, **zeros})
    database.prepare()
    jobs = JobStore(database).page(None, 10)["jobs"]
    database.engine.dispose()
    assert {job["id"] for job in jobs if job["result"] or job["error"]} == {"stored", "failed"}
