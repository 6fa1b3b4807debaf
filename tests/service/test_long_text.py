"""Text on which quadratic work would take many minutes."""

import pytest

from bpserve.models.errors import InputError
from bpserve.models.formats.text import to_utf8
from bpserve.models.validation import validate
from bpserve.service.options import TrainRequest, checked_name


def test_a_name_of_combining_marks():
    with pytest.raises(ValueError, match="1 to 64"):
        checked_name("a" + "\u0301" * 500_000 + "\u0316" * 500_000)
    assert checked_name("\u03b1\u0314\u0342\u0345" * 64) == "\u1f87" * 64


def test_a_key_of_brackets():
    with pytest.raises(InputError, match="fields: "):
        validate(TrainRequest, {"fields": {"[" * 1_000_000 + "\n": "nothing"}})


@pytest.mark.parametrize("charset", ["punycode", "IDNA"])
def test_encodings_for_host_names_are_not_charsets(charset):
    with pytest.raises(InputError, match="not a known text encoding"):
        to_utf8(b"abc-", charset)
