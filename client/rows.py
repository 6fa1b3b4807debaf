"""Finding where rows end, and counting the records among them. Nothing here is guessed.

The patterns never give back what they have matched, so they take linear time. Groups are
atomic, because early releases of Python 3.11 match possessive groups wrongly.
"""

import re
from itertools import islice

_LINE_END = r"(?:\r\n?+|\n)"


def whole_rows(text: str, separator: str | None) -> tuple[int, int]:
    """Where the last whole row ends, and how many rows up to there are not empty.

    `text` starts at a row's start. With no separator it is JSON Lines.
    """
    end = max(text.rfind("\n"), text.rfind("\r")) + 1
    if separator is None or '"' not in text:
        lines = "\n" + _ending_in_newlines(text[:end])
        empty = re.findall(rf"\n(?>(?:[^\S\n]|[{separator or ' '}])*)(?=\n)", lines)
        return end, lines.count("\n") - 1 - len(empty)
    # Only a quote at the start of a cell opens it: the one in `a 5" nail` is just text.
    cell = rf' *+(?:"(?>[^"]*+(?:""[^"]*+)*)"|(?!"))[^{separator}\r\n]*+'
    blank = rf' *+(?>"\s*+"|)[^\S{separator}\r\n]*+'
    empty_row = rf"{blank}(?>(?:[{separator}]{blank})*){_LINE_END}"
    record = rf'(?:[^"\r\n]*+(?!")|{cell}(?>(?:[{separator}]{cell})*))'
    rows = re.findall(rf"{empty_row}|{record}({_LINE_END})|(.+)", text[:end], re.S)
    unclosed = rows.pop()[1] if rows and rows[-1][1] else ""
    return end - len(unclosed), len(rows) - rows.count(("", ""))


def count_records(text: str, separator: str | None) -> int:
    """For the end of a file, which ends its last row and any open quote."""
    end, records = whole_rows(text + "\n", separator)
    return records + (whole_rows(text[end:] + '"\n', separator)[1] if end < len(text) else 0)


def count_lines(text: str) -> int:
    return _ending_in_newlines(text).count("\n")


def _ending_in_newlines(text: str) -> str:
    if "\r" not in text or not re.search(r"\r(?!\n)", text):
        return text
    return text.replace("\r\n", "\n").replace("\r", "\n")


def end_of_lines(text: str, lines: int) -> int:
    """Where that many lines end, or all the whole lines if there are fewer."""
    return max((end.end() for end in islice(re.finditer(_LINE_END, text), lines)), default=0)


def without_header(answers: bytes) -> bytes:
    """A CSV reply after its first row, in which a quoted name may hold line ends."""
    header = re.match(rb'(?>(?:[^"\n]++|"[^"]*+")*)\n', answers)
    return answers[header.end() if header else 0 :]
