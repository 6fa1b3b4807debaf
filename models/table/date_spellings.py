"""The ways in which dates are written, and taking one apart."""

import re

from bpserve.models.table.calendar_words import MONTHS, WEEKDAYS
from bpserve.models.table.cells import tidy
from bpserve.models.table.clock import ZONE, Parts, clock_pattern

_LONGEST_SPELLING = 120  # fits JavaScript's zone names, and bounds every pattern's work

_WORD = r"[^\W\d_]"
_YEAR = r"(?P<year>\d{4})"
_ANY_YEAR = r"(?P<year>\d{4}|\d\d)"
_RECENT_YEAR = r"(?P<year>(?:19|20)\d\d)"  # with no day beside it, any other is likelier a code
_MONTH = r"(?P<month>0[1-9]|1[0-2])"
_MONTH_NAME = rf"(?P<month_name>{_WORD}{{3,12}}+)\.?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th|er|o|°|\.o?)?"
_WEEKDAY = rf"(?:{_WORD}++(?:-feira)?\.?, (?:den |le )?|(?P<weekday>{_WORD}++)\.? )?"
_CLOCK = clock_pattern("[:.h]")
_THEN_CLOCK = rf"(?:(?:[t:_]|,? (?:(?:at|um|à|às|a las?|alle(?: ore)?|om|kl\.?|в|-) )?){_CLOCK})?"
_COMPACT_DATE = rf"{_RECENT_YEAR}{_MONTH}(?P<day>\d\d)"

_SPELLINGS = [
    re.compile(spelling)
    for spelling in (
        rf"{_YEAR}(?P<mark>[/.:-]|\. )(?P<month>\d\d?)(?P=mark)(?P<day>\d\d?)\.?{_THEN_CLOCK}",
        rf"{_WEEKDAY}(?P<first>\d\d?)(?P<mark>[/.-]|\. )(?P<next>\d\d?)(?P=mark){_ANY_YEAR}"
        + _THEN_CLOCK,
        # With RFC 2822, Apache's 05/Jan/2024:10:15:00 and SAS's 05JAN2024.
        rf"\[?{_WEEKDAY}{_DAY}(?: de | of |[ /-])?{_MONTH_NAME}(?: del? |,? |[/-])?{_ANY_YEAR}"
        rf"(?: ?[гr]\.?)?{_THEN_CLOCK}\]?",
        rf"{_WEEKDAY}{_MONTH_NAME}[ /-]{_DAY}(?:,? |[,/-]){_YEAR}{_THEN_CLOCK}",
        rf"{_WEEKDAY}{_MONTH_NAME} {_DAY} {_CLOCK} {_YEAR}",  # ctime
        rf"{_YEAR}[ /-]{_MONTH_NAME}[ /-]{_DAY}{_THEN_CLOCK}",
        rf"{_ANY_YEAR} ?[年년] ?(?P<month>\d\d?) ?[月월](?: ?(?P<day>\d\d?) ?[日号일]"
        rf"(?: ?(?:\(.\)|星期.|周.|.曜日|.요일))?(?: ?{_CLOCK})?)?",
        rf"{_COMPACT_DATE}(?:t|[ _](?=\d{{6}}))(?P<hour>\d\d)(?P<minute>\d\d)"
        rf"(?P<second>\d\d(?:[.,]\d+)?)?{ZONE}",
        rf"{_COMPACT_DATE}[t ]{_CLOCK}",
        rf"{_RECENT_YEAR}[/-]{_MONTH}",
        rf"(?P<month>0?[1-9]|1[0-2])/{_RECENT_YEAR}",
        rf"{_MONTH_NAME}(?: de |,? |[/-]){_RECENT_YEAR}",
        rf"{_RECENT_YEAR}[ -]{_MONTH_NAME}",
    )
]
_TWO_DIGITS = re.compile(r"\d\d")


def spelt_parts(cell: object) -> Parts | None:
    """Those of the first spelling that fits. `month` is a number, however it was written.

    Where day and month could be either way round, they are `first` and `next`.
    """
    if not (isinstance(cell, str) and len(cell) <= _LONGEST_SPELLING and _TWO_DIGITS.search(cell)):
        return None
    text = tidy(cell).lower()
    for spelling in _SPELLINGS:
        if match := spelling.fullmatch(text):
            parts = match.groupdict("")
            if parts.get("weekday") and parts["weekday"] not in WEEKDAYS:
                continue
            if "month_name" not in parts:
                return parts
            if month := MONTHS.get(parts["month_name"]):
                return parts | {"month": str(month)}
    return None
