"""The apostrophe that keeps a spreadsheet from running a CSV cell as a formula."""

import re

from bpserve.models.table.numbers import PLAIN_NUMBER

_FORMULA = re.compile(r"\s*[=+\-@＝＋－＠]|[\t\r\n]")


def escaped(text: str) -> str:
    is_number = PLAIN_NUMBER.fullmatch(text) and text[-1].isdigit()
    return f"'{text}" if _FORMULA.match(text) and not is_number else text


def unescaped(text: str) -> str:
    """For a cell that may have come back from one of our own replies."""
    return text[1:] if text[:1] == "'" and escaped(text[1:]) == text else text
