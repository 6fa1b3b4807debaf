"""What the encodings of text and tags share: hashed inputs, gathered into sparse rows."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from bpserve.models.arrays import Bools, Floats, Ints, Sparse
from bpserve.models.errors import require


class Entries(NamedTuple):
    rows: Ints
    inputs: Ints
    values: Floats


@dataclass(slots=True)
class OneRow:
    """Stands in for a sparse array in a product: making one would take longer than the product."""

    inputs: Ints
    values: Floats

    def __matmul__(self, weights: Floats) -> Floats:
        return self.values[None] @ weights.take(self.inputs, axis=0)


def look_up(known: Ints, hashes: Ints) -> tuple[Ints, Bools]:
    """Each hash's place among the sorted known ones, and whether it is there at all."""
    if not len(known):
        return np.zeros(len(hashes), np.intp), np.zeros(len(hashes), bool)
    places = known[:-1].searchsorted(hashes)
    return places, known.take(places) == hashes


def sparse_rows(entries: Entries, shape: tuple[int, int]) -> Sparse:
    from scipy.sparse import csr_array

    rows, columns, values = entries
    if shape[0] > 1:
        order = np.argsort(rows.astype(np.min_scalar_type(shape[0])), kind="stable")  # by radix
        columns, values = columns.take(order), values.take(order)
    starts = np.zeros(shape[0] + 1, np.int32)
    np.cumsum(np.bincount(rows, minlength=shape[0]), out=starts[1:])
    return csr_array(
        (values.astype(np.float32, copy=False), columns.astype(np.int32), starts), shape
    )


def joined(parts: list[Sparse], side_by_side: bool) -> Sparse:
    from scipy.sparse import hstack, vstack

    return parts[0] if len(parts) == 1 else (hstack if side_by_side else vstack)(parts, "csr")


def commonest(counts: Ints, most: int) -> Ints:
    """The places of at most this many of the largest counts, in their own order."""
    return np.sort(np.argsort(-counts, kind="stable")[:most])


def check_hashes(hashes: Any) -> None:
    is_sorted = hashes.ndim == 1 and (hashes[1:] > hashes[:-1]).all()
    require(hashes.dtype == np.uint32 and is_sorted, "its hashes are out of order")
