"""Text as sparse inputs: the TF-IDF of its hashed n-grams."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bpserve.models.arrays import Floats, Ints, Sparse
from bpserve.models.encoding.ngrams import count_ngrams, ngrams
from bpserve.models.encoding.sparse_rows import (
    Entries,
    check_hashes,
    commonest,
    joined,
    look_up,
    sparse_rows,
)
from bpserve.models.errors import require

FEWEST_ROWS = 2
"""An n-gram of a single row would be most of the version's size, and teach next to nothing."""

_CHUNK_CHARACTERS = 60_000  # hashed at once; more would spill out of the processor's cache
_COUNTED_CHARACTERS = 8_000_000  # more find few n-grams that there is still room for


@dataclass(frozen=True)
class TextEncoding:
    hashes: np.ndarray
    """Sorted; one for each input."""
    rarity: np.ndarray
    """The inverse document frequency of each."""
    unknown_rarity: float
    """N-grams with no input count towards a text's length, so that a strange text says less."""

    def widths(self) -> dict[str, int]:
        return {}

    @property
    def sparse_width(self) -> int:
        return len(self.hashes)

    @cached_property
    def _rarities(self) -> Floats:
        return np.append(self.rarity, self.unknown_rarity).astype(np.float32)

    def sparse(self, texts: Any) -> Sparse:
        parts = [
            sparse_rows(self.entries(one), (len(one), self.sparse_width)) for one in _chunks(texts)
        ]
        return joined(parts, side_by_side=False)

    def entries(self, texts: Sequence[str]) -> Entries:
        hashes, rows, counts = count_ngrams(texts)
        places, is_known = look_up(self.hashes, hashes)
        values = np.log(counts, dtype=np.float32)
        values += 1
        values *= self._rarities.take(np.where(is_known, places, -1))
        # A text's words and its characters each get unit length, so that neither drowns the other.
        halves = (2 * rows + (hashes & 1)).astype(np.intp)
        values /= np.sqrt(
            np.bincount(halves, values * values), dtype=np.float32, casting="unsafe"
        ).take(halves)
        known = is_known.nonzero()[0]
        return Entries(rows.take(known), places.take(known), values.take(known))

    def by_character(self, text: str, inputs: Ints, amounts: Floats) -> Floats:
        """Spread an amount for each of a text's inputs evenly over the characters that make it."""
        found = list(ngrams([text]))
        hashes, starts = (np.concatenate([part[at] for part in found]) for at in (0, 1))
        lengths = np.concatenate([np.broadcast_to(part.length, len(part.starts)) for part in found])
        order = np.argsort(inputs)
        places, is_known = look_up(self.hashes[inputs[order]], hashes)
        places, starts, lengths = places[is_known], starts[is_known], lengths[is_known]
        each = amounts[order][places] / np.bincount(places)[places] / lengths
        size = len(text) + 3
        steps = np.bincount(starts, each, size) - np.bincount(starts + lengths, each, size)
        return np.cumsum(steps, dtype=np.float64)[1:-2]

    def check(self, size: int) -> None:
        check_hashes(self.hashes)
        is_fitting = self.rarity.shape == self.hashes.shape
        require(
            is_fitting and 0.5 <= self._rarities.min() <= self._rarities.max() < 99,
            "a text's encoding is out of range",
        )


def _chunks(texts: Any) -> Iterator[Sequence[str]]:
    if len(texts) <= 1:
        yield list(texts)
        return
    chunk_of = np.fromiter(map(len, texts), np.intp, len(texts)).cumsum() + np.arange(len(texts))
    starts = np.diff(chunk_of // _CHUNK_CHARACTERS).nonzero()[0] + 1
    for chunk in np.split(texts, starts):
        yield chunk.tolist()


def fit_text_encoding(texts: Any, most_inputs: int) -> TextEncoding:
    texts = texts[:: 1 + sum(map(len, texts)) // _COUNTED_CHARACTERS]
    every = np.concatenate([count_ngrams(chunk)[0] for chunk in _chunks(texts)])
    hashes, rows = np.unique(every, return_counts=True)
    kept = commonest(rows, min(most_inputs, int(np.count_nonzero(rows >= FEWEST_ROWS))))
    rarity = 1 + np.log((1 + len(texts)) / (1 + np.append(rows[kept], 1)))
    return TextEncoding(hashes[kept], rarity[:-1].astype(np.float16), float(rarity[-1]))
