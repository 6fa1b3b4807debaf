"""Several fields' values together, as one more category that is known only by its digest."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from bpserve.models.arrays import Ints
from bpserve.models.encoding.sparse_rows import look_up
from bpserve.models.encoding.values import FIRST_CATEGORY, UNKNOWN, Form, digests_of

Source = tuple[str, Form]
"""A field's name, and the form of the feature that is meant."""

_MOST_KEYS = 100_000  # the commonest; each takes about 20 bytes in a version


@dataclass(frozen=True)
class Cross:
    sources: list[Source]
    """Its contribution is credited to the first."""
    keys: np.ndarray
    """Sorted."""
    is_whole_row: bool = False

    @classmethod
    def fit(
        cls, sources: list[Source], columns: Sequence[Any], is_whole_row: bool = False
    ) -> "Cross":
        keys, counts = np.unique(_keys(columns), return_counts=True)
        commonest = np.argsort(-counts, kind="stable")[:_MOST_KEYS]
        return cls(sources, np.sort(keys[commonest]), is_whole_row)

    @property
    def code_count(self) -> int:
        return FIRST_CATEGORY + len(self.keys)

    def codes(self, columns: Sequence[Any]) -> Ints:
        places, is_known = look_up(self.keys, _keys(columns))
        return np.where(is_known, FIRST_CATEGORY + places, UNKNOWN)


def _keys(columns: Sequence[Any]) -> Any:
    return digests_of(list(map(np.asarray, columns))).astype(np.uint32)
