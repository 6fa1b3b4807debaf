"""The signs, brackets, currencies and units that people write around a number."""

import re
from typing import NamedTuple

PERCENT = "%"

_SYMBOLS = "$€£¥₹₩₽₺₪฿₫₦₱"
_CODES = (
    "USD|EUR|GBP|JPY|CNY|RMB|INR|CHF|CAD|AUD|NZD|SEK|NOK|DKK|PLN|CZK|HUF|BRL|MXN|ZAR|SGD|HKD|KRW"
    "|TRY|AED|SAR|ILS|THB|IDR|MYR|PHP|VND|RUB|UAH|NGN|KES|RON"
)
_SAME = {"usd": "$", "us$": "$", "eur": "€", "gbp": "£", "inr": "₹", "元": "¥", "円": "¥"}
_CURRENCY = rf"[A-Z]{{0,2}}[{_SYMBOLS}]|{_CODES}|kr\.?|zł|Kč|Rs\.?|元|円"
# Without a space before them only these count, so that 2018A, 3G and 1st stay codes.
_MEASURE = (
    r"mg|g|kg|lbs?|oz|mm|cm|m|km|in|ft|mi|m2|m3|ml|l|ms|s|secs?|mins?|h|hrs?|°[CF]?|[KMGTk]i?B"
    r"|k?Wh?|mph|km/h|[kMG]?Hz|px"
)
_KNOWN = re.compile(rf"{_CURRENCY}|{_MEASURE}|%|day|week|month|year|hour|minute|second", re.I)
_IS_CURRENCY = re.compile(_CURRENCY, re.I)
_DRESSED = re.compile(
    rf"(?P<lead>[-+(]?) ?(?P<before>{_CURRENCY})? ?(?P<inner>[-+(]?)"
    r"(?P<digits>[\d.,][\d.,'’ ]*?)(?P<trail>[-)]?)"
    rf"(?: ?(?P<after>%|{_CURRENCY}|{_MEASURE})| (?P<word>[^\W\d_]{{1,12}}))?(?P<close>\)?)"
)


class Stripped(NamedTuple):
    digits: str
    sign: int
    unit: str | None


def strip_units(text: str) -> Stripped | None:
    """`text` must be short: the pattern backtracks."""
    match = _DRESSED.fullmatch(text)
    if match is None or (match["before"] and (match["after"] or match["word"])):
        return None
    marks = "".join(match.group("lead", "inner", "trail", "close"))
    if marks not in ("", "+", "-", "()"):  # brackets are an accountant's minus
        return None
    unit = (match["before"] or match["after"] or match["word"] or "").lower()
    unit = unit.removesuffix("s") if len(unit) > 2 and not is_currency(unit) else unit
    return Stripped(
        match["digits"], -1 if marks in ("-", "()") else 1, _SAME.get(unit, unit) or None
    )


def is_currency(unit: str) -> bool:
    return bool(_IS_CURRENCY.fullmatch(unit))


def is_known(unit: str) -> bool:
    return bool(_KNOWN.fullmatch(unit))
