"""What a single cell means as a number or as a category."""

import math
import re
import unicodedata

from bpserve.models.errors import quote
from bpserve.models.table.columns import ABSENT

Scalar = bool | int | float | str

GAP_WORDS = frozenset({"", "na", "n/a", "#n/a", "?", "nan", "null", "none"})
"""Text that means "missing" where a number or a date is expected."""

NUMBER = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?|[+-]?inf(inity)?", re.ASCII | re.I)
CODE = re.compile(r"0\d+", re.ASCII)
_WHOLE = re.compile(r"(-?(?:0|[1-9]\d*))\.0+", re.ASCII)


def is_gap(cell: object) -> bool:
    """Whether a cell is missing in a field of any kind."""
    if isinstance(cell, str):
        return not cell.strip()
    return cell is None or cell is ABSENT or cell != cell


def is_gap_word(cell: object) -> bool:
    return cell.strip().lower() in GAP_WORDS if isinstance(cell, str) else is_gap(cell)


def to_number(cell: object) -> float:
    """A cell as a float, NaN if missing. Raises ValueError for anything else."""
    if isinstance(cell, float):
        return cell
    if isinstance(cell, int):
        return float(cell) if cell.bit_length() < 1024 else math.inf
    if isinstance(cell, str) and NUMBER.fullmatch(text := cell.strip()):
        return float(text)
    if is_gap_word(cell):
        return math.nan
    raise ValueError(f"{quote(cell)} is not a number.")


def tidy(text: str) -> str:
    """Text without the differences in spacing and Unicode form that nobody means."""
    return " ".join(unicodedata.normalize("NFKC", text).split())


def loose_name(name: str) -> str:
    """The form in which two spellings of a field name compare equal."""
    return tidy(name).casefold()


def category_key(cell: object, fold_case: bool) -> str | None:
    """The text by which categories compare, None if missing. 30, 30.0 and "30" share one."""
    if is_gap(cell):
        return None
    if isinstance(cell, str):
        text = tidy(cell)
        if whole := _WHOLE.fullmatch(text):
            return whole[1]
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
