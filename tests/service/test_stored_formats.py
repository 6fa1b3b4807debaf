"""What a release stored must open in every later one. Add fixtures; never remake these."""

import json
import lzma

import pytest
import sqlalchemy as sa
from alembic import command
from alembic.autogenerate import compare_metadata
from alembic.config import Config
from alembic.migration import MigrationContext

from bpserve.service.settings import Settings
from bpserve.service.store import tables
from bpserve.service.store.database import Database
from tests.support import ROOT, XOR

FIXTURES = ROOT / "tests/fixtures"
EXPECTED = json.loads((FIXTURES / "format_1_predictions.json").read_text())


def assert_same_predictions(server, model):
    for using, expected in EXPECTED["predictions"].items():
        predictions = server.predict(model, EXPECTED["records"], using=using)["predictions"]
        for now, then in zip(predictions, expected, strict=True):
            assert now["label"] == then["label"]
            assert now["probabilities"] == pytest.approx(then["probabilities"], abs=1e-6)


def test_a_format_1_bundle(server):
    assert server.post("/models/kept/import", data=(FIXTURES / "format_1.bpserve").read_bytes()).ok
    assert_same_predictions(server, "kept")


def test_a_revision_0001_database(start, tmp_path):
    (tmp_path / "bpserve.sqlite").write_bytes(
        lzma.decompress((FIXTURES / "revision_0001.sqlite.xz").read_bytes())
    )
    server = start(data_dir=tmp_path)
    assert_same_predictions(server, "kept")
    vectors = server.predict("vectors", EXPECTED["vectors"]["records"])["predictions"]
    assert [one["probabilities"]["true"] for one in vectors] == pytest.approx(
        EXPECTED["vectors"]["true"], abs=1e-6
    )
    assert server.job(EXPECTED["queued_job"], "succeeded")["result"]["model"] == "queued"
    assert server.train(XOR, model="kept")["version"] == 2


def test_a_format_2_bundle(local):
    expected = json.loads((FIXTURES / "format_2_predictions.json").read_text())
    assert local.post("/models/rich/import", data=(FIXTURES / "format_2.bpserve").read_bytes()).ok
    predictions = local.predict("rich", expected["records"])["predictions"]
    for now, then in zip(predictions, expected["predictions"], strict=True):
        assert now["probabilities"] == pytest.approx(then["probabilities"], abs=1e-6)


def copy_to_postgres(path, url):
    """The same rows in the same revision's tables, without SQLite's padding."""
    source = sa.create_engine(f"sqlite:///{path}")
    target = sa.create_engine(sa.make_url(url).set(drivername="postgresql+psycopg"))
    with source.connect() as reading, target.begin() as writing:
        config = Config()
        config.set_main_option("script_location", str(ROOT / "service/store/migrations"))
        config.attributes["connection"] = writing
        command.upgrade(config, "0005")
        (old := sa.MetaData()).reflect(writing)
        writing.execute(sa.text("DELETE FROM counters; DELETE FROM bpserve_version"))
        for table in old.sorted_tables:
            stored = sa.Table(table.name, sa.MetaData(), autoload_with=reading)
            for row in reading.execute(sa.select(stored)).mappings():
                cells = {
                    name: cell.removeprefix(b"\0padding" * 512) if type(cell) is bytes else cell
                    for name, cell in row.items()
                }
                writing.execute(sa.insert(table), cells)
        writing.execute(sa.text("SELECT setval('alias_moves_id_seq', 100)"))
    source.dispose()
    target.dispose()


def test_a_revision_0005_database(open_local, tmp_path, database_url):
    path = tmp_path / "bpserve.sqlite"
    path.write_bytes(lzma.decompress((FIXTURES / "revision_0005.sqlite.xz").read_bytes()))
    if database_url:
        copy_to_postgres(path, database_url)
    local = open_local(tmp_path, database_url=database_url)
    replies = json.loads((FIXTURES / "revision_0005_replies.json").read_text())

    def rows(model):
        listed = local.get(f"/models/{model}/records?limit=1000").json()["records"]
        return [one | {"created_at": one["created_at"][:19] + "Z"} for one in listed]

    def periods(model):
        return local.get(f"/models/{model}/performance").json()["periods"]

    for model, then in replies.items():
        assert {one["id"]: one for one in rows(model)} == {
            one["id"]: one for one in then["records"]
        }
        for now, old in zip(periods(model), then["performance"], strict=True):
            assert {key: now[key] for key in old} == old
    assert len(rows("pending")) == 60  # it went live just before the server stopped

    # One outcome was counted, and the other came with a training record.
    corrections = [{"id": one, "label": "moved"} for one in ("r/201", "r/0")]
    assert local.post("/models/tiers/outcomes", {"outcomes": corrections}).ok
    assert periods("tiers")[0]["outcomes"] == replies["tiers"]["performance"][0]["outcomes"] + 1
    local.predict("tiers", [{"ref": "later", "age": 70, "plan": "pro"}])
    assert local.get("/models/tiers/record?id=later").json()["outcome"] == "old"
    local.point("tiers", 2)  # whose 20 records were waiting
    assert local.train([], model="tiers", add=True)["rows"] == 120 + 15 + 1 + 20


def test_the_migrations_make_todays_tables(tmp_path, database_url):
    database = Database(Settings(data_dir=tmp_path, database_url=database_url))
    database.prepare()
    with database.engine.connect() as connection:
        assert (
            compare_metadata(
                MigrationContext.configure(
                    connection, opts={"version_table": tables.VERSION_TABLE}
                ),
                tables.metadata,
            )
            == []
        )
        assert (
            connection.scalar(sa.text("SELECT version_num FROM bpserve_version")) == tables.REVISION
        )
    database.engine.dispose()
