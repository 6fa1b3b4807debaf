"""Rows as bins, and rules as boxes of bins, which is the form in which rules are searched for."""

from dataclasses import dataclass
from functools import cached_property
from itertools import chain

import numpy as np

from bpserve.models.arrays import Bools, Floats, Ints, Sparse
from bpserve.models.encoding.values import Values
from bpserve.models.rules.axes import Axis, TokenAxis
from bpserve.models.rules.conditions import Condition

Box = dict[int, Bools]
"""For each axis that a rule tests, which bins pass."""


@dataclass(frozen=True)
class Space:
    axes: list[Axis]
    bins: Ints
    """[axes, rows]"""

    @classmethod
    def of(cls, axes: list[Axis], values: Values) -> "Space":
        columns = values.columns()
        bins = np.array([axis.bins(columns[axis.place]) for axis in axes], np.int16)
        return cls(axes, bins.reshape(len(axes), len(values)))

    def take(self, rows: Ints) -> "Space":
        return Space(self.axes, self.bins.take(rows, axis=1))

    def along(self, axes: list[int]) -> "Space":
        return Space([self.axes[axis] for axis in axes], self.bins[axes])

    def first_match(self, boxes: list[Box]) -> Ints:
        places: Ints = np.array([*map(self.inside, boxes), self.inside({})]).argmax(axis=0)
        return places

    def intersection(self, boxes: list[Box]) -> Box:
        joint: Box = {}
        for axis, allowed in chain.from_iterable(map(dict.items, boxes)):
            joint[axis] = joint.get(axis, allowed) & allowed
        return joint

    def inside(self, box: Box) -> Bools:
        inside = np.ones(self.bins.shape[1], bool)
        for axis, allowed in box.items():
            inside &= allowed.take(self.bins[axis])
        return inside

    def cost(self, box: Box) -> float:
        return sum(self.axes[axis].cost(allowed) for axis, allowed in box.items())

    def conditions(self, box: Box) -> list[Condition]:
        pairs = sorted(box.items())
        return [item for axis, allowed in pairs for item in self.axes[axis].conditions(allowed)]

    @cached_property
    def tokens(self) -> list[int]:
        return [index for index, axis in enumerate(self.axes) if isinstance(axis, TokenAxis)]

    @cached_property
    def others(self) -> list[int]:
        return [index for index, axis in enumerate(self.axes) if not isinstance(axis, TokenAxis)]

    @cached_property
    def _has_token(self) -> Sparse:
        from scipy.sparse import csr_array

        return csr_array(self.bins[self.tokens] == 2, dtype=np.float64)

    def best_token(self, rows: Ints, gains: Floats) -> int:
        """The token axis whose rows gain the most; there are too many to try one by one."""
        by_row = np.zeros(self.bins.shape[1])
        by_row[rows] = gains
        return self.tokens[int((self._has_token @ by_row).argmax())]
