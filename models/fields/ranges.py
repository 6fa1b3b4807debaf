"""Records about which training says nothing: all missing, or far outside its range."""

from dataclasses import dataclass

import numpy as np

from bpserve.models.arrays import Bools, Floats
from bpserve.models.encoding.values import Values
from bpserve.models.errors import Diagnostics, quote
from bpserve.models.fields.schema import Schema

Ranges = dict[str, tuple[float, float]]
"""For a field of amounts, its lowest and highest value in training."""

FAR_SPANS = 3
"""Beyond the range by this many times its length. Fewer would catch more honest outliers."""

_AMOUNTS = ("numeric", "duration", "vector")  # dates move on, and times go round


def ranges_of(schema: Schema, values: Values) -> Ranges:
    ranges = {}
    for field, columns in zip(schema.used_fields, schema.by_field(values.columns()), strict=True):
        if field.kind in _AMOUNTS:
            low, high = np.fmin.reduce(columns[0], None), np.fmax.reduce(columns[0], None)
            if low < high:
                ranges[field.name] = float(low), float(high)
    return ranges


def reach_of(low: float, high: float) -> tuple[float, float]:
    return low - FAR_SPANS * (high - low), high + FAR_SPANS * (high - low)


@dataclass(frozen=True)
class RangeCheck:
    schema: Schema
    ranges: Ranges
    lowest: Floats
    highest: Floats
    """For each number feature."""

    @classmethod
    def over(cls, schema: Schema, ranges: Ranges) -> "RangeCheck":
        numbers = [feature for feature in schema.features if feature.form == "number"]
        limits = [
            reach_of(*ranges[one.field.name]) if one.field.name in ranges else (-np.inf, np.inf)
            for one in numbers
        ]
        return cls(schema, ranges, *np.reshape(limits, (-1, 2)).T.copy())

    def unusual(self, values: Values, diagnostics: Diagnostics) -> Bools | None:
        """Which records are, with a warning of each cause. None if none is."""
        numbers = values.numbers
        is_within = numbers.clip(self.lowest, self.highest) == numbers
        if is_within.size and not values.arrays and np.count_nonzero(is_within) == is_within.size:
            return None
        is_judged = np.ones(len(values), bool)
        is_judged[[error["record"] for error in diagnostics.errors]] = False
        unusual = self._all_missing(values) & is_judged
        if count := np.count_nonzero(unusual):
            diagnostics.warn(
                "empty_record",
                f"{count} record(s), from record {unusual.argmax()}, have no value in any field "
                "that the model uses, so their answer is only a guess.",
            )
        for name, is_far in self._far(values, ~is_within & ~np.isnan(numbers)):
            if count := np.count_nonzero(is_far := is_far & is_judged):
                diagnostics.warn(
                    "out_of_range",
                    f"Field {quote(name)} is far outside its range in training in {count} "
                    f"record(s), from record {is_far.argmax()}. Check its unit.",
                )
                unusual |= is_far
        return unusual if np.count_nonzero(unusual) else None

    def _all_missing(self, values: Values) -> Bools:
        missing = np.ones(len(values), bool)
        columns = values.columns()
        for places in self.schema.places:
            place = self.schema.main_place(places)
            missing &= self.schema.features[place].is_missing(columns[place])
            if not np.count_nonzero(missing):
                break
        return missing

    def _far(self, values: Values, far_numbers: Bools) -> list[tuple[str, Bools]]:
        features, far = self.schema.features, []
        if np.count_nonzero(far_numbers):
            places = np.flatnonzero(far_numbers.any(axis=0))
            far = [(features[at].field.name, far_numbers[:, at]) for at in places]
        for feature, array in zip(
            features[len(features) - len(values.arrays) :], values.arrays, strict=True
        ):
            if feature.field.kind == "vector" and feature.field.name in self.ranges:
                low, high = map(np.float64, reach_of(*self.ranges[feature.field.name]))
                far.append((feature.field.name, ((array < low) | (array > high)).any(axis=1)))
        return far
