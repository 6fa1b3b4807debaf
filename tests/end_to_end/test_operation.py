"""What an operator relies on: backups, platforms' variables, and a store that has been damaged."""

import gzip
import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import psycopg
import pytest
import sqlalchemy as sa

from bpserve.service.operations.service import Service
from bpserve.service.settings import Settings
from bpserve.service.store.database import Database
from bpserve.service.store.migrating import UnusableDatabaseError
from tests.support import BPSERVE, XOR, clean_environment, eventually, problem, unique_name

pytestmark = pytest.mark.slow


def backup(folder, *arguments, **settings):
    command, environment = [BPSERVE, "backup", *arguments], clean_environment(**settings)
    return subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)


def test_a_backup_taken_during_a_job_restores_and_damage_is_the_servers_fault(start, tmp_path):
    server = start()
    for name in ("whole", "damaged"):
        server.train(XOR, model=name)
    expected = server.predict("whole", XOR)
    job = server.submit(XOR, params={"epochs": 1_000_000})
    server.job(job, "running")
    copy = tmp_path / "bpserve-data" / "bpserve.sqlite"
    copy.parent.mkdir()
    assert backup(server.folder, copy).returncode == 0
    assert copy.stat().st_mode & 0o077 == 0
    refused = backup(server.folder, "bpserve-data/bpserve.sqlite")
    assert "the store itself" in refused.stderr
    server.kill()

    with closing(sqlite3.connect(copy)) as database, database:
        database.execute(
            "UPDATE versions SET bundle = substr(bundle, 1, 200) WHERE model = 'damaged'"
        )
    restored = start(folder=tmp_path, trainers=0)
    assert restored.predict("whole", XOR) == expected
    for reply in (
        restored.post("/predict", {"model": "damaged", "records": XOR}),
        restored.get("/models/damaged/versions/1/export"),
    ):
        assert "Version 1 of 'damaged'" in problem(reply, 500, "damaged_version")["detail"]
    assert "request failed" in restored.log.read_text()


@pytest.mark.parametrize(
    ("settings", "cause"), [({}, "no store"), ({"database_url": "postgresql://a/b"}, "pg_dump")]
)
def test_a_backup_of_nothing_is_refused(tmp_path, settings, cause):
    ended = backup(tmp_path, "copy", **settings)
    assert (ended.returncode, cause in ended.stderr, list(tmp_path.iterdir())) == (1, True, [])


@pytest.mark.parametrize(
    ("variables", "port"),
    [
        ({"BPSERVE_PORT": "tcp://10.0.0.1:80"}, 8000),
        ({"PORT": "9000"}, 9000),
        ({"BPSERVE_PORT": "tcp://10.0.0.1:80", "PORT": "9000"}, 9000),
        ({"BPSERVE_PORT": "7000", "PORT": "9000"}, 7000),
    ],
)
def test_the_port_that_a_platform_sets(monkeypatch, variables, port):
    for name in ("PORT", "BPSERVE_PORT"):
        monkeypatch.setenv(name, variables.get(name, ""))
    assert Settings().port == port


def test_an_outside_reader_holds_up_no_write_and_the_file_shrinks(start):
    server = start()
    store = server.folder / "bpserve-data" / "bpserve.sqlite"
    records = [{**one, "note": f"secret-{at}" * 20} for at, one in enumerate(XOR * 5000)]

    def stored():
        return b"".join(path.read_bytes() for path in store.parent.glob("bpserve.sqlite*"))

    with closing(sqlite3.connect(store, isolation_level=None)) as reader:
        reader.execute("BEGIN")
        reader.execute("SELECT * FROM jobs").fetchall()
        server.train(records, fields={"note": "ignored"})
        eventually(lambda: "a long reader" in server.log.read_text(), seconds=20)
        with closing(sqlite3.connect(store, timeout=5)) as writer:
            writer.execute("BEGIN IMMEDIATE")
    eventually(lambda: b"secret-" not in (content := stored()) and len(content) < 1 << 20)


def test_another_applications_migrations_are_left_alone(tmp_path, database_url):
    database = Database(Settings(data_dir=tmp_path, database_url=database_url))
    with database.engine.begin() as connection:
        connection.exec_driver_sql("CREATE TABLE alembic_version (version_num TEXT)")
        connection.exec_driver_sql("INSERT INTO alembic_version VALUES ('0001')")
        connection.exec_driver_sql("CREATE TABLE jobs (title TEXT)")
    with pytest.raises(UnusableDatabaseError, match="tables called jobs"):
        database.prepare()
    with database.engine.begin() as connection:
        connection.exec_driver_sql("DROP TABLE jobs")
    database.prepare()
    with database.engine.connect() as connection:
        assert connection.exec_driver_sql("SELECT * FROM alembic_version").all() == [("0001",)]
    assert database.answers()
    database.engine.dispose()


def test_a_role_that_could_run_no_job_is_named_at_the_start(tmp_path, postgres_url):
    role = unique_name()
    with psycopg.connect(postgres_url, autocommit=True) as admin:
        admin.execute(f"CREATE ROLE {role} LOGIN PASSWORD 'x'")
        url = sa.make_url(postgres_url).set(username=role, password="x").render_as_string(False)
        database = Database(Settings(data_dir=tmp_path, database_url=url))
        with pytest.raises(UnusableDatabaseError, match="GRANT CREATE"):
            database.prepare()
        database.engine.dispose()
        admin.execute(f"DROP ROLE {role}")


def test_an_old_sqlite_is_named_at_the_start(tmp_path, monkeypatch):
    monkeypatch.setattr(sqlite3, "sqlite_version_info", (3, 34, 1))
    database = Database(Settings(data_dir=tmp_path))
    with pytest.raises(UnusableDatabaseError, match=r"3\.35"):
        database.prepare()
    database.engine.dispose()


def test_a_frozen_database_is_unready(postgres_url, start):
    server = start(database_url=postgres_url, trainers=0)
    with psycopg.connect(postgres_url) as holder:
        holder.execute("LOCK TABLE counters")  # every probe now waits without end
        problem(server.get("/readyz"), 503, "database_unavailable")
    eventually(lambda: server.get("/readyz").ok)


def test_a_deleted_model_leaves_the_metrics(server):
    model = server.train(XOR)["model"]
    server.predict(model, XOR)
    assert model in server.get("/metrics").text
    server.request("DELETE", f"/models/{model}")
    assert model not in server.get("/metrics").text


def test_the_poller_outlives_an_unexpected_error(server, monkeypatch):
    model = server.train(XOR)["model"]
    model_cache = Service(Settings(data_dir=server.folder / "bpserve-data")).model_cache
    polls = []
    monkeypatch.setattr(model_cache, "sync", lambda: polls.append(1) or 1 / (len(polls) - 1))
    model_cache.get(model, "live")
    eventually(lambda: len(polls) > 1, seconds=10)


@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit and /proc")
def test_a_refused_upload_leaves_no_spool_file_open(start):
    server = start(trainers=0, prefix=["prlimit", f"--fsize={2 << 20}"])
    (worker,) = server.children(trainers=False)
    body = b"x" * (5 << 20)
    for sent in (body, gzip.compress(body)):
        problem(server.post("/train", data=sent), 507, "storage_full")
        held = [os.path.realpath(one) for one in Path(f"/proc/{worker.pid}/fd").iterdir()]
        assert not [path for path in held if "/spool/" in path]
