"""A record's answer is the same alone, in any batch, and in every format."""

import csv
import io
import json
from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from bpserve.models.errors import Diagnostics, InputError
from bpserve.models.export import bundle
from bpserve.models.formats import reading
from bpserve.models.formats.parsed import Expected
from bpserve.models.formats.reading import Body
from bpserve.models.formats.source import Source
from bpserve.models.limits import Limits
from bpserve.models.options import FileOptions
from bpserve.models.pipeline import train
from bpserve.models.training.loop import Runtime
from tests.support import QUICK, as_csv, customers, fit, labels, read_training, workbook


def trained_on(text, **options):
    request, parsed = read_training(Source("csv", QUICK | options), text.encode(), Limits())
    return bundle.loads(bundle.dumps(train(parsed.table, request, Limits(), Runtime()).model))


def values_of(model, data, kind="csv", **options):
    """For each record, its features; None if it is refused."""
    data = data.encode() if isinstance(data, str) else data
    expected = Expected.for_schema(model.schema, model.target)
    parsed = Body(Source(kind, {}), data, Limits()).table(FileOptions(**options), expected)
    diagnostics = Diagnostics(every_error=True)
    values = model.schema.read(parsed.table, diagnostics, Limits())
    refused = {error["record"] for error in diagnostics.errors}
    rows = np.nan_to_num(np.hstack([values.numbers, values.codes]), nan=-1e9).tolist()
    return [None if at in refused else row for at, row in enumerate(rows)]


@pytest.fixture(scope="module", params=["fold", "keep"])
def model(request):
    records = [
        {
            "n": at % 13 / 4,
            "flag": at % 2 == 0,
            "bit": at % 2,
            "level": [0, 1.5, 2, 1.234][at % 4],
            "on": str(date(2024, 1, 1) + timedelta(at * 7 % 90)),
            "home": {"land": "ab"[at % 2]},
            "label": at % 3 == 0,
        }
        for at in range(60)
    ]
    kinds = dict.fromkeys(["level", "bit"], "categorical")
    return fit(records, fields=kinds, letter_case=request.param, params={"epochs": 1})


truths = st.sampled_from([True, False, 0, 1, 0.0, -0.0, "true", "True", "FALSE", "0", "1", None])
odd_records = st.fixed_dictionaries(
    {
        "n": st.sampled_from([1, 2.5, "2.5", "2,5", "9.000", "9,000", True, None, "x", {"a": 1}]),
        "flag": truths,
        "bit": truths,
        "level": st.sampled_from([0, -0.0, "-0.0", 1.5, "1.50", 2.0, "2", 7, False, [1]]),
        "on": st.sampled_from(["2024-02-03", "25/12/2024", "01/02/2024", 20240203, None]),
    },
    optional={"home": st.sampled_from([None, {}, {"land": "a"}, {"land": None}, {"city": 1}])},
)


@settings(max_examples=150)
@given(st.lists(odd_records, min_size=2, max_size=4), st.sampled_from([1, 40]))
def test_alone_and_in_any_batch(model, records, copies):
    alone = [values_of(model, json.dumps([record]), "json")[0] for record in records]
    assert values_of(model, json.dumps(records * copies), "json") == alone * copies


typed_records = st.fixed_dictionaries(
    {
        "n": st.none() | st.integers(-9000, 9000).map(lambda n: n / 1000) | st.just(9000.0),
        "flag": st.booleans(),
        "bit": st.sampled_from([0, 1]),
        "level": st.sampled_from([0.0, -0.0, 1.5, 2.0, 1.234, 7.0]),
        "on": st.dates(date(1950, 1, 1), date(2050, 1, 1)),
        "home.land": st.sampled_from("abc"),
    }
)


@given(st.lists(typed_records, min_size=1, max_size=3), st.sampled_from([1, 30]))
def test_in_every_format(model, records, copies):
    records = [dict(sorted(record.items())) for record in records] * copies
    lines = [json.dumps(record, default=str) for record in records]
    expected = values_of(model, f"[{','.join(lines)}]", "json")
    assert None not in expected
    for kind, data in {
        "jsonl": "\n".join(lines),
        "csv": as_csv(records),
        "parquet": pd.DataFrame(records).to_parquet(),
        "xlsx": workbook([list(records[0]), *(list(one.values()) for one in records)]),
    }.items():
        assert values_of(model, data, kind) == expected, kind


