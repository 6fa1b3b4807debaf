"""Merged ranges and formulas in xlsx."""

import io
import re
import zipfile

import openpyxl
import pytest

from bpserve.models.errors import InputError
from bpserve.models.formats.parsed import Expected
from bpserve.models.formats.workbook import read_workbook
from bpserve.models.limits import Limits
from bpserve.models.options import FileOptions
from bpserve.models.table.columns import cells_of
from bpserve.service.options import TrainRequest

NAMES = frozenset({"town", "size", "label"})
BY_EXCEL = 'calcId="191029"'
BY_XLSXWRITER = 'calcId="124519" fullCalcOnLoad="1"'
BY_XLSXWRITER_IN_MANUAL_MODE = 'calcId="124519" calcMode="manual" calcOnSave="0"'
ZERO = "><f>1+1</f><v>0</v>"


def workbook(rows, merged=(), calculation=BY_EXCEL, number_format="General", **raw_cells):
    """Each of `raw_cells` is the XML that follows `<c r="B2"`."""
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.active["A1"].number_format = number_format
    book.save(plain := io.BytesIO())
    ranges = "".join(f'<mergeCell ref="{area}"/>' for area in merged)
    with zipfile.ZipFile(plain) as source, zipfile.ZipFile(file := io.BytesIO(), "w") as target:
        for name in source.namelist():
            xml = re.sub("<calcPr.*?>", f"<calcPr {calculation}/>", source.read(name).decode())
            if merged:
                xml = xml.replace("</sheetData>", f"</sheetData><mergeCells>{ranges}</mergeCells>")
            for cell, raw in raw_cells.items():
                xml = re.sub(f'<c r="{cell}".*?</c>', f'<c r="{cell}"{raw}</c>', xml)
            target.writestr(name, xml)
    return file.getvalue()


def read(data, options=None, limits=None, **expected):
    expected = Expected(NAMES, **expected)
    table = read_workbook(data, options or FileOptions(), expected, limits or Limits()).table
    return {name: list(cells_of(column)) for name, column in table.columns.items()}


HEADER = ["town", "size", "label"]
ROWS = [HEADER, ["Ayr", 1, "a"], ["Ely", 2, "b"], ["Rye", 3, "c"]]


def test_merged_ranges_are_filled():
    rows = [
        ["ColumnStats"],
        HEADER,
        ["Ayr", 1, "a"],
        [None, 2, "b"],
        ["none", None, "c"],
        ["Rye", 4],
    ]
    assert read(workbook(rows, ["A1:C1", "A3:A4", "A5:B5", "C5:C6"]), text=NAMES) == {
        "town": ["Ayr", "Ayr", "none", "Rye"],
        "size": ["1", "2", "none", "4"],
        "label": ["a", "b", "c", "c"],
    }


def test_a_merged_header_and_a_note_are_not_values():
    rows = [["town", "Facts"], [None, "size", None, "label"], ["Ayr", 1, None, "a"], ["A note"]]
    data = workbook(rows, ["A1:A2", "B1:D1", "B2:C2", "B3:C3", "A4:D4"])
    assert read(data, text=NAMES) == {
        "town": ["Ayr", "A note"],
        "size": ["1", ""],
        "label": ["a", ""],
    }


def test_a_huge_range_adds_no_rows_or_columns():
    assert read(workbook(ROWS, ["C3:XFD1048576"]))["label"] == ["a", "b", "b"]


def test_filling_counts_towards_the_unpacked_size():
    rows = [HEADER, ["x" * 30_000, 0, "a"], *([None, size, "b"] for size in range(20))]
    with pytest.raises(InputError, match="unpacks to"):
        read(workbook(rows, ["A2:A22"]), limits=Limits(unpacked_bytes=200_000))


@pytest.mark.parametrize(
    ("calculation", "raw"),
    [
        (BY_EXCEL, "><f>1+1</f><v/>"),
        (BY_EXCEL, ' t="str"><f>1+1</f>'),
        (BY_EXCEL, '><f t="shared" si="0"/>'),
        (BY_XLSXWRITER, ZERO),
        (BY_XLSXWRITER_IN_MANUAL_MODE, ZERO),
    ],
)
def test_an_uncalculated_formula_is_refused_where_it_matters(calculation, raw):
    data = workbook(ROWS, calculation=calculation, B3=raw)
    others = NAMES - {"size"}
    for expected in ({}, {"wanted": NAMES}, {"wanted": others, "kept": NAMES}):
        with pytest.raises(InputError, match=r"Line 3: .*cell B3"):
            read(data, **expected)
    assert read(data, wanted=others)["label"] == ["a", "b", "c"]
    assert read(data, TrainRequest(fields={"size": "ignored"}))["label"] == ["a", "b", "c"]


def test_a_formula_matters_in_every_cell_that_shows_it():
    spilled = workbook(ROWS, A2='><f t="array" ref="A2:B4">X</f><v/>')
    for data in (spilled, workbook(ROWS, ["A2:B2"], A2="><f>X</f>")):
        with pytest.raises(InputError, match="cell A2"):
            read(data, wanted=frozenset({"size"}))


def test_formulas_in_the_header_matter_and_those_in_titles_do_not():
    with pytest.raises(InputError, match="cell A1"):
        read(workbook([['="town"', *HEADER[1:]], *ROWS[1:]]))
    assert read(workbook([["=TODAY()"], *ROWS]))["size"] == [1, 2, 3]


def test_calculated_zeros_and_empty_strings_are_read():
    found = read(workbook(ROWS, B3=ZERO, A2=' t="str"><f>""</f><v></v>'))
    assert (found["town"], found["size"]) == (["", "Ely", "Rye"], [1, 0, 3])
    given = workbook(ROWS, calculation=BY_XLSXWRITER, B3=ZERO, B2="><f>2+3</f><v>5</v>")
    assert read(given)["size"] == [5, 0, 3]


def test_an_endless_number_format_is_refused():
    with pytest.raises(InputError, match="number format is too long"):
        read(workbook(ROWS, number_format="[" * 1500))
