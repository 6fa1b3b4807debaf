"""The SQL form of the rules, run on each engine and with each way of typing the columns."""

import csv
import json
import shutil
import sqlite3
import subprocess
from contextlib import closing
from datetime import datetime, timedelta

import numpy as np
import psycopg
import pytest

from tests.support import eventually

NAMES = ["the `rate`", "kind", "is_open", "at"]
KINDS = ["o'clock", "back\\slash", "é", "e"]


def orders(rows, seed):
    rng, records = np.random.default_rng(seed), []
    for _ in range(rows):
        rate = None if rng.random() < 0.1 else int(rng.integers(-10, 120)) / 100
        kind = None if rng.random() < 0.1 else KINDS[rng.integers(4)]
        is_open, hours = bool(rng.random() < 0.8), int(rng.integers(48))
        label = "high" if rate is not None and rate >= 0.7 else "late" if hours >= 31 else "plain"
        label = "shut" if not is_open else "odd" if kind in KINDS[:3:2] else label
        label = "back\\" if kind == KINDS[1] and rate is not None and rate < 0.3 else label
        at = (datetime(2024, 1, 1) + timedelta(hours=hours)).isoformat(rng.choice([*"T "]))
        records.append({**dict(zip(NAMES, [rate, kind, is_open, at], strict=True)), "label": label})
    return records


@pytest.fixture(scope="module")
def case(service):
    model = service.train(orders(2000, 0), rules=True, portable=True)["model"]
    records = orders(600, 1)
    answers = service.predict(model, records, using="rules")["predictions"]

    def sql(dialect):
        query = {"format": "sql", "dialect": dialect}
        return service.get(f"/models/{model}/versions/live/rules", params=query).text

    assert all(name in sql("standard") for name in [*NAMES, "0.7"])
    rows = [[at, *map(record.get, NAMES)] for at, record in enumerate(records)]
    return sql, rows, [answer["label"] for answer in answers]


def first_column(cursor):
    return [row[0] for row in cursor]


@pytest.mark.parametrize("dialect", ["standard", "sqlite"])
@pytest.mark.parametrize("is_imported", [False, True])
def test_sqlite_with_typed_or_imported_columns(case, tmp_path, dialect, is_imported):
    sql, rows, expected = case
    with closing(sqlite3.connect(tmp_path / "db")) as database:
        if is_imported:
            if not shutil.which("sqlite3"):
                pytest.skip("no sqlite3 shell")
            with (tmp_path / "t.csv").open("w", newline="", encoding="utf-8") as file:
                csv.writer(file).writerows([["n", *NAMES], *rows])
            subprocess.run(["sqlite3", "db", ".import --csv t.csv t"], cwd=tmp_path, check=True)
        else:
            database.execute('CREATE TABLE t (n, "the `rate`" REAL, kind, is_open INTEGER, at)')
            database.executemany("INSERT INTO t VALUES (?, ?, ?, ?, ?)", rows)
        assert first_column(database.execute(f"SELECT {sql(dialect)} FROM t")) == expected


def test_sqlite_gives_no_class_for_a_misnamed_column(case):
    row = "SELECT 0.5 AS rate, 'e' AS kind, 1 AS is_open, '2024-01-01' AS at"
    with closing(sqlite3.connect(":memory:")) as database:
        assert first_column(database.execute(f"SELECT {case[0]('standard')} FROM ({row})")) == [
            None
        ]
        with pytest.raises(sqlite3.OperationalError, match="no such column"):
            database.execute(f"SELECT {case[0]('sqlite')} FROM ({row})")


@pytest.mark.parametrize(
    ("number", "moment"), [("real", "timestamptz"), ("float8", "timestamp"), ("numeric", "text")]
)
def test_postgresql_in_another_time_zone(case, postgres_url, number, moment):
    sql, rows, expected = case
    with psycopg.connect(postgres_url) as database:
        columns = f'n int, "the `rate`" {number}, kind text, is_open bool, at {moment}'
        database.execute(f"SET TIME ZONE 'UTC'; CREATE TABLE t ({columns})")
        database.cursor().executemany("INSERT INTO t VALUES (%s, %s, %s, %s, %s)", rows)
        database.execute("SET TIME ZONE 'America/New_York'")
        for dialect in ("standard", "postgresql"):
            query = f"SELECT {sql(dialect)} FROM t ORDER BY n"
            assert first_column(database.execute(query)) == expected


@pytest.fixture(scope="module")
def mariadb(tmp_path_factory):
    program = shutil.which("mariadbd") or shutil.which("mariadbd", path="/usr/sbin")
    if not program:
        pytest.skip("no MariaDB")
    folder = tmp_path_factory.mktemp("mariadb")
    shared = ["--no-defaults", f"--socket={folder}/socket"]
    private = [f"--datadir={folder}", "--skip-networking", "--skip-grant-tables", "--user=root"]
    client = ["mariadb", *shared, "--batch", "--raw", "-N", "--default-character-set=utf8mb4"]

    def run(script):
        return subprocess.run(client, input=script, capture_output=True, encoding="utf-8")

    with subprocess.Popen([program, *shared, *private], stderr=subprocess.DEVNULL) as process:
        try:
            eventually(lambda: not run("CREATE DATABASE d CHARACTER SET utf8mb4").returncode)
            yield run
        finally:
            process.kill()


@pytest.mark.parametrize(
    ("number", "moment"), [("float", "datetime"), ("double", "text"), ("decimal(9,2)", "datetime")]
)
def test_mariadb(case, mariadb, number, moment):
    sql, rows, expected = case
    values = ", ".join(f"({json.dumps(row, ensure_ascii=False)[1:-1]})" for row in rows)
    ended = mariadb(
        f"USE d; CREATE OR REPLACE TABLE t (n int, `the ``rate``` {number}, kind text, "
        f"is_open bool, at {moment}); INSERT INTO t VALUES {values};"
        f"SELECT {sql('mysql')} FROM t ORDER BY n"
    )
    assert (ended.stderr, ended.stdout.splitlines()) == ("", expected)
