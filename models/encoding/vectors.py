"""Vectors as inputs: each entry centred and scaled."""

from dataclasses import dataclass

import numpy as np

from bpserve.models.arrays import Floats
from bpserve.models.encoding.numbers import FARTHEST, soften
from bpserve.models.errors import require

_SAMPLE_ROWS = 10_000
_LONGEST_LIST_OF_MEASUREMENTS = 32


@dataclass(frozen=True)
class VectorEncoding:
    centre: np.ndarray
    scale: np.ndarray

    def widths(self) -> dict[str, int]:
        return {"vectors": len(self.centre)}

    def dense(self, vectors: Floats) -> Floats:
        with np.errstate(over="ignore"):
            scaled = ((vectors - self.centre) / self.scale).clip(-FARTHEST, FARTHEST)
        scaled[np.isnan(scaled)] = 0
        return soften(scaled)

    def check(self, size: int) -> None:
        is_fitting = self.centre.shape == self.scale.shape == (size,) and self.scale.min() > 0
        require(is_fitting, "a vector's encoding does not fit it")


def fit_vector_encoding(vectors: Floats) -> VectorEncoding:
    """Pixels and embeddings share one scale; a list of unlike measurements gets one for each."""
    vectors = vectors[:: 1 + len(vectors) // _SAMPLE_ROWS]
    known = ~np.isnan(vectors)
    counts = np.maximum(known.sum(axis=0), 1)
    centre = vectors.sum(axis=0, where=known, dtype=np.float64) / counts
    scale = np.sqrt(np.square(vectors - centre).sum(axis=0, where=known) / counts)
    if len(scale) > _LONGEST_LIST_OF_MEASUREMENTS:
        scale = np.maximum(scale, np.median(scale))
    scale = np.where(scale > 1e-30, scale, 1)
    return VectorEncoding(centre.astype(np.float32), scale.astype(np.float32))
