"""A file as people save it gives the clean file's table, or a message with the cause and line."""

import csv
import io
import json
import re
import sys
from datetime import date

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from bpserve.models.errors import Diagnostics, InputError
from bpserve.models.formats.source import Source
from bpserve.models.limits import Limits
from bpserve.models.pipeline import train
from bpserve.models.table.columns import cells_of
from bpserve.models.training.dataset import infer_fields
from bpserve.models.training.loop import Runtime
from tests.support import QUICK, as_csv, customers, fit, read_training, workbook


def read(data, kind="csv", limits=None, **options):
    data = data.encode() if isinstance(data, str) else data
    return read_training(Source(kind, options), data, limits or Limits())


def columns(*arguments, **options):
    """The cells, with numbers as their fields read them."""
    request, parsed = read(*arguments, **options)
    table, diagnostics, numbers = parsed.table, Diagnostics(), {}
    fields = infer_fields(table, request, Limits(), diagnostics, numbers)
    with parsed:
        diagnostics.raise_errors()
    dates = {field.name for field in fields if field.kind == "date"}
    return {
        name: [None if c != c else c for c in cells_of(column)]
        for name, column in (
            table.columns | {n: numbers[n] for n in numbers.keys() - dates}
        ).items()
    }


@pytest.fixture(params=[12, 200], ids=["short", "long"])
def clean(request):
    """Short and long files take different paths through the reader."""
    return as_csv([{**one, "plan": one["plan"] + "é"} for one in customers(request.param)])


def each_line(change):
    return lambda text: "".join(
        change(at, line) + "\n" for at, line in enumerate(text.splitlines())
    )


def quoted(separator):
    return each_line(lambda _, line: separator.join(f'"{cell}"' for cell in line.split(",")))


SAME = {
    "semicolons": lambda text: text.replace(",", ";"),
    "decimal commas": lambda text: text.replace(",", ";").replace(".", ","),
    "quoted decimal commas": lambda text: quoted(",")(text).replace(".", ","),
    "tabs": lambda text: text.replace(",", "\t"),
    "pipes": lambda text: text.replace(",", "|"),
    "Excel's hint": lambda text: "sep=;\n" + text.replace(",", ";"),
    "BOM": lambda text: "\ufeff" + text,
    "UTF-16": lambda text: text.encode("utf-16"),
    "CRLF": lambda text: text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "no last line end": str.rstrip,
    "quotes": quoted(","),
    "quotes and spaces": quoted(" , "),
    "spaces": lambda text: text.replace(",", " ,  "),
    "empty rows": each_line(lambda at, line: ["\n", ",,,\n", "  \n", ""][at % 4] + line),
    "rows of separators": lambda text: text + ",,,\n,,,\n",
    "trailing separators": each_line(lambda _, line: line + ",,"),
    "trailing separators on data": each_line(lambda at, line: line + "," * bool(at)),
    "trailing separator on the header": each_line(lambda at, line: line + "," * (not at)),
    "index": each_line(lambda at, line: f"{at or ''},{line}"),
    "R's row names": each_line(lambda at, line: f"{at},{line}" if at else line),
    "title": lambda text: "Customers, 2024\nExported by the shop,,,\n\n" + text,
    "units": lambda text: re.sub(r"(\.\d+),", r"\1 kg,", text),
    "currency": lambda text: re.sub(r"(\d+\.\d+),", r"$\1,", text),
    "NA": lambda text: text.replace(",,", ",NA,"),
    "upper-case booleans": lambda text: text.replace("True", "TRUE"),
}


@pytest.mark.parametrize("change", SAME.values(), ids=SAME)
def test_the_same_as_the_clean_file(clean, change):
    assert columns(change(clean)) == columns(clean)


def on_line(number, text):
    return each_line(lambda at, line: f"{text}\n{line}" if at == number - 1 else line)


REFUSED = {
    "Line 5: the header is repeated": on_line(5, "age,plan,spend,label"),
    "Line 5: this row has 3": on_line(5, "30,pro,True"),
    "Line 5: this row has 5": on_line(5, "30,pro,1,250.5,True"),
    "Line 5: a quote is not closed": on_line(5, '30,pro,1,"True'),
    "Line 5, field 'spend': '2,5' has a decimal comma": on_line(5, '30,pro,"2,5",True'),
    "Line 1: .*duplicate name 'age'": lambda text: text.replace("spend", "age"),
    "Line 1: .*no header": lambda text: text.partition("\n")[2],
    "Line 2: .*encoding.*charset": lambda text: text.encode("cp1252"),
    r"Line \d+: .*totals row": lambda text: text + "Total,,5000,\n",
    "Line 2: column 3 .*no name": lambda text: (
        text.replace("spend", "").replace(",,T", ",1,T").replace(",,F", ",1,F")
    ),
}


@pytest.mark.parametrize(("message", "change"), REFUSED.items())
def test_refused_with_the_cause_and_line(clean, message, change):
    with pytest.raises(InputError, match=message):
        columns(change(clean))


def test_the_options_that_messages_name_work(clean):
    assert columns(clean.encode("cp1252"), charset="windows-1252") == columns(clean)
    assert columns(clean.partition("\n")[2], columns="age,plan,spend,label") == columns(clean)


