"""A quick linear model. An input is kept only if it explains errors that this one still makes."""

import math
from typing import Any

import numpy as np
from msgspec import structs

from bpserve.models.arrays import Floats, Ints, Sparse
from bpserve.models.encoding.encoder import Budget, Encoder
from bpserve.models.encoding.numbers import fit_number_encoding
from bpserve.models.encoding.values import Values
from bpserve.models.fields.date import DateField
from bpserve.models.fields.field import Field
from bpserve.models.training.dataset import Dataset

BAR = 4.0
"""Standard errors."""
LEAST_GAIN = 0.005
"""Of the remaining variance; less is not worth an input."""

_CYCLE_BAR = 2.0
_MOST_INPUTS = 400  # the time grows with their square
_INTERACTING_INPUTS = 30
_SHUFFLES = 8
_MOST_CHARACTERS = 400_000  # so much text shows its worth, and more would take long
_BUDGET = Budget(bins=8, sparse_inputs=50_000)


class LinearProbe:
    def __init__(
        self, data: Dataset, hashed: list[int], rows: Ints, rng: np.random.Generator
    ) -> None:
        """On everything but the dates' trends and cycles, and the texts."""
        self._schema, self._rng, self._values = data.schema, rng, data.values.take(rows)
        self._columns, self._targets = self._values.columns(), data.target.take(rows).indicators()
        self._basis: Floats = np.full((len(rows), 1), len(rows) ** -0.5, np.float32)
        owners = data.schema.owners
        texts = [at for at in hashed if data.schema.features[at].form == "text"]
        is_settled = ~np.isin(owners, owners[texts]) & [
            not one.cycle for one in data.schema.features
        ]
        self._inputs = self._dense(np.flatnonzero(is_settled))
        self._extend(self._inputs)

    def _dense(self, features: Ints) -> Floats:
        """Their inputs, standardised, the most telling first."""
        encodings = []
        for at in features:
            feature = self._schema.features[at]
            field = feature.field
            field = (
                structs.replace(field, has_trend=False) if isinstance(field, DateField) else field
            )
            encodings.append(field.fit_encoding(feature, self._columns[at], _BUDGET))
        if not encodings:
            return self._targets[:, :0]
        inputs = Encoder.of(encodings).dense(self._values.select(features))
        inputs = inputs[:, inputs.std(axis=0) > 1e-4]
        inputs = (inputs - inputs.mean(axis=0)) / inputs.std(axis=0)
        order = np.argsort(-np.square(inputs.T @ self._targets).sum(axis=1), kind="stable")
        telling: Floats = inputs[:, order[: min(_MOST_INPUTS, len(inputs) // 4)]]
        return telling

    def _left_over(self, columns: Floats) -> Floats:
        left: Floats = columns - self._basis @ (self._basis.T @ columns)
        return left

    def _new_directions(self, columns: Floats) -> Floats:
        """An orthonormal basis for what these columns hold that the regression does not yet."""
        left = self._left_over(columns)
        sizes, directions = np.linalg.eigh((left.T @ left).astype(np.float64))
        kept = sizes > 1e-3 * len(columns)
        basis: Floats = left @ (directions[:, kept] / np.sqrt(sizes[kept])).astype(np.float32)
        return basis

    def _extend(self, columns: Floats) -> None:
        self._basis = np.hstack([self._basis, self._new_directions(columns)])

    def _unexplained(self) -> float:
        rows, inputs = self._basis.shape
        left = np.square(self._left_over(self._targets)).sum() * rows / (rows - inputs)
        return min(float(left / (np.square(self._targets).sum() + 1e-9)), 1)

    def explained(self) -> float:
        """The share of the classes' variance."""
        return 1 - self._unexplained()

    def without_idle_parts(self, keeps_cycles: bool) -> dict[str, Field]:
        """The date fields, without the cycles and the trends that say nothing."""
        features = self._schema.features
        cycles = [at for at, feature in enumerate(features) if feature.cycle]
        pairs = zip(self._schema.used_fields, self._schema.places, strict=True)
        dates = {places[0]: field for field, places in pairs if isinstance(field, DateField)}
        # An idle cycle costs only noise. A trend must stop somewhere, and so can mislead.
        telling = self._let_in(cycles, _CYCLE_BAR, least_gain=0)
        kept = [features[at] for at in (cycles if keeps_cycles else sorted(telling))]
        trends = self._let_in(list(dates), BAR, LEAST_GAIN)
        return {
            field.name: structs.replace(
                field,
                has_trend=at in trends,
                cycles=[one.cycle for one in kept if one.field is field],
            )
            for at, field in dates.items()
        }

    def _let_in(self, features: list[int], bar: float, least_gain: float) -> list[int]:
        """One at a time, the most telling first, since one date and the gaps tell the others."""
        candidates, admitted = {at: self._inputs_of(self._columns[at]) for at in features}, []
        while candidates:
            evidence = {
                at: max(self._evidence(block, least_gain) for block in blocks)
                for at, blocks in candidates.items()
            }
            best = max(evidence, key=evidence.__getitem__)
            if evidence[best] < bar:
                break
            self._extend(np.hstack(candidates[best]))
            admitted.append(best)
            candidates = {
                at: one for at, one in candidates.items() if at != best and evidence[at] >= bar
            }
        return admitted

    def _inputs_of(self, numbers: Floats) -> tuple[Floats, Floats]:
        """A number's piecewise-linear inputs, and its products with the most telling others."""
        encoder = Encoder([fit_number_encoding(numbers, False, _BUDGET.bins)], [], [])
        inputs = encoder.dense(Values(numbers[:, None], np.zeros((len(numbers), 0), np.int32), []))
        return inputs, self._left_over(inputs[:, :1]) * self._inputs[:, :_INTERACTING_INPUTS]

    def _evidence(self, columns: Floats, least_gain: float = LEAST_GAIN) -> float:
        """That these columns explain something more, in standard errors."""
        left, block = self._left_over(self._targets), self._new_directions(columns)
        scores = np.square(block.T @ left)
        if scores.sum() <= least_gain * np.square(left).sum() + 1e-3:
            return 0.0
        # Each row's own residual sets its variance, since rows that are sure have little.
        variances = np.square(block).T @ np.square(left) + 1e-9
        excess = (scores / variances).sum() * (1 - self._basis.shape[1] / len(left)) - scores.size
        return float(excess / math.sqrt(2 * scores.size * min(left.shape[1], 2)))

    def gain_from(self, hashed: int) -> float:
        """About what share of the classes' variance a text or tags add; 0 unless that is clear."""
        feature, column = self._schema.features[hashed], self._columns[hashed]
        rows = max(int(np.searchsorted(np.cumsum(list(map(len, column))), _MOST_CHARACTERS)), 500)
        encoding: Any = feature.field.fit_encoding(feature, column[:rows], _BUDGET)
        inputs, left = encoding.sparse(column[:rows]), self._left_over(self._targets)[:rows]
        squares = inputs.power(2)
        shuffles = (self._rng.permutation(left) for _ in range(_SHUFFLES))
        by_chance = np.array([_agreement(inputs, squares, shuffled) for shuffled in shuffles])
        overall, strongest = _agreement(inputs, squares, left)
        is_clear = overall > by_chance[:, 0].mean() + BAR * by_chance[:, 0].std()
        if not (
            is_clear or strongest > 2 * by_chance[:, 1].mean() or self._tells_by_length(hashed)
        ):
            return 0.0
        # Each row's residual as the other rows with its inputs would tell it.
        told = inputs @ (inputs.T @ left) - squares.sum(axis=1)[:, None] * left
        fit = float(
            (told * left).sum() ** 2 / (np.square(told).sum() * np.square(left).sum() + 1e-9)
        )
        return max(fit * self._unexplained(), 1e-6)

    def _tells_by_length(self, hashed: int) -> bool:
        lengths = np.log1p(np.fromiter(map(len, self._columns[hashed]), np.float32))
        return self._evidence(np.column_stack([lengths, lengths > 0])) > 2 * BAR


def _agreement(inputs: Sparse, squares: Sparse, residuals: Floats) -> tuple[float, float]:
    """How far rows that share an input share their residual: over all inputs, and for the one that
    shows it most."""
    together = np.square(inputs.T @ residuals).sum(axis=1)
    alone = squares.T @ np.square(residuals).sum(axis=1)
    return float((together - alone).sum()), float((together / (alone + 1e-9)).max(initial=0))
