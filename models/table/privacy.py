"""Which values a version may hold as text."""

import hashlib
import re

from bpserve.models.table import name_hints

_EMAIL = re.compile(r"[^\s@]@[\w-]{1,63}\.[^\W\d]")
_PHONE = re.compile(
    r"(?<![\w+])(?!\d{4}[-./]\d\d?[-./]\d\d?\b|\d\d?[-./]\d\d?[-./]\d{4}\b)(?:"
    r"\+(?:[ ().-]{0,2}\d){7,15}"  # international
    r"|\(\d{2,5}\)(?:[ .-]?\d){6,10}"  # with an area code in brackets
    r"|0(?:[ ./-]{0,3}\d){8,14}"  # with a trunk prefix
    r"|\d(?:[ .-]?\d){9,12}"
    r"|\d{3}-\d{4}"
    r")(?!\w)"
)
_SEVEN_DIGITS = re.compile(r"(?:\d\D{0,2}){7}")


def is_personal(text: str, field_name: str = "") -> bool:
    """Whether some text holds an e-mail address or a phone number."""
    if len(text) < 5:
        return False
    in_phone_field = name_hints.PHONE.search(field_name) and _SEVEN_DIGITS.search(text)
    return bool(in_phone_field or _EMAIL.search(text) or _PHONE.search(text))


def fewest_to_name(rows: int) -> int:
    """A value in fewer rows than this is rare, and may point at one person."""
    return 1 if rows < 30 else 2 if rows < 1000 else 4


def fingerprint(text: str) -> int:
    """64 bits by which a value is recognised without being stored, the same in every process."""
    digest = hashlib.blake2b(text.encode(errors="replace"), digest_size=8).digest()
    return int.from_bytes(digest, signed=True)