def test_an_unlabelled_totals_row_is_found_by_its_sum():
    with pytest.raises(InputError, match="Line 12: this looks like a totals row"):
        read("x,label\n" + "4,a\n5,b\n" * 5 + "45,\n")


@pytest.mark.parametrize(
    ("cells", "options", "expected"),
    [
        (["1,234.5", "12"], {}, [1234.5, 12]),
        (["1.234,5", "1.000"], {}, [1234.5, 1000]),
        (["1 234", "12"], {}, [1234, 12]),
        (["1,234", "12"], {"decimal": "point"}, [1234, 12]),
        (["1,234", "12"], {"decimal": "comma"}, [1.234, 12]),
        (["007", "12"], {}, ["007", "12"]),
        (["12345678901234567891", "1"], {}, ["12345678901234567891", "1"]),
        (["1.10", "1.1"], {"fields": {"x": "categorical"}}, ["1.10", "1.1"]),
        (["3G", "4G"], {}, ["3G", "4G"]),
    ],
)
def test_numbers_and_codes(cells, options, expected):
    assert (
        columns("x;label\n" + "".join(f"{cell};a\n" for cell in cells), **options)["x"] == expected
    )


@pytest.mark.parametrize("text", ['x,label\n12,a\n"1,234",b\n', "x;label\n12;a\n1.234;b\n"])
def test_a_thousands_separator_that_could_be_a_decimal_mark(text):
    with pytest.raises(InputError, match=r"Line 3, field 'x': .*decimal=point"):
        columns(text)


def test_errors_about_records_name_the_line(clean):
    request, parsed = read(
        "Title\n\n" + on_line(6, "old,pro,1,True\n" * (1 + len(clean) // 1000))(clean)
    )
    with pytest.raises(InputError, match="Line 8, field 'age'"), parsed:
        train(parsed.table, request, Limits(), Runtime())


words = st.text('ab ,;"\n', max_size=5).map(lambda text: f"x{text}x")


@given(
    st.lists(st.lists(words, min_size=7, max_size=7), min_size=1, max_size=4),
    st.sampled_from(",;\t"),
    st.sampled_from([1, 70]),
)
def test_what_a_csv_writer_wrote_is_read_back(rows, separator, copies):
    names = [*"abcdef", "label"]
    csv.writer(text := io.StringIO(), delimiter=separator).writerows([names, *rows * copies])
    assert columns(text.getvalue()) == dict(
        zip(names, map(list, zip(*rows * copies, strict=True)), strict=True)
    )


def test_every_format_gives_the_same_model():
    records = [
        {**one, "on": date(2024, 1, 1 + at % 28), "zip": f"0{at % 3}"}
        for at, one in enumerate(customers(150))
    ]
    plain = json.loads(json.dumps(records, default=str))
    files = [
        ("csv", as_csv(records)),
        ("csv", as_csv([{name.upper(): one[name] for name in reversed(one)} for one in records])),
        ("json", json.dumps(plain)),
        ("jsonl", "\n\n".join(map(json.dumps, plain))),
        (
            "parquet",
            pd.DataFrame(records, index=range(0, 450, 3)).sample(frac=1).sort_index().to_parquet(),
        ),
        (
            "xlsx",
            workbook([["A title"], [], list(records[0]), *(list(one.values()) for one in records)]),
        ),
    ]
    expected = fit(plain, **QUICK)
    for kind, data in files:
        request, parsed = read(data, kind, **QUICK)
        model = train(parsed.table, request, Limits(), Runtime()).model
        assert repr(model.classes) == "[False, True]"
        np.testing.assert_array_equal(model.network.weights[0], expected.network.weights[0], kind)


def test_parquet_structs_and_lists():
    data = pd.DataFrame(
        [{"u": {"a": 1, "b": None}, "v": [1.0, 2.0]}, {"u": {"a": 2, "b": "x"}, "v": [3.0, 4.0]}]
    ).to_parquet()
    assert columns(data, "parquet") == {"u.a": [1, 2], "u.b": [None, "x"], "v": [[1, 2], [3, 4]]}


def test_a_workbook_may_hold_numbers_beside_text_with_decimal_commas():
    data = workbook([["x", "y", "label"], [1.234, "2,5", "a"], [2, "1.000", "b"]])
    assert columns(data, "xlsx") == {"x": [1.234, 2], "y": [2.5, 1000], "label": ["a", "b"]}


def test_a_workbook_with_two_likely_sheets_needs_a_name():
    data = workbook([["x", "label"], [1, "a"]], [["x", "label"], [2, "b"]])
    with pytest.raises(InputError, match="option sheet"):
        read(data, "xlsx")
    assert columns(data, "xlsx", sheet="Sheet1")["x"] == [2]


@pytest.mark.parametrize("kind", ["parquet", "xlsx"])
def test_packed_formats_are_bounded_and_checked(kind):
    frame = pd.DataFrame(customers(300))
    data = (
        frame.to_parquet()
        if kind == "parquet"
        else workbook([list(frame), *frame.to_numpy().tolist()])
    )
    with pytest.raises(InputError, match="unpacks to"):
        read(data, kind, Limits(unpacked_bytes=500))
    with pytest.raises(InputError, match="cannot be read"):
        read(data[:-30], kind)


def test_a_missing_extra_says_how_to_install_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "openpyxl", None)
    with pytest.raises(InputError, match=r"pip install.*xlsx"):
        read(b"PK", "xlsx")
