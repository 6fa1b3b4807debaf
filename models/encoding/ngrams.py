"""Hashing the word and character n-grams of many texts at once, with whole-array operations.

A version stores only these hashes, so any change to them is a change of bundle format.
"""

import unicodedata
from collections.abc import Iterator, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from bpserve.models.arrays import Ints

UNSPACED = "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30ff\u3400-\u9fff\uf900-\ufaff"
"""Thai, Lao, Burmese, Khmer, kana and Han, in which no space marks where a word ends."""

_LONGEST = 4  # of the character n-grams; longer ones add time and no accuracy
_SPACE, _LETTER, _ALONE = 0, 1, 2  # punctuation and an unspaced script's characters stand alone
# Arrays, since NumPy would otherwise make one of a scalar on each use.
_MIX, _PLACE, _PAIR, _ONE, _FIFTEEN = (
    np.array(number, np.uint32) for number in (0x9E3779B1, 0x85EBCA77, 0xC2B2AE3D, 1, 15)
)


class Ngrams(NamedTuple):
    hashes: Ints
    """uint32. The lowest bit is 1 for words and pairs of words, and 0 for characters."""
    starts: Ints
    """In the texts joined by spaces, with one more space in front."""
    length: Ints | int


@cache
def _character_classes() -> Ints:
    letters = [unicodedata.category(chr(point))[0] in "LMN" for point in range(0x10000)]
    classes = np.where(letters, _LETTER, _ALONE).astype(np.uint8)
    for first, last in zip(UNSPACED[::3], UNSPACED[2::3], strict=True):
        classes[ord(first) : ord(last) + 1] = _ALONE
    classes[ord(" ")] = _SPACE
    return classes


def _mixed(numbers: Ints) -> Ints:
    numbers = np.multiply(numbers, _MIX)
    numbers ^= numbers >> _FIFTEEN
    return numbers


def ngrams(texts: Sequence[str]) -> Iterator[Ngrams]:
    """The texts must have single spaces between words, and none at their ends."""
    points = np.frombuffer(f" {' '.join(texts)} ".encode("utf-32-le", "replace"), np.uint32)
    classes = _character_classes().take(points, mode="clip")
    yield from _words(points, classes, texts)
    is_filled, hashes = classes != _SPACE, _mixed(points)
    is_whole = is_filled[:-1] | is_filled[1:]
    for length in range(2, _LONGEST + 1):
        hashes = _mixed(hashes[:-1] + points[length - 1 :])
        if length > 2:  # only its ends may be spaces
            is_whole = is_whole[:-1] & is_filled[length - 2 : -1]
        starts = is_whole.nonzero()[0]
        yield Ngrams(hashes.take(starts) << _ONE, starts, length)


def _words(points: Ints, classes: Ints, texts: Sequence[str]) -> Iterator[Ngrams]:
    is_first = np.empty(len(points), bool)
    is_first[0] = True
    np.not_equal(classes[1:] & classes[:-1], _LETTER, out=is_first[1:])
    firsts = is_first.nonzero()[0]  # of each word, and of each space
    places = np.arange(len(points), dtype=np.uint32)
    places -= np.maximum.accumulate(places * is_first)
    sums = np.add.reduceat(_mixed(_mixed(points + places * _PLACE)), firsts, dtype=np.uint32)
    words = classes.take(firsts).nonzero()[0]
    hashes, starts, ends = sums.take(words), firsts.take(words), firsts.take(words + 1)
    yield Ngrams(hashes | _ONE, starts, ends - starts)
    pairs = _mixed(hashes[:-1] * _PAIR + hashes[1:]) | _ONE
    within: Ints | slice = slice(None)
    if len(texts) > 1:
        rows = rows_by_place(texts).take(starts)
        within = (rows[1:] == rows[:-1]).nonzero()[0]
    yield Ngrams(pairs[within], starts[:-1][within], (ends[1:] - starts[:-1])[within])


def rows_by_place(texts: Sequence[str]) -> Ints:
    """For each place in the joined texts, the row of the n-grams that start there."""
    lengths = np.fromiter(map(len, texts), np.intp, len(texts))
    return np.arange(len(texts), dtype=np.uint32).repeat(lengths + 1)


def count_ngrams(texts: Sequence[str]) -> tuple[Ints, Ints, Ints]:
    """Each text's distinct n-grams, as hashes in rising order, their rows and their counts."""
    found = list(ngrams(texts))
    keys = hashes = np.concatenate([part.hashes for part in found])
    if len(texts) > 1:
        rows = rows_by_place(texts).take(np.concatenate([part.starts for part in found]))
        keys = np.column_stack([rows, hashes]).view("<u8").ravel()
    keys.sort()
    is_first = np.ones(len(keys) + 1, bool)
    np.not_equal(keys[1:], keys[:-1], out=is_first[1:-1])
    firsts = is_first.nonzero()[0]
    distinct, counts = keys.take(firsts[:-1]), firsts[1:] - firsts[:-1]
    if len(texts) == 1:
        return distinct, np.zeros(len(distinct), np.uint32), counts
    halves = distinct.view("<u4")
    return halves[1::2], halves[::2], counts
