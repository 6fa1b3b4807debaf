"""Reading xlsx. Cells become text, and are then read just as a CSV file's are."""

import io
import warnings
import zipfile
from collections.abc import Iterator
from datetime import datetime
from itertools import chain, islice
from typing import Any

from bpserve.models.errors import InputError, quote, quote_some
from bpserve.models.limits import Limits
from bpserve.service.extras import require
from bpserve.service.formats.grid import grid_from_rows, to_table
from bpserve.service.formats.header import SAMPLE_ROWS, Row, expected_in, find_header
from bpserve.service.formats.parsed import Expected, Parsed, unreadable
from bpserve.service.formats.text import Bytes
from bpserve.service.options import FileOptions

warnings.filterwarnings("ignore", module="openpyxl")  # about styles, which do not matter here


def read_workbook(data: Bytes, options: FileOptions, expected: Expected, limits: Limits) -> Parsed:
    openpyxl = require("openpyxl", extra="xlsx")
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            limits.check_unpacked(sum(member.file_size for member in archive.infolist()))
        book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
        rows = _rows(_choose_sheet(book.worksheets, options.sheet, expected, limits), limits)
        sample = list(islice(rows, SAMPLE_ROWS))
        header = find_header(sample, options.columns, expected)
        width = len(header.names)
        body = chain(sample[header.first_data_row :], rows)
        padded = ((line, cells + [""] * (width - len(cells))) for line, cells in body)
        grid = grid_from_rows(padded, width)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # a damaged workbook fails in many ways inside zipfile and openpyxl
        raise unreadable(f"The file cannot be read as an xlsx workbook: {error}") from None
    return to_table(grid, header, options.decimal, False, expected)


def _choose_sheet(sheets: list[Any], name: str | None, expected: Expected, limits: Limits) -> Any:
    titles = [sheet.title for sheet in sheets]
    if name is not None:
        if name not in titles:
            raise unreadable(f"There is no sheet {quote(name)}, only {quote_some(titles)}.")
        return sheets[titles.index(name)]
    fitting = [
        sheet
        for sheet in sheets
        if any(expected_in(row, expected) for _, row in islice(_rows(sheet, limits), SAMPLE_ROWS))
    ]
    if len(fitting) > 1:
        raise unreadable(
            f"The sheets {quote_some([sheet.title for sheet in fitting])} could each hold the "
            "records. Name one with the option sheet."
        )
    return (fitting or sheets)[0]


def _rows(sheet: Any, limits: Limits) -> Iterator[Row]:
    sheet.reset_dimensions()  # the size that a file declares is often wrong
    widest = count = 0
    for line, cells in enumerate(sheet.iter_rows(), 1):
        texts = list(map(_text, cells))
        while texts and not texts[-1].strip():
            texts.pop()
        if texts:
            widest, count = max(widest, len(texts)), count + 1
            limits.check("fields", widest, "columns")
            limits.check("cells", widest * count, "cells")
            yield line, texts


def _text(cell: Any) -> str:
    value = cell.value
    if isinstance(value, datetime):
        return value.isoformat().removesuffix("T00:00:00")
    if type(value) is int and set(cell.number_format) == {"0"}:  # a code shown as 007
        return str(value).zfill(len(cell.number_format))
    if isinstance(value, float) and str(value)[-4:-3] == ".":
        return f"{value}0"  # so that 1.234 cannot be taken for a thousand and more
    return "" if value is None else str(value)
