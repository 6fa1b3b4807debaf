"""Reading xlsx. Cells become text, and are then read just as a CSV file's are."""

import io
import warnings
import zipfile
from collections.abc import Iterator
from dataclasses import replace
from itertools import chain, islice
from typing import Any

import openpyxl
from openpyxl.cell.read_only import ReadOnlyCell
from openpyxl.worksheet._reader import WorkSheetParser

from bpserve.models.errors import InputError, quote, quote_some
from bpserve.models.formats.formulas import refuse_uncalculated, uncalculated
from bpserve.models.formats.grid import grid_from_rows, to_table
from bpserve.models.formats.header import SAMPLE_ROWS, Header, Row, expected_in, find_header
from bpserve.models.formats.merged import fill_header, fill_records
from bpserve.models.formats.parsed import Expected, Parsed, unreadable
from bpserve.models.formats.sheet_cells import as_fractions, cell_text
from bpserve.models.formats.sheet_xml import (
    LAST_ROW,
    Markup,
    attributes_of,
    awaits_calculation,
    read_markup,
)
from bpserve.models.formats.text import Bytes
from bpserve.models.limits import Limits
from bpserve.models.options import FileOptions, TrainOptions
from bpserve.models.table.cells import loose_name

warnings.filterwarnings("ignore", module="openpyxl")  # about styles, which do not matter here

_LONGEST_NUMBER_FORMAT = 1000  # Excel allows 255; openpyxl's patterns take quadratic time on one


def read_workbook(data: Bytes, options: FileOptions, expected: Expected, limits: Limits) -> Parsed:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            limits.check_unpacked(sum(member.file_size for member in archive.infolist()))
            for style in attributes_of(archive, "xl/styles.xml", "numFmt"):
                if len(style.get("formatCode", "")) > _LONGEST_NUMBER_FORMAT:
                    raise ValueError("a number format is too long.")
            zeros_are_suspect = awaits_calculation(archive, "xl/workbook.xml")
        book = openpyxl.load_workbook(io.BytesIO(data), read_only=True, data_only=True)
        sheet: Any = _choose_sheet(book.worksheets, options.sheet, expected, limits)
        with sheet._get_source() as source:
            markup = read_markup(source)
        rows = _rows(sheet, limits)
        sample = list(islice(rows, SAMPLE_ROWS))
        header = _header(sample, markup, options, expected)
        header_line = sample[header.first_data_row - 1][0] if header.first_data_row else 0
        used = _used_columns(header.names, options, expected)
        refuse_uncalculated(markup, zeros_are_suspect, header_line, used)
        width = len(header.names)
        body: Iterator[Row] = chain(sample[header.first_data_row :], rows)
        if plain := _columns_without_unit(header.names, expected):
            body = ((line, as_fractions(cells, plain)) for line, cells in body)
        padded = ((line, cells + [""] * (width - len(cells))) for line, cells in body)
        grid = grid_from_rows(fill_records(padded, markup.merged, header.names, limits), width)
    except (InputError, MemoryError):
        raise
    except Exception as error:  # a damaged workbook fails in many ways inside zipfile and openpyxl
        raise unreadable(f"The file cannot be read as an xlsx workbook: {error}") from None
    return replace(to_table(grid, header, options.decimal, False, expected), sheet=sheet.title)


def _header(sample: list[Row], markup: Markup, options: FileOptions, expected: Expected) -> Header:
    """Found before ranges are filled, when a merged title is still a single cell."""
    try:
        header = find_header(sample, options.columns, expected)
    except InputError:
        if markup.without_result:  # the likely cause, since such cells look empty
            raise uncalculated(markup.without_result[0]) from None
        raise
    if (end := header.first_data_row - header.extra_rows) > 1 and markup.merged:
        fill_header(sample[:end], markup.merged)
        return find_header(sample, options.columns, expected)
    return header


def _used_columns(names: list[str], options: FileOptions, expected: Expected) -> list[int]:
    used = {loose_name(name) for name in names if name and expected.wants(name)} | expected.kept
    if isinstance(options, TrainOptions):
        used -= {loose_name(name) for name, kind in options.fields.items() if kind == "ignored"}
    return [column for column, name in enumerate(names, 1) if loose_name(name) in used]


def _columns_without_unit(names: list[str], expected: Expected) -> set[int]:
    """A field that was trained on 0.12 refuses 12%, but a cell's format must not cause that."""
    notations = enumerate(map(expected.notations.get, map(loose_name, names)))
    return {index for index, notation in notations if notation and notation.unit is None}


def _choose_sheet(sheets: list[Any], name: str | None, expected: Expected, limits: Limits) -> Any:
    titles = [sheet.title for sheet in sheets]
    if name is not None:
        if name not in titles:
            raise unreadable(f"There is no sheet {quote(name)}, only {quote_some(titles)}.")
        return sheets[titles.index(name)]
    samples = {
        sheet: [row for _, row in islice(_rows(sheet, limits), SAMPLE_ROWS)] for sheet in sheets
    }
    fitting = [
        sheet for sheet, rows in samples.items() if any(expected_in(row, expected) for row in rows)
    ]
    if len(fitting) > 1:
        raise unreadable(
            f"The sheets {quote_some([sheet.title for sheet in fitting])} could each hold the "
            "records. Name one with the option sheet."
        )
    return max(fitting or sheets, key=lambda sheet: sum(map(len, samples[sheet])))  # not a cover


def _rows(sheet: Any, limits: Limits) -> Iterator[Row]:
    """From openpyxl's parser, since `iter_rows` would make every cell and row that is left out."""
    book, widest, count = sheet.parent, 0, 0
    with sheet._get_source() as source:
        parser = WorkSheetParser(
            source,
            sheet._shared_strings,
            data_only=True,
            epoch=book.epoch,
            date_formats=book._date_formats,
            timedelta_formats=book._timedelta_formats,
        )
        for line, cells in parser.parse():
            if line > LAST_ROW:
                raise unreadable(f"a sheet has at most {LAST_ROW:,} rows.", line)
            filled = {
                cell["column"]: cell_text(ReadOnlyCell(sheet, **cell))
                for cell in cells
                if cell["value"] is not None
            }
            if width := max((at for at, text in filled.items() if text.strip()), default=0):
                widest, count = max(widest, width), count + 1
                limits.check("fields", widest, "columns")
                limits.check("cells", widest * count, "cells")
                texts = [""] * width
                for at, text in filled.items():
                    if at <= width:
                        texts[at - 1] = text
                yield line, texts
