"""When a cell is missing, and when two cells or two names are the same."""

import math
import re
import unicodedata
from enum import Enum

from bpserve.models.errors import quote

Scalar = bool | int | float | str
Label = bool | int | float | str


class _Absent(Enum):
    ABSENT = "absent"


ABSENT = _Absent.ABSENT
"""The cell of a record that lacks the key, which is not the same as a null."""

MISSING_WORDS = frozenset(
    {"", "na", "n/a", "n.a.", "<na>", "?", "nan", "nat", "null", "none", "nil", "undefined", r"\n"}
    | {"-", "--", "---", "–", "—", ".", "$-", "$ -"}
    | {"#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!", "#error!", "#nv"}
    | {"0000-00-00", "0000-00-00 00:00:00", "0000-00-00t00:00:00", "00/00/0000", "00.00.0000"}
)
"""Text that means "missing" where a number or a date is expected."""

# Every pattern on users' text is possessive or bounded, so that it takes linear time.
_WHOLE = re.compile(r"(-?[1-9]\d*+)\.0++|-?(0)(?:\.0++)?", re.ASCII)
# Normalising sorts each run of combining marks in quadratic time, so long text goes in pieces.
_NORMALISED_AT_ONCE = 128


def is_missing(cell: object) -> bool:
    """Whether a cell is missing in a field of any kind."""
    if isinstance(cell, str):
        return not cell.strip()
    return cell is None or cell is ABSENT or cell != cell or cell == {}


def says_missing(cell: object) -> bool:
    return cell.strip().lower() in MISSING_WORDS if isinstance(cell, str) else is_missing(cell)


def normalised(text: str) -> str:
    """NFKC, under which full-width digits and composed letters have one form."""
    if text.isascii():
        return text
    starts = range(0, len(text), _NORMALISED_AT_ONCE)
    pieces = (text[start : start + _NORMALISED_AT_ONCE] for start in starts)
    return "".join([unicodedata.normalize("NFKC", piece) for piece in pieces])


def tidy(text: str) -> str:
    """Text without the differences in spacing and Unicode form that nobody means."""
    return " ".join(normalised(text).split())


def loose_name(name: str) -> str:
    """The form in which two spellings of a field name compare equal."""
    return tidy(name).casefold()


def category_key(cell: object, fold_case: bool) -> str | None:
    """The text by which categories compare, None if missing. 30, 30.0 and "30" share one."""
    if is_missing(cell):
        return None
    if isinstance(cell, str):
        text = tidy(cell)
        if whole := _WHOLE.fullmatch(text):
            return whole[1] or whole[2]
        return text.casefold() if fold_case else text
    if isinstance(cell, bool):
        return "true" if cell else "false"
    if isinstance(cell, int | float) and cell not in (math.inf, -math.inf):
        return str(plain(cell))
    raise ValueError(f"{quote(cell)} is not a category: send text, a number or a boolean.")


def plain(cell: Scalar) -> Scalar:
    """A cell as it is shown back to the user: text trimmed, and 30.0 as 30."""
    if isinstance(cell, float) and cell.is_integer() and abs(cell) < 2**63:
        return int(cell)
    if isinstance(cell, int) and abs(cell) >= 2**63:
        return str(cell)  # too long for most JSON readers, and for a bundle
    return cell.strip() if isinstance(cell, str) else cell
