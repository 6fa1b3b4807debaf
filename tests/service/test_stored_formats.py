"""What a release stored must open in every later one. Add fixtures; never remake these."""

import json
import lzma

import pytest
import sqlalchemy as sa
from alembic.autogenerate import compare_metadata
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
