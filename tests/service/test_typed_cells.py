"""A typed time, duration or percentage gives the value that its text gives."""

import io
import json
from datetime import UTC, datetime, time, timedelta

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from bpserve.client.payloads import encode
from bpserve.models.fields.time_of_day import since_midnight
from bpserve.models.formats.parquet import read_parquet
from bpserve.models.formats.parsed import Expected
from bpserve.models.formats.workbook import read_workbook
from bpserve.models.limits import Limits
from bpserve.models.options import FileOptions
from bpserve.models.table.columns import cells_of
from bpserve.models.table.dates import to_seconds
from bpserve.models.table.durations import duration_seconds
from bpserve.models.table.numbers import Notation

MOMENT = datetime(2024, 7, 5, 15, 4, 5, tzinfo=UTC)
SPANS = [timedelta(seconds=4406), timedelta(hours=-1), timedelta(days=2), timedelta(0)]


def from_parquet(values, kind):
    pq.write_table(pa.table({"x": pa.array([*values, None], kind)}), file := io.BytesIO())
    *cells, gap = cells_of(read_parquet(file.getvalue(), Expected(), Limits()).table.columns["x"])
    assert gap is None
    return cells


def from_workbook(cells, expected=None):
    book = openpyxl.Workbook()
    book.active.append(["x"])
    for row, (value, number_format) in enumerate(cells, 2):
        book.active.cell(row, 1, value).number_format = number_format
    book.save(file := io.BytesIO())
    expected = expected or Expected(wanted=frozenset("x"))
    parsed = read_workbook(file.getvalue(), FileOptions(), expected, Limits())
    return list(cells_of(parsed.table.columns["x"]))


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_parquet(unit):
    spans = SPANS + [timedelta(seconds=-1.25)] * (unit != "s")
    cells = from_parquet(spans, pa.duration(unit))
    assert list(map(duration_seconds, cells)) == [span.total_seconds() for span in spans]
    kind = pa.time32(unit) if unit in ("s", "ms") else pa.time64(unit)
    assert list(map(since_midnight, from_parquet([time(13, 5, 9)], kind))) == [47_109]
    for zone in (None, "UTC", "America/St_Johns", "+05:30"):
        (cell,) = from_parquet([MOMENT], pa.timestamp(unit, zone))
        assert to_seconds(cell) == MOMENT.timestamp()


def test_workbook_times():
    cells = from_workbook([(span, "[h]:mm:ss") for span in SPANS])
    assert list(map(duration_seconds, cells)) == [span.total_seconds() for span in SPANS]
    cells = from_workbook([(26 / 24, "h:mm"), (2710.5 / 86_400, "mm:ss.0")])
    assert list(map(duration_seconds, cells)) == [93_600, 2710.5]
    cells = from_workbook([(time(13, 5, 9, 500_000), "h:mm AM/PM"), (0, "h:mm"), (1, "h:mm")])
    assert list(map(since_midnight, cells)) == [47_109.5, 0, 0]


def test_workbook_percentages():
    cells = [(0.12, "0%"), (0.071, "0.0%"), (0.01234, "0%"), (-1, "0%;[Red]-0%"), (5, '0"%"')]
    assert from_workbook(cells) == ["12%", "7.1%", "1.2340%", "-100%", "5"]
    trained_on_fractions = Expected(wanted=frozenset("x"), notations={"x": Notation()})
    assert from_workbook(cells, trained_on_fractions) == [0.12, 0.071, 0.01234, -1, 5]


def test_the_client():
    spans = [*SPANS, pd.Timedelta(-1_500_000_001), np.timedelta64(10**10, "ns")]
    cells = json.loads(encode(spans))
    assert list(map(duration_seconds, cells)) == [4406, -3600, 172_800, 0, -1.500000001, 10]
    cells = json.loads(encode([time(13, 5), pd.NaT, np.timedelta64("NaT", "ns")]))
    assert cells == ["13:05:00", None, None]
