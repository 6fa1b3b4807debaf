"""A short, plain CSV file for prediction, read without Arrow, whose calls cost more than its cells.

Anything that the full reader would have to think about is left to it.
"""

import csv
import re
from functools import lru_cache

from bpserve.models.formats.header import TOTAL
from bpserve.models.formats.parsed import Expected, Parsed
from bpserve.models.formats.text import Bytes
from bpserve.models.options import FileOptions
from bpserve.models.table.cells import loose_name
from bpserve.models.table.columns import Column, Table

_MOST_BYTES = 64 << 10
_PLAIN_NUMBERS = re.compile(r"(?:(?:-?+(?:0|[1-9]\d{0,14}+)(?:\.\d++)?+)?+,)*+", re.ASCII)
_NO_OPTIONS = (None,) * 3


def read_short_sheet(data: Bytes, options: FileOptions, expected: Expected) -> Parsed | None:
    given = options.decimal, options.columns, options.layout
    if len(data) > _MOST_BYTES or given != _NO_OPTIONS or expected.kept:
        return None
    header, *lines = data.decode().rstrip("\r\n").replace("\r\n", "\n").split("\n")
    if not lines or header in lines or not (plan := _plan(header, expected)):
        return None
    try:
        rows = list(csv.reader(lines, skipinitialspace=True, strict=True))
    except csv.Error:
        return None
    names, numeric = plan
    if len(rows) != len(lines) or set(map(len, rows)) != {len(names)}:
        return None
    if any(not "".join(row).strip() or "{" in row[0] for row in rows):
        return None
    if any(re.match(TOTAL, cell.strip()) for cell in rows[-1][:3]):
        return None
    columns: list[Column] = []
    for cells, is_numeric in zip(zip(*rows, strict=True), numeric, strict=True):
        if not is_numeric:
            columns.append(tuple(map(str.strip, cells)))
        elif _are_plain_numbers(cells):
            columns.append(tuple([float(cell) if cell else None for cell in cells]))
        else:
            return None
    table = Table(len(rows), dict(zip(names, columns, strict=True)))
    return Parsed(table, lines=range(2, len(rows) + 2))


def _are_plain_numbers(cells: tuple[str, ...]) -> bool:
    joined = ",".join(cells) + ","
    return bool(_PLAIN_NUMBERS.fullmatch(joined)) and joined.count(",") == len(cells)


@lru_cache(maxsize=256)
def _plan(header: str, expected: Expected) -> tuple[list[str], list[bool]] | None:
    """The names, and which are numeric fields, if this is plainly a header with all the fields."""
    names = header.split(",")
    loose = list(map(loose_name, names))
    is_plain = (
        len(set(loose)) == len(loose) > 1
        and all(name and name == name.strip() and name != "Unnamed: 0" for name in names)
        and not re.search(r'[";|\t\r]', header)
        and expected.wanted is not None
        and expected.wanted <= set(loose)
        and not expected.gatherers
        and expected.target not in expected.wanted
        and all(notation.decimal != "comma" for notation in expected.notations.values())
    )
    return (names, [name in expected.notations for name in loose]) if is_plain else None
