"""Reading CSV and its relatives."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterator
from functools import partial
from itertools import chain, islice

import pyarrow as pa
import pyarrow.csv

from bpserve.models.formats.grid import Grid, grid_from_rows, to_table
from bpserve.models.formats.header import SAMPLE_ROWS, Row, best_named, find_header
from bpserve.models.formats.parsed import Expected, Parsed, unreadable
from bpserve.models.formats.text import Bytes, occurrences
from bpserve.models.limits import Limits
from bpserve.models.options import FileOptions, Layout
from bpserve.models.table.cells import loose_name
from bpserve.models.table.numbers import PLAIN_NUMBER, Notation
from bpserve.models.validation import validate

_SEPARATORS = "\t;|,"
_FRACTION = re.compile(r"-?(0\.\d++|\d++\.(\d\d?|\d{4,}+))")
_EXCEL_HINT = re.compile(rb'"?sep=([\t;|,])"?(?=[\r\n])', re.I)

csv.field_size_limit(16 << 20)


def _separator(data: Bytes, options: FileOptions, expected: Expected) -> tuple[str, Bytes]:
    """The separator, and the data without Excel's hint at it."""
    if hint := _EXCEL_HINT.match(data):
        return hint[1].decode(), data[hint.end() :]
    if options.layout is not None:
        return options.layout.separator, data
    head = data[: max(1 << 16, data.find(b"\n", 1 << 16) + 1)]
    present = [mark for mark in _SEPARATORS if mark == "," or mark.encode() in head]
    return max(present, key=lambda separator: _fit(head, separator, expected)), data


def read_layout(data: Bytes, options: FileOptions, expected: Expected) -> Layout | None:
    """None if `data`, the start of a file, holds no record."""
    separator, data = _separator(data, options, expected)
    sample = list(islice(_rows(data, separator), SAMPLE_ROWS))
    header = find_header(sample, options.columns, expected, options.layout)
    if not (body := sample[header.first_data_row :]):
        return None
    found = {"separator": separator, "header_lines": body[0][0] - 1, "width": len(header.names)}
    return validate(Layout, found)


def read_delimited(data: Bytes, options: FileOptions, expected: Expected, limits: Limits) -> Parsed:
    separator, data = _separator(data, options, expected)
    rows = _rows(data, separator)
    sample = list(islice(rows, SAMPLE_ROWS))
    header = find_header(sample, options.columns, expected, options.layout)
    limits.check("fields", len(header.names), "columns")
    body = sample[header.first_data_row :]
    grid = None
    if len(sample) == SAMPLE_ROWS and body and len(body[0][1]) == len(header.names):
        plain = _plain_number_columns(header.names, body, options, expected)
        read = partial(_read_regular, data, separator, body[0][0], len(header.names))
        grid = read(plain) or (read(set()) if plain else None)
    grid = grid or grid_from_rows(chain(body, rows), len(header.names))
    return to_table(grid, header, options.decimal, separator == ";", expected)


def _fit(head: Bytes, separator: str, expected: Expected) -> tuple[bool, int, float, bool]:
    """How well a separator explains the first rows."""
    text = io.StringIO(head.decode(errors="replace"), newline="")
    reader = csv.reader(text, delimiter=separator, skipinitialspace=True)
    try:
        rows = list(islice(filter(any, reader), SAMPLE_ROWS))
    except csv.Error:
        rows = []
    split = [cells for cells in rows if len(cells) > 1]
    if not split:
        return False, 0, 0, separator == ","
    named = best_named(split, expected)[1]
    regularity = Counter(map(len, split)).most_common(1)[0][1] / len(rows)
    return named > 0 or regularity > 0.5 or separator == ",", named, regularity, False


def _rows(data: Bytes, separator: str) -> Iterator[Row]:
    source: list[str] = []

    def lines() -> Iterator[str]:
        for text in io.TextIOWrapper(io.BytesIO(data), "utf-8", newline=""):
            source.append(text)
            yield text

    reader = csv.reader(lines(), delimiter=separator, skipinitialspace=True)
    line = 1
    try:
        for cells in reader:
            if len(source) > 1 and not _is_well_quoted("".join(source), separator):
                raise unreadable("a quote is not closed, so the rows after it would be lost.", line)
            if "".join(cells).strip():
                yield line, cells
            line += len(source)
            source.clear()
    except csv.Error as error:
        raise unreadable(f"this is not CSV, or a quote is never closed ({error}).", line) from None


def _is_well_quoted(row: str, separator: str) -> bool:
    """A cell may span lines. One that a stray quote opened ends with the file, or in mid-cell at
    the next quote."""
    cell = rf'(?: *+"(?:[^"]++|"")*+" *+|(?! *+")[^{separator}\r\n]*+)'
    return bool(re.fullmatch(rf"{cell}(?:[{separator}]{cell})*+[\r\n]*+", row))


def _plain_number_columns(
    names: list[str], sample: list[Row], options: FileOptions, expected: Expected
) -> set[int]:
    """Columns that Arrow can convert as it reads: they hold a fraction such as 1.25, which is no
    code and no thousands separator. A later cell that does not convert means a second reading."""
    if options.decimal == "comma":
        return set()
    plain = set()
    for index, name in enumerate(map(loose_name, names)):
        cells = [row[index] for _, row in sample if index < len(row) and row[index]]
        is_number = name and name not in expected.text and not expected.keeps(name)
        is_number = is_number and expected.notations.get(name, Notation()).decimal != "comma"
        if (
            is_number
            and all(map(PLAIN_NUMBER.fullmatch, cells))
            and any(map(_FRACTION.fullmatch, cells))
        ):
            plain.add(index)
    return plain


def _read_regular(
    data: Bytes, separator: str, first_line: int, width: int, numbers: set[int]
) -> Grid | None:
    """Arrow's reader, for the usual file in which each line is one full row; otherwise None."""
    has_quotes = b'"' in data
    if has_quotes and f'{separator} "'.encode() in data:  # Arrow would keep those quotes
        return None
    names = list(map(str, range(width)))
    try:
        table = pyarrow.csv.read_csv(
            pa.BufferReader(pa.py_buffer(data)),
            pyarrow.csv.ReadOptions(
                use_threads=True, block_size=4 << 20, skip_rows=first_line - 1, column_names=names
            ),
            pyarrow.csv.ParseOptions(delimiter=separator, newlines_in_values=has_quotes),
            pyarrow.csv.ConvertOptions(
                column_types={
                    name: pa.float64() if int(name) in numbers else pa.string() for name in names
                },
                null_values=[""],
                check_utf8=False,
            ),
        )
    except pa.ArrowInvalid:
        return None
    end = len(data)
    while data[end - 1] in b"\r\n":
        end -= 1
    lines = range(first_line, occurrences(data, b"\n") - data.count(b"\n", end) + 2)
    return Grid(table.columns, lines) if len(lines) == table.num_rows else None
