"""Rows of questions or units under the header are not records."""

import csv
import io
import json

import pytest

from bpserve.client import Client, splitting
from bpserve.models.formats.source import Source
from bpserve.models.limits import Limits
from bpserve.models.table.columns import cells_of
from tests.support import codes, read_training, unique_name, workbook

NAMES = ["Progress", "Q1", "label"]
QUESTIONS = ["Progress", "1. How pleased\nare you?", "Would you buy again?"]
IDS = [json.dumps({"ImportId": name}) for name in NAMES]
ANSWERS = [[50 + at % 41, 1 + at % 5, "yes" if at % 5 > 2 else "no"] for at in range(300)]


def sheet(rows):
    csv.writer(text := io.StringIO()).writerows(rows)
    return text.getvalue().encode()


def read(rows, kind="csv", **options):
    data = sheet(rows) if kind == "csv" else workbook(rows)
    parsed = read_training(Source(kind, options), data, Limits())[1]
    columns = {name: list(cells_of(column)) for name, column in parsed.table.columns.items()}
    return columns, [note["code"] for note in parsed.notes]


@pytest.mark.parametrize("kind", ["csv", "xlsx"])
@pytest.mark.parametrize("rows", [10, 100])
@pytest.mark.parametrize("extra", [[QUESTIONS, IDS], [IDS], [QUESTIONS], [["%", "1/s", ""]]])
def test_they_are_skipped_in_training(kind, rows, extra):
    clean, _ = read([NAMES, *ANSWERS[:rows]], kind)
    assert read([NAMES, *extra, *ANSWERS[:rows]], kind) == (clean, ["extra_header_rows"])


def test_with_a_title_or_given_names():
    clean, _ = read([NAMES, *ANSWERS])
    assert read([["Spring survey"], NAMES, QUESTIONS, IDS, *ANSWERS])[0] == clean
    assert read([NAMES, QUESTIONS, IDS, *ANSWERS], columns=NAMES)[0] == clean


@pytest.mark.parametrize("first", [["n.k.", "n.k.", "no"], ["n.k.", 77, "odd"], ["NA", "", "odd"]])
def test_an_odd_first_record_stays(first):
    columns, notes = read([NAMES, first, *ANSWERS])
    assert (len(columns["label"]), notes) == (301, [])


def test_a_survey_is_predicted_whole_or_in_parts(server, monkeypatch):
    data, name = sheet([NAMES, QUESTIONS, IDS, *ANSWERS]), unique_name()
    with Client(server.url) as client:
        version = client.train(io.BytesIO(data), model=name, recipe="fast")
        assert version["classes"] == ["no", "yes"]
        whole = client.predict(io.BytesIO(data), model=name)
        monkeypatch.setattr(splitting, "PART_BYTES", 900)
        parts = client.predict(io.BytesIO(data), model=name)
    assert len(whole["predictions"]) == 300
    assert codes(whole) == codes(parts) == ["extra_header_rows"]
    assert [one["label"] for one in parts["predictions"]] == [
        one["label"] for one in whole["predictions"]
    ]
