"""A field's histogram in training, against which drift is measured."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from itertools import chain
from typing import Any

import numpy as np

from bpserve.models.arrays import Floats
from bpserve.models.encoding.sparse_rows import look_up
from bpserve.models.encoding.tags import hash_tags
from bpserve.models.errors import require

_PROFILED_ROWS = 4_000
_COMMON_TOKENS = 60
_CLUSTERS = 8


@dataclass(frozen=True)
class Profile:
    edges: list[float]
    shares: list[float]
    """The first bin holds the missing values."""
    hashes: np.ndarray | None = None
    """For text and tags: the sorted hashes of the tokens that training knew."""
    centres: np.ndarray | None = None
    """For vectors: [clusters, length]."""


@dataclass(frozen=True)
class Shift:
    shares: Floats
    """Of new rows, in the profile's bins."""
    details: dict[str, Any] = field(default_factory=dict)


def decile_profile(numbers: Floats) -> Profile:
    known = np.sort(numbers[~np.isnan(numbers)])
    edges = np.unique(known[np.arange(1, 10) * len(known) // 10]).tolist() if len(known) else []
    return Profile(edges, shares_between(edges, numbers).tolist())


def shares_between(edges: list[float], numbers: Floats) -> Floats:
    # A value on an edge gets a bin of its own, so that a field of few values is told apart.
    place = np.searchsorted(edges, numbers) + np.searchsorted(edges, numbers, "right")
    bins = np.where(np.isnan(numbers), 0, 1 + place)
    return np.bincount(bins, minlength=2 * len(edges) + 2) / len(numbers)


def token_profile(records: Sequence[Collection[str]]) -> Profile:
    """Each record is binned by how many of its tokens are unknown, which a new topic raises, and
    its common tokens by their group, which a new mix of topics moves."""
    records = records[:: 1 + len(records) // _PROFILED_ROWS]
    counts = Counter(chain.from_iterable(records))
    hashes, firsts = np.unique(hash_tags(counts), return_index=True)
    rows = np.fromiter(counts.values(), np.intp, len(counts))[firsts]
    common = hashes[np.argsort(-rows, kind="stable")[:_COMMON_TOKENS]]
    profile = Profile(np.sort(common).astype(float).tolist(), [], hashes[rows > 1])
    # A training record must not vouch for its own tokens, as a new one cannot.
    shares = _token_shares(profile.edges, hashes[rows > 2], records)
    return Profile(profile.edges, shares.tolist(), profile.hashes)


def token_shift(profile: Profile, records: Sequence[Collection[str]]) -> Shift:
    require(profile.hashes is not None, "a profile has no tokens")
    records = records[:: 1 + len(records) // _PROFILED_ROWS]
    return Shift(_token_shares(profile.edges, profile.hashes, records))


def _token_shares(common: list[float], known: Any, records: Sequence[Collection[str]]) -> Floats:
    """The missing; then half of the rest by unknown tokens, and half by common ones."""
    sizes = np.fromiter(map(len, records), np.intp, len(records))
    hashes, rows = hash_tags(chain.from_iterable(records)), np.arange(len(records)).repeat(sizes)
    unknown = (
        np.bincount(rows, ~look_up(known, hashes)[1], len(records))[sizes > 0] / sizes[sizes > 0]
    )
    by_novelty = np.bincount(np.ceil(unknown * 5).astype(np.intp), minlength=6)
    places, is_common = look_up(np.array(common, np.uint32), hashes)
    by_token = np.bincount(np.where(is_common, 1 + places, 0), minlength=1 + len(common))
    halves = [
        counts / max(counts.sum(), 1) * np.mean(sizes > 0) / 2 for counts in (by_novelty, by_token)
    ]
    return np.concatenate([[np.mean(sizes == 0)], *halves])


def cluster_profile(vectors: Floats) -> Profile:
    """Each vector is binned by its nearest cluster, and by how far from it it lies."""
    vectors = vectors[:: 1 + len(vectors) // _PROFILED_ROWS]
    filled = np.nan_to_num(vectors[~np.isnan(vectors).all(axis=1)]).clip(-1e15, 1e15)
    if len(filled) < 20 * _CLUSTERS:  # so few would make centres of single records
        return decile_profile(vectors.mean(axis=1, dtype=np.float64))
    fitted, others = filled[::2], filled[1::2]
    centres = fitted[:: len(fitted) // _CLUSTERS][:_CLUSTERS]
    for _ in range(4):
        members = np.eye(_CLUSTERS, dtype=np.float32)[_nearest(centres, fitted)[0]]
        # Drawn towards the mean, so that no centre is one record.
        centres = (members.T @ fitted + 3 * fitted.mean(axis=0)) / (
            members.sum(axis=0)[:, None] + 3
        )
    edges = np.quantile(_nearest(centres, others)[1], [0.5, 0.9]).tolist()
    shares = cluster_shift(Profile(edges, [], centres=centres), others).shares
    shares = np.append(1 - len(filled) / len(vectors), shares[1:] * len(filled) / len(vectors))
    return Profile(edges, shares.tolist(), centres=centres)


def cluster_shift(profile: Profile, vectors: Floats) -> Shift:
    if profile.centres is None:
        return Shift(shares_between(profile.edges, vectors.mean(axis=1, dtype=np.float64)))
    clusters, distances = _nearest(profile.centres, np.nan_to_num(vectors).clip(-1e15, 1e15))
    bins = 1 + clusters * (1 + len(profile.edges)) + np.searchsorted(profile.edges, distances)
    bins[np.isnan(vectors).all(axis=1)] = 0
    size = 1 + len(profile.centres) * (1 + len(profile.edges))
    return Shift(np.bincount(bins, minlength=size) / len(vectors))


def _nearest(centres: Floats, vectors: Floats) -> tuple[Any, Any]:
    middle = centres.mean(axis=0)
    centres, vectors = centres - middle, vectors - middle
    squares = np.square(centres).sum(axis=1) - 2 * vectors @ centres.T
    return squares.argmin(axis=1), squares.min(axis=1) + np.einsum("ij,ij->i", vectors, vectors)
