"""What a model remembers about each field of its training records."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from bpserve.models.table.cells import Scalar, category_key
from bpserve.models.table.dates import DateOrder

Kind = Literal["numeric", "categorical", "date", "vector", "ignored"]

# The codes of a categorical field: these two, then one for each of its categories.
MISSING = 0
OTHER = 1
FIRST_CATEGORY = 2


@dataclass(frozen=True)
class Field:
    name: str
    kind: Kind
    has_gaps: bool = False
    reason: str | None = None
    """Why the field is ignored."""
    categories: list[Scalar] = field(default_factory=list)
    """Each in its commonest spelling, the most frequent first."""
    spellings: dict[str, int] = field(default_factory=dict)
    """The code of each category's text as it was spelt in training."""
    fold_case: bool = True
    date_order: DateOrder | None = None
    length: int = 0
    """How many numbers a vector holds."""

    @cached_property
    def code_of_key(self) -> dict[str | None, int]:
        codes = enumerate(self.categories, FIRST_CATEGORY)
        return {None: MISSING} | {category_key(cell, self.fold_case): code for code, cell in codes}

    @cached_property
    def code_of_cell(self) -> dict[Any, int]:
        """A short cut past `category_key` for the cells that callers usually send."""
        known: dict[Any, int] = {None: MISSING, **self.spellings}
        if all(isinstance(cell, bool) for cell in self.categories):
            known |= {cell: code for code, cell in enumerate(self.categories, FIRST_CATEGORY)}
        return known
