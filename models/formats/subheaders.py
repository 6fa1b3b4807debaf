"""Rows between a sheet's column names and its records: a survey's questions, or units."""

import re
from collections.abc import Sequence

from bpserve.models.fields.column_stats import MOSTLY
from bpserve.models.table.cells import says_missing
from bpserve.models.table.numbers import parse_number

_IMPORT_ID = re.compile(r"""\s*+\{\s*+["']ImportId["']\s*+:""")
_FEWEST_NUMBERS = 3  # to call a column one of numbers; more would miss the units of a short file


def is_import_ids(cells: Sequence[str]) -> bool:
    """Whether this is the row with which Qualtrics ends its header."""
    filled = [cell for cell in cells if cell.strip()]
    return sum(bool(_IMPORT_ID.match(cell)) for cell in filled) > len(filled) / 2


def describes_columns(cells: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    """Whether a row has words above columns of numbers, and nothing that a record would have."""
    is_above_numbers = False
    for at, cell in enumerate(map(str.strip, cells)):
        if says_missing(cell):
            continue
        column = [row[at].strip() for row in below if at < len(row) and not says_missing(row[at])]
        numbers = list(filter(None, map(parse_number, column)))
        own = parse_number(cell)  # a unit such as 1/s parses too
        if cell in column or (own and own.unit in {None, *(one.unit for one in numbers)}):
            return False
        is_above_numbers |= len(numbers) >= max(_FEWEST_NUMBERS, MOSTLY * len(column))
    return is_above_numbers
