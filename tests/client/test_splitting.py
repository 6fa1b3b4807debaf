"""A file sent in parts gets the answers that it gets whole."""

import csv
import io
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bpserve.client import BpserveError, Client, splitting
from bpserve.client.rows import count_records, whole_rows
from bpserve.client.transport import Transport
from tests.support import as_csv, customers, problem

RECORDS = [{"id": f"c{at}", **one} for at, one in enumerate(customers(200, seed=4))]
CLEAN = as_csv(RECORDS)


@pytest.fixture
def client(server, monkeypatch):
    monkeypatch.setattr(splitting, "PART_BYTES", 2500)
    with Client(server.url) as opened:
        yield opened


def each_line(change):
    return "".join(change(at, line) + "\n" for at, line in enumerate(CLEAN.splitlines()))


def noted(name, cell):
    return each_line(lambda at, line: f"{line},{cell if at else name}")


FILES = {
    "pandas' index": each_line(lambda at, line: f"{at - 1 if at else ''},{line}"),
    "R's row names": each_line(lambda at, line: f"{at},{line}" if at else line),
    "row names that fall later": each_line(
        lambda at, line: f"{at if at < 80 else 999 - at},{line}" if at else line
    ),
    "a full title": "Shop,North,March,Draft,Private\n\n" + CLEAN,
    "Excel's hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "trailing separators": each_line(lambda at, line: line + ",," * bool(at)),
    "CR": CLEAN.replace("\n", "\r"),
    "CRLF and a BOM": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "other marks in cells": noted("a;b|c", '"x;y|z\nw;v|u"'),
    "a name of two lines": noted('"my\r\nnote"', "x"),
    "empty rows": each_line(lambda at, line: ["\n", ",,,,\n", '"", \u3000\n', ""][at % 4] + line),
    "many empty rows at the end": CLEAN + ",,,,\n" * 1500,
    "no last line end": CLEAN.rstrip(),
}
CASES = {
    **{name: (text.encode(), {}) for name, text in FILES.items()},
    "UTF-16": (CLEAN.encode("utf-16"), {}),
    "a separator's byte in a letter": (
        noted("note", 'ポ"').replace(",", "|").encode("shift_jis"),
        {"charset": "shift_jis"},
    ),
    "no header": (CLEAN.partition("\n")[2].encode(), {"columns": "id,age,plan,spend,label"}),
    "a header as well as columns": (CLEAN.encode(), {"columns": "id,age,plan,spend,label"}),
}


@pytest.mark.parametrize(("data", "options"), CASES.values(), ids=CASES)
def test_each_record_gets_its_own_answer(client, churn, data, options):
    expected = client.predict(RECORDS, model=churn, keep="id")["predictions"]
    replies = list(client.predict_batches(io.BytesIO(data), model=churn, keep="id", **options))
    answers = [answer for reply in replies for answer in reply["predictions"]]
    assert [(one["kept"], one["label"]) for one in answers] == [
        (one["kept"], one["label"]) for one in expected
    ]
    assert len(replies) > 1


def test_csv_answers_have_one_header_however_it_is_spelt(client, churn):
    data, output = FILES["a name of two lines"].encode(), io.BytesIO()
    client.predict_csv(io.BytesIO(data), output, model=churn, keep=["id", "my\r\nnote"])
    rows = list(csv.reader(io.StringIO(output.getvalue().decode(), newline="")))
    assert [row[0] for row in rows[1:]] == [one["id"] for one in RECORDS]


@pytest.mark.parametrize("end", ["\r", "\r\n"])
def test_an_error_names_the_files_line(client, churn, end):
    text = "Title\n\n" + re.sub(r"c190,\d+", "c190,old", CLEAN)
    with pytest.raises(BpserveError, match="Line 194, field 'age'"):
        client.predict(io.BytesIO(text.replace("\n", end).encode()), model=churn)


@pytest.mark.parametrize("rows", [3, 200])
@pytest.mark.parametrize("form", ["records", "file"])
def test_a_wrong_number_of_answers_is_an_error(client, churn, monkeypatch, form, rows):
    request = Transport.request

    def with_one_more(*arguments):
        response = request(*arguments)
        response._content = response.content.replace(b'"predictions":[', b'"predictions":[{},')
        response.headers["X-Record-Count"] = "1000"
        return response

    def data():
        return RECORDS[:rows] if form == "records" else io.BytesIO(as_csv(RECORDS[:rows]).encode())

    monkeypatch.setattr(Transport, "request", with_one_more)
    with pytest.raises(BpserveError, match="answers to a batch"):
        client.predict(data(), model=churn)
    with pytest.raises(BpserveError, match="answers to a batch"):
        client.predict_csv(data(), io.BytesIO(), model=churn)


def test_a_layout_that_does_not_fit_is_refused(server, churn):
    layout = "layout.separator=,&layout.width=5&layout.header_lines=0"
    headers = {"Content-Type": "text/csv"}
    reply = server.post(f"/predict?model={churn}&{layout}", data=CLEAN, headers=headers)
    problem(reply, 422, "unreadable_file")


@settings(max_examples=400)
@given(st.text('a ,;\t"\r\n\u00a0', max_size=24), st.sampled_from(",\t"), st.integers(0, 24))
def test_rows_are_those_of_the_csv_module(text, separator, cut):
    def records(part):
        file = io.StringIO(part, newline="")
        rows = csv.reader(file, delimiter=separator, skipinitialspace=True)
        return [cells for cells in rows if "".join(cells).strip()]

    assert count_records(text, separator) == len(records(text))
    end, count = whole_rows(text[:cut], separator)
    assert count == len(records(text[:end]))
    assert records(text[:end]) + records(text[end:]) == records(text)


@pytest.mark.parametrize("unit", [" ", '"', '" ', ", ", '"\n', ' "a'])
def test_long_runs_are_scanned_once(unit):
    """With a pattern that went back over them, this would not end."""
    assert count_records('a,"b"\n' + unit * 400_000 + "x", ",") >= 2
