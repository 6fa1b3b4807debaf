"""What openpyxl's streaming reader does not tell: merged ranges, and uncalculated formulas."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import IO, NamedTuple
from xml.parsers import expat
from zipfile import ZipFile

from openpyxl.utils import coordinate_to_tuple, get_column_letter, range_boundaries

LAST_ROW, _LAST_COLUMN = 1 << 20, 1 << 14
_XLSXWRITER_CALC_ID = "124519"
_CHUNK_BYTES = 1 << 20
_WORTH_PARSING = re.compile(rb"<f[\s/>]|:f[\s/>]|mergeCell|\x00")  # NUL: the XML is UTF-16


class Area(NamedTuple):
    """Counted from 1, with both ends."""

    top: int
    left: int
    bottom: int
    right: int

    @classmethod
    def of(cls, reference: str) -> "Area":
        left, top, right, bottom = range_boundaries(reference)
        return cls(top or 1, left or 1, bottom or LAST_ROW, right or _LAST_COLUMN)

    @property
    def first_cell(self) -> str:
        return f"{get_column_letter(self.left)}{self.top}"


@dataclass
class Markup:
    merged: list[Area] = field(default_factory=list)
    without_result: list[Area] = field(default_factory=list)
    """Formulas that have no stored result. An array formula covers several cells."""
    zeros: list[Area] = field(default_factory=list)
    """Formulas whose stored result is 0."""
    last_result: dict[int, int] = field(default_factory=dict)
    """For each column, the last row with a formula that has any other result."""


def attributes_of(archive: ZipFile, part: str, tag: str) -> list[dict[str, str]]:
    found: list[dict[str, str]] = []
    if part in archive.namelist():
        parser = expat.ParserCreate()
        parser.StartElementHandler = lambda name, attributes: (
            found.append(attributes) if name.rpartition(":")[2] == tag else None
        )
        parser.Parse(archive.read(part), True)
    return found


def awaits_calculation(archive: ZipFile, workbook_part: str) -> bool:
    """Whether the writer left the formulas to Excel, as XlsxWriter does, storing 0 for each.

    openpyxl's `book.calculation` cannot say: it takes an absent fullCalcOnLoad for true.
    """
    return any(
        given.get("fullCalcOnLoad") in ("1", "true")
        # In its manual mode, XlsxWriter sets no such flag.
        or (given.get("calcId"), given.get("calcOnSave")) == (_XLSXWRITER_CALC_ID, "0")
        for given in attributes_of(archive, workbook_part, "calcPr")
    )


def read_markup(source: IO[bytes]) -> Markup:
    reader = _Reader()
    if any(map(_WORTH_PARSING.search, _overlapping_chunks(source))):
        source.seek(0)
        parser = expat.ParserCreate()
        parser.StartElementHandler, parser.EndElementHandler = reader.start, reader.end
        parser.CharacterDataHandler = reader.text
        while chunk := source.read(_CHUNK_BYTES):
            parser.Parse(chunk)
    return reader.markup


def _overlapping_chunks(source: IO[bytes]) -> Iterator[bytes]:
    chunk = b""
    while more := source.read(_CHUNK_BYTES):
        yield (chunk := chunk[-16:] + more)


class _Reader:
    """Follows `<row r="2"><c r="B2" t="str"><f>formula</f><v>result</v></c></row>`."""

    def __init__(self) -> None:
        self.markup = Markup()
        self._row = self._column = 0
        self._type = self._open_tag = ""
        self._formula: dict[str, str] | None = None
        self._result: list[str] | None = None

    def start(self, name: str, attributes: dict[str, str]) -> None:
        tag = self._open_tag = name.rpartition(":")[2]
        if tag == "c":
            place = attributes.get("r")
            self._column = coordinate_to_tuple(place)[1] if place else self._column + 1
            self._type, self._formula, self._result = attributes.get("t", "n"), None, None
        elif tag in ("v", "is"):
            self._result = []
        elif tag == "f":
            self._formula = attributes
        elif tag == "row":
            self._row, self._column = int(float(attributes.get("r", self._row + 1))), 0
        elif tag == "mergeCell":
            self.markup.merged.append(Area.of(attributes["ref"]))

    def text(self, text: str) -> None:
        if self._open_tag == "v" and self._result is not None:
            self._result.append(text)

    def end(self, name: str) -> None:
        self._open_tag = ""
        if self._formula is None or name.rpartition(":")[2] != "c":
            return
        area = Area(self._row, self._column, self._row, self._column)
        if self._formula.get("t") == "array" and "ref" in self._formula:
            area = Area.of(self._formula["ref"])
        result = "".join(self._result or ())
        if self._result is None or not (result or self._type in ("str", "inlineStr")):
            self.markup.without_result.append(area)
        elif result == "0" and self._type == "n":
            self.markup.zeros.append(area)
        else:
            self.markup.last_result[self._column] = self._row
