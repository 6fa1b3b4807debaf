"""Numbers as inputs: scaled, piecewise-linear, and as waves for what goes round."""

from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise

import numpy as np

from bpserve.models.arrays import Floats, Ints
from bpserve.models.errors import require

FARTHEST = 1e6
"""Scaled numbers are clipped here, so that no finite input overflows float32."""
SOFT_LIMIT = 3.0
"""Scaled numbers approach this smoothly, so that an outlier cannot swamp the other inputs."""

_HUGE = 1e150  # numbers are clipped here, so that their differences and squares stay finite
_ONE = np.float32(1)
_SOFTNESS = np.float32(SOFT_LIMIT**-2)

Piece = tuple[float, float]


@dataclass(frozen=True)
class NumberEncoding:
    centre: float
    scale: float
    """A number enters as (number - centre) / scale, and as 0 if it is missing."""
    flags_missing: bool = False
    pieces: list[Piece] = field(default_factory=list)
    """In scaled units. Across each, one piecewise-linear input rises from -0.5 to 0.5."""
    periods: list[float] = field(default_factory=list)
    """In the number's units. Each gives a sine and a cosine input."""
    bounds: tuple[float, float] | None = None
    """Outside these, only the waves go on."""

    def widths(self) -> dict[str, int]:
        return {
            "scaled": 1,
            "missing": int(self.flags_missing),
            "cycles": 2 * len(self.periods),
            "pieces": len(self.pieces),
        }

    def scaled(self, numbers: Floats) -> list[float]:
        """As the ends of pieces are kept."""
        scaled = (numbers.clip(-_HUGE, _HUGE) - self.centre) / self.scale
        return list(scaled.clip(-FARTHEST, FARTHEST).round(5).astype(np.float32).tolist())

    def lines(self) -> tuple[Floats, Floats]:
        """The middle and the slope of each piece."""
        low, high = np.reshape(self.pieces, (-1, 2)).T
        return ((low + high) / 2).astype(np.float32), (1 / (high - low)).astype(np.float32)

    def check(self, size: int) -> None:
        misfit = "a number's encoding is out of range"
        require(1 / _HUGE <= self.scale <= 10 * _HUGE and abs(self.centre) <= 10 * _HUGE, misfit)
        require(all(-1e7 <= low < high - 1e-9 <= 1e7 for low, high in self.pieces), misfit)
        require(max(map(abs, self.bounds or [0])) <= 1e12, misfit)
        require(all(period >= 1 for period in self.periods), misfit)


def fit_number_encoding(numbers: Floats, flags_missing: bool, bins: int) -> NumberEncoding:
    ordered = np.sort(numbers[~np.isnan(numbers)]).clip(-_HUGE, _HUGE)
    if not len(ordered):
        return NumberEncoding(0.0, 1.0, flags_missing)

    def quantiles(shares: Floats) -> Floats:
        return np.take(ordered, np.round(shares * (len(ordered) - 1)).astype(np.intp))

    low, lower, centre, upper, high = quantiles(np.array([0.01, 0.25, 0.5, 0.75, 0.99])).tolist()
    if low == lower and upper == high:  # two values, such as 0 and 1
        centre, scale = (low + high) / 2, (high - low) / 2 or float(ordered[-1] - ordered[0]) / 2
    else:
        scale = (upper - lower) / 1.35 or (high - low) / 3
    encoding = NumberEncoding(centre, scale if scale > 1 / _HUGE else 1.0, flags_missing)
    if bins and np.count_nonzero(np.diff(ordered)) >= 2:
        knots = encoding.scaled(quantiles(np.linspace(0.002, 0.998, bins + 1)))
        if lower == centre or centre == upper:  # one value fills most of the quantiles
            others = ordered[ordered != centre]
            places = np.linspace(0.1, 0.9, bins // 2) * (len(others) - 1)
            knots += encoding.scaled(others[places.round().astype(np.intp)]) if len(others) else []
        encoding.pieces.extend(pairwise(sorted(set(knots))))
    return encoding


def soften(scaled: Floats) -> Floats:
    softened: Floats = scaled / np.sqrt(scaled * scaled * _SOFTNESS + _ONE)
    return softened


@dataclass(frozen=True)
class NumberBlock:
    """Encodes all of a model's numbers at once."""

    encodings: list[NumberEncoding]
    blocks: dict[str, slice]
    owners: dict[str, Ints]

    @cached_property
    def _scaling(self) -> tuple[Floats, Floats, Floats, Floats]:
        centre = np.array([encoding.centre for encoding in self.encodings])
        scale = np.array([encoding.scale for encoding in self.encodings])
        farthest = np.column_stack([centre - FARTHEST * scale, centre + FARTHEST * scale])
        bounds = [
            np.clip(one.bounds or own, *own)
            for one, own in zip(self.encodings, farthest, strict=True)
        ]
        lowest, highest = np.array(bounds).T.copy()
        return lowest, highest, centre, 1 / scale

    @cached_property
    def _lines(self) -> tuple[Floats, Floats]:
        middles, slopes = zip(*(encoding.lines() for encoding in self.encodings), strict=True)
        return np.concatenate(middles), np.concatenate(slopes)

    @cached_property
    def _waves(self) -> tuple[Floats, Floats]:
        periods = np.array([period for encoding in self.encodings for period in encoding.periods])
        return np.repeat(2 * np.pi / periods, 2), np.tile([0, np.pi / 2], len(periods))

    def write(self, numbers: Floats, inputs: Floats) -> None:
        blocks, owners = self.blocks, self.owners
        lowest, highest, centre, inverse_scale = self._scaling
        centred = np.maximum(numbers, lowest)
        np.minimum(centred, highest, out=centred)
        centred -= centre
        centred *= inverse_scale
        scaled = centred.astype(np.float32, order="C")
        missing = np.isnan(scaled)
        if np.count_nonzero(missing):
            scaled[missing] = 0
            inputs[:, blocks["missing"]] = missing[:, owners["missing"]]
        inputs[:, blocks["scaled"]] = soften(scaled)
        if len(owners["cycles"]):
            frequency, phase = self._waves
            waves = np.sin(numbers[:, owners["cycles"]] * frequency + phase)
            inputs[:, blocks["cycles"]] = np.where(missing[:, owners["cycles"]], 0, waves)
        if len(owners["pieces"]):
            middle, slope = self._lines
            pieces = scaled.take(owners["pieces"], axis=1)
            pieces -= middle
            pieces *= slope
            pieces.clip(-0.5, 0.5, out=inputs[:, blocks["pieces"]])
