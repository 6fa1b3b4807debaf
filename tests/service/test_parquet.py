"""Parquet's own types read as the same cells would in JSON."""

import io
from datetime import date
from decimal import Decimal
from uuid import UUID

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from bpserve.models.formats.parquet import read_parquet
from bpserve.models.formats.parsed import Expected
from bpserve.models.limits import Limits
from bpserve.models.table.columns import cells_of
from tests.support import customers, unique_name

KEY = UUID(int=2**127 + 5)


def parquet(columns):
    pq.write_table(pa.table(columns), file := io.BytesIO(), row_group_size=150)
    return file.getvalue()


def read(columns, expected=None, limits=None):
    table = read_parquet(parquet(columns), expected or Expected(), limits or Limits()).table
    return {name: list(cells_of(column)) for name, column in table.columns.items()}


SAME = {
    "UUID": (pa.array([KEY.bytes, None], pa.uuid()), [str(KEY), None]),
    "bytes": (pa.array([b"\xff\x00", "é".encode(), None]), ["ff00", "é", None]),
    "fixed bytes": (pa.array([b"\xff\x01", None], pa.binary(2)), ["ff01", None]),
    "float32": (pa.array([0.1, 16.3, 1e-30], pa.float32()), [0.1, 16.3, 1e-30]),
    "float16": (pa.array(np.array([0.1, 2.3], np.float16)), [0.1, 2.3]),
    "decimal": (pa.array([Decimal("0.35"), Decimal("4.57")]), [0.35, 4.57]),
    "strings": (pa.array(tags := [["a", None], None, [], ["b", "a"]] * 50), tags),
    "structs": (pa.array(items := [[{"n": 1, "to": ["x"]}, None], None, []] * 70), items),
    "only empty lists": (pa.array([[], None], pa.list_(pa.string())), [[], None]),
    "nested types": (
        pa.array([[{"on": date(2024, 1, 2), "raw": b"\xff", "x": np.float32(0.1)}]]),
        [[{"on": "2024-01-02", "raw": "ff", "x": 0.1}]],
    ),
    "vectors with a gap": (
        pa.array([[0.1, 2], None, [3, 4]], pa.list_(pa.float32())),
        [[0.1, 2], None, [3, 4]],
    ),
    "map": (
        pa.array([[("k", 1)], None], pa.map_(pa.string(), pa.int8())),
        [[{"key": "k", "value": 1}], None],
    ),
}


@pytest.mark.parametrize(("array", "cells"), SAME.values(), ids=SAME)
def test_cells(array, cells):
    assert read({"x": array}) == {"x": cells}
    assert read({"x": array[:0]}) == {"x": []}


def test_only_the_wanted_columns_are_read():
    columns = {"Id": [7], "at": [{"x": 1, "y": b"\xff"}], "photo": [b"\xff" * 9000]}
    expected = Expected(wanted=frozenset({"at.x"}), kept=frozenset({"id"}))
    found = read(columns, expected, Limits(unpacked_bytes=5000))
    assert found == {"Id": [7], "at.x": [1], "at.y": [None], "photo": [None]}
    assert read({"a": [1, 2]}, expected) == {"a": [None, None]}


def test_training_and_predicting_beside_uuids_and_bytes(service):
    records, rng = customers(), np.random.default_rng(0)
    columns = {name: [one[name] for one in records] for name in records[0]}
    keys = [rng.bytes(16) for _ in records]
    columns |= {"spend": pa.array(columns["spend"], pa.float32()), "raw": keys}
    data, model = parquet({**columns, "key": pa.array(keys, pa.uuid())}), unique_name()
    headers = {"Content-Type": "application/vnd.apache.parquet"}
    version = service.post(f"/train?model={model}&recipe=fast", data=data, headers=headers).json()
    assert [field["kind"] for field in version["fields"][-2:]] == ["ignored", "ignored"]
    reply = service.post(f"/predict?model={model}&keep=spend", data=data, headers=headers).json()
    assert reply["predictions"] == service.predict(model, records, keep="spend")["predictions"]