def test_a_null_object_is_as_good_as_its_fields_null(model):
    record = {"n": 1, "flag": True, "bit": 1, "level": 2, "on": "2024-01-01"}
    homes = [None, {"land": None}, {}]
    null, plain, empty = values_of(
        model, json.dumps([{**record, "home": one} for one in homes]), "json"
    )
    assert null == plain != empty is None


def amounts(write, separator=";"):
    rows = [[write(at * 700 % 20_000), "ab"[at * 700 % 20_000 > 9500]] for at in range(80)]
    csv.writer(text := io.StringIO(), delimiter=separator).writerows([["amount", "label"], *rows])
    return text.getvalue()


def test_a_version_keeps_its_decimal_mark():
    german = trained_on(amounts(lambda amount: f"{amount:,}".replace(",", ".")), decimal="comma")
    assert german.report["fields"][0]["decimal"] == "comma"
    assert values_of(german, "amount\n9.000\n") == [[9000]]
    assert values_of(german, '[{"amount": "9.000"}, {"amount": 9.0}]', "json") == [[9000], [9]]
    assert values_of(german, "amount\n9.000\n", decimal="point") == [[9]]
    assert values_of(german, "amount\n" + "9.000\n1.25\n" * 50) == [None, [1.25]] * 50

    plain = trained_on(amounts(lambda amount: amount / 7, ","))
    assert values_of(plain, "amount;x\n9.000;1\n") == [[9]]
    assert values_of(plain, "amount;x\n9,125;1\n2,5;1\n") == [[9.125], [2.5]]
    assert values_of(plain, "amount;x\n9,125;1\n") == [None]


def test_a_version_keeps_its_century():
    days = [date(1940, 1, 1) + timedelta(at * 7919 % 22_000) for at in range(300)]
    born = fit([{"born": f"{day:%m/%d/%y}", "label": day.year < 1970} for day in days], **QUICK)
    low, high = born.report["fields"][0]["two_digit_years"]
    assert low < 1940 < 2000 < high
    asked = ["06/15/50", "1950-06-15", "06/15/99", "1999-06-15"]
    assert labels(born, [{"born": cell} for cell in asked]) == [True, True, False, False]


@pytest.mark.parametrize("rows", [3, 100])
def test_a_row_of_missing_words_is_a_record(rows):
    plain = trained_on(amounts(lambda amount: amount / 7, ","))
    assert len(values_of(plain, "amount\n" + "1.25\n" * rows + "NA\n")) == rows + 1


def test_a_cell_whose_lines_look_like_rows():
    text = "note,n,label\n" + "fine,1,a\nfine,2,b\n" * 5 + '"Hi\nquick, cheap, good",1,a\n'
    assert trained_on(text).report["rows"] == 11
    with pytest.raises(InputError, match="Line 2: a quote is not closed"):
        trained_on(text.replace("fine", '"fine', 1))


@pytest.mark.parametrize("rows", [1, 300, 2500])
def test_a_request_is_parsed_once(monkeypatch, rows):
    parsed = []
    for name in ("parse_json", "read_uniform"):
        parse = getattr(reading, name)
        monkeypatch.setattr(
            reading, name, lambda data, parse=parse: parsed.append(parse(data)) or parsed[-1]
        )
    records = customers(rows)
    body = Body(
        Source("json", {}), json.dumps({"keep": ["age"], "records": records}).encode(), Limits()
    )
    table = body.table(FileOptions(), Expected()).table
    assert len(list(filter(None, parsed))) == 1
    assert table.columns == {name: tuple(one[name] for one in records) for name in records[0]}
    assert body.options == {"keep": ["age"]}


# Any pattern that backtracks on one of these would run for many minutes.
ENDLESS = [
    "1" * 300_000 + "x",
    "1," * 150_000,
    "a" + "\u0301\u0316" * 300_000,
    "a@" * 150_000,
]


@pytest.mark.parametrize("cell", ENDLESS, ids=range(len(ENDLESS)))
def test_a_huge_cell_is_read_in_one_pass(model, cell):
    record = dict.fromkeys(["n", "flag", "bit", "level", "on", "home.land", cell], cell)
    assert values_of(model, json.dumps([record]), "json") == [None]
    text = as_csv([{"x": cell if at < 2 else at % 3, "label": at % 2} for at in range(8)], ";")
    assert trained_on(text).report["rows"] == 8
