"""From typed values to the network's inputs."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from bpserve.models.arrays import Floats, Ints
from bpserve.models.fields.schema import Values

NO_SLOT = -1
FARTHEST = 1e6
"""Scaled numbers are clipped here, so that no finite input overflows float32."""
SOFT_LIMIT = 3.0
"""Scaled numbers approach this smoothly, so that an outlier cannot swamp the other inputs."""


@dataclass(frozen=True)
class NumberCoding:
    centre: float
    scale: float
    """A number enters as (number - centre) / scale, and a gap as 0."""
    flags_gaps: bool = False
    knots: list[float] = field(default_factory=list)
    """In scaled units. Between each two, one input rises from -0.5 to 0.5."""
    periods: list[float] = field(default_factory=list)
    """In seconds. Each gives a date a sine and a cosine input."""

    def ramps(self) -> tuple[Floats, Floats]:
        """The middle and the slope of each ramp."""
        low, high = np.array(self.knots[:-1]), np.array(self.knots[1:])
        return ((low + high) / 2).astype(np.float32), (1 / (high - low)).astype(np.float32)


@dataclass(frozen=True)
class CategoryCoding:
    slots: np.ndarray
    """For each code, which of the field's one-hot inputs it sets, or NO_SLOT."""
    rates: np.ndarray
    """[codes, inputs]: class evidence, for a field with too many categories for one input each."""

    @property
    def slot_count(self) -> int:
        return int(self.slots.max()) + 1


@dataclass(frozen=True)
class VectorCoding:
    centre: np.ndarray
    scale: np.ndarray


@dataclass(frozen=True)
class Encoder:
    """One coding for each used field. Inputs come in the blocks that `blocks` lists."""

    numbers: list[NumberCoding]
    categories: list[CategoryCoding]
    vectors: list[VectorCoding]

    @cached_property
    def _block_owners(self) -> dict[str, Ints]:
        def owners(first: int, widths: Iterable[int]) -> Ints:
            counts = np.fromiter(widths, np.intp)
            return np.repeat(first + np.arange(len(counts)), counts)

        numbers, categories = self.numbers, self.categories
        return {
            "scaled": owners(0, [1] * len(numbers)),
            "gaps": owners(0, (coding.flags_gaps for coding in numbers)),
            "cycles": owners(0, (2 * len(coding.periods) for coding in numbers)),
            "slots": owners(len(numbers), (coding.slot_count for coding in categories)),
            "rates": owners(len(numbers), (coding.rates.shape[1] for coding in categories)),
            "vectors": owners(
                len(numbers) + len(categories), (len(coding.centre) for coding in self.vectors)
            ),
            "ramps": owners(0, (max(len(coding.knots) - 1, 0) for coding in numbers)),
        }

    @cached_property
    def blocks(self) -> dict[str, slice]:
        edges = np.cumsum([0, *map(len, self._block_owners.values())]).tolist()
        return dict(zip(self._block_owners, map(slice, edges, edges[1:]), strict=True))

    @cached_property
    def owners(self) -> Ints:
        """For each input, the index of its field in `Schema.used_fields`."""
        return np.concatenate(list(self._block_owners.values()))

    @cached_property
    def width(self) -> int:
        return len(self.owners)

    @cached_property
    def _scaling(self) -> tuple[Floats, Floats, Floats, Floats]:
        centre = np.array([coding.centre for coding in self.numbers])
        scale = np.array([coding.scale for coding in self.numbers])
        return centre - FARTHEST * scale, centre + FARTHEST * scale, centre, 1 / scale

    @cached_property
    def _ramps(self) -> tuple[Floats, Floats]:
        middles, slopes = zip(*(coding.ramps() for coding in self.numbers), strict=True)
        return np.concatenate(middles), np.concatenate(slopes)

    @cached_property
    def _cycles(self) -> tuple[Floats, Floats]:
        periods = np.array([period for coding in self.numbers for period in coding.periods])
        return np.repeat(2 * np.pi / periods, 2), np.tile([0, np.pi / 2], len(periods))

    @cached_property
    def _slots(self) -> tuple[Ints, Ints]:
        """Where each field's codes start in a joint table, and that table of input positions."""
        start, table = self.blocks["slots"].start, []
        for coding in self.categories:
            table.append(np.where(coding.slots == NO_SLOT, self.width, start + coding.slots))
            start += coding.slot_count
        return np.cumsum([0, *map(len, table[:-1])]), np.concatenate(table)

    @cached_property
    def _rated(self) -> list[int]:
        return [index for index, coding in enumerate(self.categories) if coding.rates.size]

    def encode(self, values: Values) -> Floats:
        """Inputs as float32 of shape [rows, width]."""
        rows, blocks = len(values), self.blocks
        inputs = np.zeros((rows, self.width + 1), np.float32)  # the spare column takes NO_SLOT
        if self.numbers:
            self._encode_numbers(values.numbers, inputs)
        if self.categories:
            starts, table = self._slots
            inputs[np.arange(rows)[:, None], table[values.codes + starts]] = 1
            if self._rated:
                rates = [self.categories[at].rates[values.codes[:, at]] for at in self._rated]
                inputs[:, blocks["rates"]] = np.hstack(rates)
        start = blocks["vectors"].start
        for coding, vectors in zip(self.vectors, values.vectors, strict=True):
            with np.errstate(over="ignore"):
                scaled = ((vectors - coding.centre) / coding.scale).clip(-FARTHEST, FARTHEST)
            scaled[np.isnan(scaled)] = 0
            inputs[:, start : start + len(coding.centre)] = _soften(scaled)
            start += len(coding.centre)
        return inputs[:, :-1]

    def _encode_numbers(self, numbers: Floats, inputs: Floats) -> None:
        blocks, owners = self.blocks, self._block_owners
        lowest, highest, centre, inverse_scale = self._scaling
        centred = np.maximum(numbers, lowest)
        np.minimum(centred, highest, out=centred)
        moments = centred[:, owners["cycles"]] if len(owners["cycles"]) else None
        centred -= centre
        centred *= inverse_scale
        scaled = centred.astype(np.float32, order="C")
        gaps = np.isnan(scaled)
        if np.count_nonzero(gaps):
            scaled[gaps] = 0
            inputs[:, blocks["gaps"]] = gaps[:, owners["gaps"]]
        inputs[:, blocks["scaled"]] = _soften(scaled)
        if moments is not None:
            frequency, phase = self._cycles
            waves = np.sin(moments * frequency + phase)
            inputs[:, blocks["cycles"]] = np.where(gaps[:, owners["cycles"]], 0, waves)
        if len(owners["ramps"]):
            middle, slope = self._ramps
            ramps = scaled.take(owners["ramps"], axis=1)
            ramps -= middle
            ramps *= slope
            ramps.clip(-0.5, 0.5, out=inputs[:, blocks["ramps"]])


_ONE = np.float32(1)
_SOFTNESS = np.float32(SOFT_LIMIT**-2)


def _soften(scaled: Floats) -> Floats:
    softened: Floats = scaled / np.sqrt(scaled * scaled * _SOFTNESS + _ONE)
    return softened
