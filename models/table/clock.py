"""Times of day and their zones, alone or as part of a timestamp. Patterns are for lower case."""

import re

from bpserve.models.table.cells import tidy

Parts = dict[str, str]
"""A pattern's named groups; "" for one that took no part."""

_LONGEST_SPELLING = 60
# Some have several meanings. CST is as in RFC 2822, BST is British and IST is Indian.
_ZONES_BY_HOURS_EAST = {
    -10: "hst",
    -9: "akst",
    -8: "pst akdt",
    -7: "mst pdt",
    -6: "cst mdt",
    -5: "est cdt",
    -4: "edt",
    -3: "brt",
    0: "z ut utc gmt wet",
    1: "cet mez west bst wat",
    2: "cest mesz eet sast",
    3: "eest msk eat",
    5.5: "ist",
    7: "wib ict",
    8: "hkt sgt awst",
    9: "jst kst",
    9.5: "acst",
    10: "aest",
    10.5: "acdt",
    11: "aedt",
    12: "nzst",
    13: "nzdt",
}
_ZONES = {name: east for east, names in _ZONES_BY_HOURS_EAST.items() for name in names.split()}
_AFTERNOON = ("p", "下午", "午後", "오후")

ZONE = (
    rf"(?: ?(?P<zone>{'|'.join(_ZONES)}))?"
    r"(?: ?(?P<hours_east>[+-]\d\d?):?(?P<minutes_east>\d\d)?"
    # A name after an offset adds nothing: JavaScript's (…), Java's […], and Go's with its m=+0.1.
    r"(?: \([^()]+\)|\[[^\[\]]+\]| (?:[a-z]{3,5}|[+-]\d{2,4})(?: m=[+-][\d.]+)?)?)?"
)


def clock_pattern(mark: str) -> str:
    """With `mark` between hours, minutes and seconds. It is only for text of bounded length."""
    second = rf"(?:{mark}|[分분] ?)(?P<second>\d\d(?:[.,]\d+)?|\d(?=[秒초]))[秒초]?"
    minute = rf"(?:{mark}|[時时点시] ?)(?P<minute>\d\d|\d(?=[分분]))(?:{second}|[分분])?"
    return (
        r"(?:(?P<half_before>上午|下午|午前|午後|오전|오후) ?)?"
        rf"(?P<hour>\d\d?)(?:{minute}|[時时시]|(?= ?[ap]\.? ?m))"
        rf"(?: ?(?P<half>[ap])\.? ?m\.?| uhr)?{ZONE}"
    )


_CLOCK = re.compile(clock_pattern(":"))


def clock_parts(cell: object) -> Parts | None:
    """The named parts of text that is spelt like a time of day."""
    if isinstance(cell, str) and len(cell) <= _LONGEST_SPELLING:
        match = _CLOCK.fullmatch(tidy(cell).lower())
        return match.groupdict("") if match else None
    return None


def half_of_day(parts: Parts) -> str:
    return parts.get("half") or parts.get("half_before", "")


def clock_seconds(parts: Parts) -> float:
    """Since the midnight in UTC that starts the same date, so an offset can take them outside
    the day. Raises ValueError."""
    hour, minute = int(parts["hour"]), int(parts["minute"] or 0)
    second = float(parts["second"].replace(",", ".") or 0)
    if (half := half_of_day(parts)) and hour <= 12:
        hour = hour % 12 + 12 * (half in _AFTERNOON)
    if (hour, minute, second) > (24, 0, 0) or minute > 59 or second >= 61:
        raise ValueError("no such time")
    return 60 * (60 * hour + minute - _minutes_east(parts)) + second


def _minutes_east(parts: Parts) -> float:
    if not (hours := parts["hours_east"]):
        return 60 * _ZONES.get(parts["zone"], 0)
    minutes = 60 * abs(int(hours)) + int(parts["minutes_east"] or 0)
    if minutes >= 24 * 60:
        raise ValueError("no such offset")
    return -minutes if hours[0] == "-" else minutes
