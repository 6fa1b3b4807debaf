"""What the kinds share whose value is one number, such as an amount or a moment."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bpserve.models.arrays import Floats
from bpserve.models.encoding.encoder import Budget, Encoding
from bpserve.models.encoding.numbers import fit_number_encoding
from bpserve.models.errors import Diagnostics, quote
from bpserve.models.fields.column_stats import ColumnStats
from bpserve.models.fields.field import Feature, Field, Reading
from bpserve.models.fields.profile import Profile, Shift, decile_profile, shares_between
from bpserve.models.table.columns import Column, cells_of

_MOST_STRAYS = 0.01
"""Up to this share of a column, a slip of the hand is likelier than a wrong kind."""
_LARGE_COLUMN = 200  # filled cells; a person can mend a smaller one


class OrderedField(Field, frozen=True, kw_only=True):
    def features(self) -> list[Feature]:
        return [Feature(self, "number", name=self.name)]

    def read(self, column: Column, reading: Reading) -> Sequence[Any]:
        return [self.numbers(column, reading)]

    def numbers(self, column: Column, reading: Reading) -> Any:
        known = reading.already_read
        return self.parse(column, reading) if known is None else known[self.name]

    def parse(self, column: Column, reading: Reading) -> Any:
        """A number for each cell, with NaN for missing."""
        raise NotImplementedError

    def fit_encoding(self, feature: Feature, column: Any, budget: Budget) -> Encoding:
        return fit_number_encoding(column, self.has_missing, budget.bins)

    def profile(self, columns: Sequence[Any]) -> Profile:
        return decile_profile(columns[0])

    def shift(self, profile: Profile, columns: Sequence[Any], cells: Column) -> Shift:
        return Shift(shares_between(profile.edges, columns[0]))

    def threshold(self, low: float, high: float) -> tuple[float, int]:
        """The value above `low` and at most `high` that a person would write in a rule, and a
        rank that rises with its roundness."""
        raise NotImplementedError

    def shown(self, number: float) -> Any:
        """A threshold as a rule holds it. `read` takes it back."""
        raise NotImplementedError

    def from_rule(self, value: Any) -> float:
        """Raises ValueError or TypeError for anything that `shown` could not have given."""
        raise NotImplementedError

    def is_stray(self, cell: object) -> bool:
        """Whether a cell that cannot be read is plainly no value, not one that is in doubt."""
        return True

    def read_for_training(self, stats: ColumnStats) -> Floats:
        """The column's numbers. It refuses a column in which they never vary."""
        faults = Diagnostics(every_error=True)
        reading = Reading(stats.rows, stats.conventions, faults)
        numbers: Floats = np.asarray(self.read(stats.column, reading)[0], np.float64)
        stats.already_read[self.name] = numbers
        filled = np.count_nonzero(~np.isnan(numbers)) + len(faults.errors)
        cells = cells_of(stats.column) if faults.errors else ()
        are_strays = all(self.is_stray(cells[fault["record"]]) for fault in faults.errors)
        if not are_strays or filled < _LARGE_COLUMN or len(faults.errors) > _MOST_STRAYS * filled:
            option = f'"fields": {{"{self.name}": "categorical"}}'
            fix = f" Correct it, or send {option} if these are categories."
            described = ((fault["record"], fault["message"] + fix) for fault in faults.errors)
            stats.diagnostics.reject(self.name, described)
        elif faults.errors:  # their text may be anything, so the version keeps none of it
            stats.diagnostics.warn(
                "stray_cells",
                f"Field {quote(self.name)} has {len(faults.errors)} cell(s) that are not "
                f"{self.kind} values. They were read as missing; at prediction they are errors.",
            )
        if np.isnan(numbers).all():
            stats.refuse_if_useless("always missing")
        elif numbers.min() == numbers.max():
            stats.refuse_if_useless("constant")
        return numbers
