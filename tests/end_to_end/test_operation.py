"""What an operator relies on: backups, platforms' variables, and a store that has been damaged."""

import sqlite3
import subprocess
from contextlib import closing

import pytest

from bpserve.service.settings import Settings
from tests.support import BPSERVE, XOR, clean_environment, problem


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
