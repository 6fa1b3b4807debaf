"""Tags as inputs: a dense one for each common tag, and sparse ones for a long tail."""

import zlib
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import chain
from typing import Any

import numpy as np

from bpserve.models.arrays import Floats, Ints, Sparse
from bpserve.models.encoding.sparse_rows import (
    Entries,
    check_hashes,
    commonest,
    look_up,
    sparse_rows,
)

Bag = dict[str, float]
"""A record's tags, each with a weight near 1."""

_ALL_DENSE = 320  # up to here dense inputs cost less than sparse ones, and are pruned better
_DENSE_BESIDE_SPARSE = 32
_SPARSE_WEIGHT = 0.5  # about what a word of a short text has


@dataclass(frozen=True)
class TagEncoding:
    dense_hashes: np.ndarray
    hashes: np.ndarray
    """Of the sparse inputs. Both are sorted."""

    def widths(self) -> dict[str, int]:
        return {"tags": len(self.dense_hashes)}

    @property
    def sparse_width(self) -> int:
        return len(self.hashes)

    def dense(self, bags: Any) -> Floats:
        hashes, rows, weights = _entries(bags)
        places, is_known = look_up(self.dense_hashes, hashes)
        inputs = np.zeros((len(bags), len(self.dense_hashes)), np.float32)
        inputs[rows[is_known], places[is_known]] = weights[is_known]
        return inputs

    def sparse(self, bags: Any) -> Sparse:
        return sparse_rows(self.entries(bags), (len(bags), self.sparse_width))

    def entries(self, bags: Any) -> Entries:
        hashes, rows, weights = _entries(bags)
        places, is_known = look_up(self.hashes, hashes)
        return Entries(rows[is_known], places[is_known], _SPARSE_WEIGHT * weights[is_known])

    def check(self, size: int) -> None:
        check_hashes(self.dense_hashes)
        check_hashes(self.hashes)


def hash_tags(tags: Iterable[str]) -> Ints:
    return np.array([zlib.crc32(tag.encode(errors="replace")) for tag in tags], np.uint32)


def _entries(bags: Any) -> tuple[Ints, Ints, Floats]:
    rows = np.arange(len(bags)).repeat(np.fromiter(map(len, bags), np.intp, len(bags)))
    weights = np.fromiter(chain.from_iterable(map(dict.values, bags)), np.float32, len(rows))
    return hash_tags(chain.from_iterable(bags)), rows, weights


def has_long_tail(bags: Any) -> bool:
    """Whether there are too many tags for a dense input each."""
    rows = np.unique(hash_tags(chain.from_iterable(bags[:50_000])), return_counts=True)[1]
    return bool(np.count_nonzero(rows > 1) > _ALL_DENSE)


def fit_tag_encoding(bags: Any, most_inputs: int) -> TagEncoding:
    hashes, rows = np.unique(hash_tags(chain.from_iterable(bags)), return_counts=True)
    repeated = int(np.count_nonzero(rows > 1)) or len(rows)
    dense = commonest(rows, repeated if repeated <= _ALL_DENSE else _DENSE_BESIDE_SPARSE)
    rows[dense] = 0
    # Even a tag of one row gets an input: unlike an n-gram, it may be all that the row has.
    sparse = commonest(
        rows, min(int(np.count_nonzero(rows)), most_inputs) * (repeated > _ALL_DENSE)
    )
    return TagEncoding(hashes[dense], hashes[sparse])
