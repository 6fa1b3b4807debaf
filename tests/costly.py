"""Small bodies that could cost the server dearly. The benchmark of strain sends them too."""

import gzip
import io
import json
import zipfile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from tests.support import workbook

ONE = {"age": 30, "plan": "free", "spend": 5.0}


def parquet(rows, **columns):
    used = {name: pa.repeat(cell, rows) for name, cell in ONE.items()}
    pq.write_table(pa.table(used | columns), file := io.BytesIO(), compression="zstd")
    return file.getvalue()


def sheet_with(row_xml):
    source = zipfile.ZipFile(io.BytesIO(workbook([list(ONE), list(ONE.values())])))
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name in source.namelist():
            added = row_xml.encode() + b"</sheetData>"
            archive.writestr(name, source.read(name).replace(b"</sheetData>", added))
    return file.getvalue()


def empty_objects():
    return "", gzip.compress(b"[" + b"{}," * 22_000_000 + b"{}]", 1)


def empty_lines():
    return "", gzip.compress(b"age,plan,spend\n" + b",,\n" * 20_000_000, 1)


def unused_lists():
    offsets = np.arange(101, dtype=np.int32) * 200_000
    return "", parquet(100, unused=pa.ListArray.from_arrays(offsets, np.zeros(20_000_000, np.int8)))


def repeated_text():
    text = pa.DictionaryArray.from_arrays(np.zeros(20_000, np.int32), ["x" * 50_000])
    return "&keep=note", parquet(20_000, note=text)


def one_column_kept_often():
    records = [{**ONE, "note" * 3: "x" * 50_000}] * 15
    spellings = [
        "".join(char.upper() if number >> at & 1 else char for at, char in enumerate("note" * 3))
        for number in range(4000)
    ]
    return "", json.dumps({"keep": spellings, "records": records}).encode()


def many_kept():
    wide = ONE | {f"k{at}": 1 for at in range(4990)}
    keep = [f"K{at}" for at in range(4990)]
    return "", json.dumps({"keep": keep, "records": [wide]}).encode()


def one_wide_record():
    return "", json.dumps([{f"k{at}": 1 for at in range(4999)}] + [{}] * 29_000).encode()


def last_column():
    rows = (f'<row r="{at}"><c r="XFD{at}" s="0"/></row>' for at in range(3, 5000))
    return "", sheet_with("".join(rows))


def distant_row():
    return "", sheet_with('<row r="2000000000"><c r="A2000000000"><v>1</v></c></row>')


BODIES = {
    empty_objects: (422, "objects and lists"),
    empty_lines: (422, "BPSERVE_MAX_RECORDS"),
    unused_lists: (200, "predictions"),
    repeated_text: (413, "unpacks to"),
    one_column_kept_often: (422, "BPSERVE_MAX_REPLY_BYTES"),
    many_kept: (200, "K4989"),
    one_wide_record: (422, "required"),
    last_column: (200, "predictions"),
    distant_row: (422, "1,048,576 rows"),
}
"""Each maker of a query and a body, with the status and words of the right reply."""
