"""One training column, as the kinds of field look it over."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from bpserve.models.errors import Diagnostics
from bpserve.models.fields.sentences import SentenceEncoder
from bpserve.models.limits import Limits
from bpserve.models.table import name_hints
from bpserve.models.table.cells import says_missing
from bpserve.models.table.columns import Coded, Column, Conventions, cells_of, coded, row_count
from bpserve.models.table.dates import DateOrder
from bpserve.models.table.nesting import parsed_cell

MOSTLY = 0.9
"""The share of its filled cells that makes a column one of numbers, or of dates."""
ENOUGH_TO_JUDGE = 12
"""Fewer values than this say nothing by not repeating."""

_SAMPLE_ROWS = 2_000  # settles a share to within a point or two


def is_identifier_name(name: str) -> bool:
    return bool(name_hints.IDENTIFIER.search(name))


class UselessFieldError(Exception):
    """Its message is the reason for which the field is ignored."""


class MixedUnitsError(Exception):
    """Its message names a column whose numbers cannot be compared, and their units."""


@dataclass(frozen=True)
class ColumnStats:
    name: str
    column: Column
    is_given: bool
    """Whether the caller named the kind, which is then never second-guessed."""
    conventions: Conventions
    fold_case: bool
    date_order: DateOrder | None
    limits: Limits
    diagnostics: Diagnostics
    already_read: dict[str, Any]
    is_portable: bool = False
    sentence_encoder: SentenceEncoder | None = None

    @property
    def rows(self) -> int:
        return row_count(self.column)

    @cached_property
    def types(self) -> set[type]:
        """Of its cells."""
        column = self.column
        if isinstance(column, np.ndarray):
            return {list if column.ndim > 1 else bool if column.dtype == bool else float}
        return set(map(type, column.values if isinstance(column, Coded) else cells_of(column)))

    @cached_property
    def distinct(self) -> Coded:
        return coded(self.column)

    @cached_property
    def sample(self) -> list[tuple[Any, int]]:
        """Distinct filled cells and their counts, from rows all over the column."""
        values, codes = self.distinct.values, self.distinct.codes
        if len(values) > _SAMPLE_ROWS:
            # With so many values, any that means missing is among the commonest.
            common = np.argsort(-self.distinct.counts())[:_SAMPLE_ROWS].tolist()
            codes = codes[~np.isin(codes, [code for code in common if says_missing(values[code])])]
            codes = codes[np.random.default_rng(0).permutation(len(codes))[:_SAMPLE_ROWS]]
        counts = np.bincount(codes)
        pairs = ((values[code], int(counts[code])) for code in np.flatnonzero(counts).tolist())
        return [(cell, count) for cell, count in pairs if not says_missing(cell)]

    @cached_property
    def lists(self) -> list[list[Any]]:
        """Some of its cells, if they are lists, or lists written as JSON."""
        if list in self.types:
            cells = cells_of(
                self.column[:_SAMPLE_ROWS] if isinstance(self.column, np.ndarray) else self.column
            )
            lists = [cell for cell in cells if isinstance(cell, list)]
            return lists[:: 1 + len(lists) // _SAMPLE_ROWS]
        if str not in self.types or self.share(lambda cell: str(cell)[:1] == "[") < MOSTLY:
            return []
        parsed = [(parsed_cell(cell), count) for cell, count in self.sample]
        return [
            cell for cell, count in parsed if isinstance(cell, list) for _ in range(min(count, 20))
        ]

    def share(self, test: Callable[[Any], object]) -> float:
        """Of the filled cells."""
        total = sum(count for _, count in self.sample)
        return sum(count for cell, count in self.sample if test(cell)) / max(total, 1)

    def refuse_if_useless(self, reason: str | None) -> None:
        if reason is not None and not self.is_given:
            raise UselessFieldError(reason)
