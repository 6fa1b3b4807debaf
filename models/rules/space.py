"""Rows as bins, and rules as boxes of bins, which is the form in which rules are searched for."""

from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from bpserve.models.arrays import Bools, Floats, Ints
from bpserve.models.fields.categorical import CategoricalField
from bpserve.models.fields.field import Field
from bpserve.models.fields.ordered import OrderedField
from bpserve.models.fields.schema import Schema
from bpserve.models.fields.values import FIRST_CATEGORY, MISSING, UNKNOWN, Values
from bpserve.models.rules.rule_list import Condition, testable

Box = dict[int, Bools]
"""For each axis that a rule tests, which bins pass."""

_MOST_BINS = 200
_COST_OF_A_LISTED_VALUE = 0.15


@dataclass(frozen=True)
class Axis:
    """Bin 0 is missing. Then come a number's intervals, or the other codes of a category."""

    field: Field
    size: int
    cuts: list[float]
    """Number bin i + 2 starts at cuts[i]."""
    roundness: list[int]

    @property
    def is_number(self) -> bool:
        return isinstance(self.field, OrderedField)

    def bins(self, column: Any) -> Ints:
        if not self.is_number:
            return np.where(column < self.size, column, UNKNOWN)
        return np.where(np.isnan(column), MISSING, 1 + np.searchsorted(self.cuts, column, "right"))

    def interval(self, first: int, last: int) -> Bools:
        allowed = np.zeros(self.size, bool)
        allowed[first : last + 1] = True
        return allowed

    def cost(self, allowed: Bools) -> float:
        """How many conditions it takes to say this, with a little extra for long lists."""
        if allowed[MISSING]:
            return 1
        if self.is_number:
            return max(1, 2 - int(allowed[1]) - int(allowed[-1]))
        listed = np.count_nonzero(allowed[FIRST_CATEGORY:] != allowed[UNKNOWN])
        return 1 + _COST_OF_A_LISTED_VALUE * max(int(listed) - 1, 0) + 0.01 * bool(allowed[UNKNOWN])

    def best_test(self, gains: Floats, price: float) -> tuple[Bools, float]:
        """The bins whose summed gain, less the price of their conditions, is highest."""
        options = [self.interval(MISSING, MISSING)] if self.field.has_missing else []
        if self.is_number:
            totals = np.concatenate([[0], gains[1:].cumsum()])
            last = int((totals[1:] - np.minimum.accumulate(totals[:-1])).argmax()) + 1
            options += [
                self.interval(1, int(totals[1:].argmax()) + 1),
                self.interval(int(totals[:-1].argmin()) + 1, self.size),
                self.interval(int(totals[:last].argmin()) + 1, last),
            ]
        else:
            worth = price * _COST_OF_A_LISTED_VALUE
            named, unnamed = gains > worth, gains > -worth
            named[:FIRST_CATEGORY], unnamed[:FIRST_CATEGORY] = (False, False), (False, True)
            options.append(unnamed)
            if self.size > FIRST_CATEGORY:
                named[FIRST_CATEGORY + gains[FIRST_CATEGORY:].argmax()] = True
                options.append(named)
        values = [float(gains @ allowed) - price * self.cost(allowed) for allowed in options]
        return options[values.index(max(values))], max(values)

    def conditions(self, allowed: Bools) -> list[Condition]:
        name = self.field.name
        if allowed[MISSING] or allowed[1:].all():
            return [{"field": name, "op": "is_missing" if allowed[MISSING] else "is_present"}]
        if isinstance(self.field, CategoricalField):
            listed = np.flatnonzero(allowed[FIRST_CATEGORY:] != allowed[UNKNOWN])
            categories = [self.field.categories[index] for index in listed]
            return [
                {"field": name, "op": "not_in" if allowed[UNKNOWN] else "in", "value": categories}
            ]
        first, last = np.flatnonzero(allowed)[[0, -1]]
        conditions: list[Condition] = []
        if first > 1:
            conditions.append(
                {"field": name, "op": ">=", "value": self._shown(self.cuts[first - 2])}
            )
        if last < self.size - 1:
            conditions.append({"field": name, "op": "<", "value": self._shown(self.cuts[last - 1])})
        return conditions

    def _shown(self, cut: float) -> Any:
        assert isinstance(self.field, OrderedField)
        return self.field.shown(cut)


@dataclass(frozen=True)
class Space:
    axes: list[Axis]
    bins: Ints
    """[axes, rows]"""

    def take(self, rows: Ints) -> "Space":
        return Space(self.axes, self.bins.take(rows, axis=1))

    def inside(self, box: Box) -> Bools:
        inside = np.ones(self.bins.shape[1], bool)
        for axis, allowed in box.items():
            inside &= allowed.take(self.bins[axis])
        return inside

    def cost(self, box: Box) -> float:
        return sum(self.axes[axis].cost(allowed) for axis, allowed in box.items())

    def conditions(self, box: Box) -> list[Condition]:
        return [
            item
            for axis, allowed in sorted(box.items())
            for item in self.axes[axis].conditions(allowed)
        ]


def fit_axes(schema: Schema, values: Values) -> list[Axis]:
    axes = []
    for feature, column in testable(schema, values.columns()).values():
        field = feature.field
        if isinstance(field, CategoricalField):
            axes.append(Axis(field, FIRST_CATEGORY + min(len(field.categories), 1_000), [], []))
            continue
        assert isinstance(field, OrderedField)
        ordered = np.sort(column[~np.isnan(column)])
        marks = np.unique(ordered)
        if len(marks) > _MOST_BINS:
            marks = np.unique(ordered[np.linspace(0, len(ordered) - 1, _MOST_BINS).astype(int)])
        cuts = [field.threshold(low, high) for low, high in pairwise(marks.tolist())]
        axes.append(
            Axis(field, len(cuts) + 2, [cut for cut, _ in cuts], [rank for _, rank in cuts])
        )
    return axes


def to_space(schema: Schema, axes: list[Axis], values: Values) -> Space:
    columns = testable(schema, values.columns())
    return Space(axes, np.array([axis.bins(columns[axis.field.name][1]) for axis in axes], np.intp))
