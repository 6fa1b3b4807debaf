"""Text on which quadratic work would take many minutes."""

import subprocess
import sys

import pytest

from bpserve.models.errors import InputError
from bpserve.models.formats.text import to_utf8
from bpserve.service.options import checked_name


def refusal_of(call):
    """In a process of its own, because nothing can interrupt a regular expression or `normalize`.
    The time allowed is a guard against hanging."""
    code = f"from bpserve.service.options import *\n{call}"
    return subprocess.run(
        [sys.executable, "-c", code], capture_output=True, text=True, timeout=60
    ).stderr


def test_a_name_of_combining_marks():
    assert "ValueError: a name is 1 to 64" in refusal_of(
        r"checked_name('a' + '\u0301' * 500_000 + '\u0316' * 500_000)"
    )
    assert checked_name("\u03b1\u0314\u0342\u0345" * 64) == "\u1f87" * 64


def test_a_key_of_brackets():
    call = r"validate_training({'fields': {'[' * 1_000_000 + '\n': 'nothing'}})"
    assert "InputError: fields: " in refusal_of(call)


@pytest.mark.parametrize("charset", ["punycode", "IDNA"])
def test_encodings_for_host_names_are_not_charsets(charset):
    with pytest.raises(InputError, match="not a known text encoding"):
        to_utf8(b"abc-", charset)
