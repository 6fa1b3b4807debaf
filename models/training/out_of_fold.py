"""Scores for rows from members that never saw them, which every reported figure rests on."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bpserve.models.arrays import Bools, Floats, Ints
from bpserve.models.targets.metrics import Cutoff, Metrics
from bpserve.models.targets.target import Target


@dataclass(frozen=True)
class OutOfFold:
    rows: Ints
    """Among the dataset's. Everything else has an entry for each of these."""
    scores: Floats
    target: Target
    groups: Ints
    parts: Ints
    is_held_out: bool
    """False where nothing could be held out, so that these are training rows."""

    def take(self, chosen: Ints | Bools) -> "OutOfFold":
        own = self.rows[chosen], self.scores[chosen], self.target.take(chosen)
        return OutOfFold(*own, self.groups[chosen], self.parts[chosen], self.is_held_out)

    def tempered(self, temperature: float) -> "OutOfFold":
        return replace(self, scores=self.scores / temperature)

    @cached_property
    def probabilities(self) -> Floats:
        return self.target.probabilities(self.scores)

    @property
    def accuracy(self) -> float:
        return self.target.accuracy(self.scores)

    def fit_temperature(self, unseen_errors: float = 0.0) -> tuple[float, float]:
        return self.target.fit_temperature(self.scores, unseen_errors)

    def cutoff(self) -> Cutoff:
        return self.target.cutoff(self.probabilities)

    def measure(self, cutoff: Cutoff) -> Metrics:
        if self.is_held_out:
            return self.target.measure(self.probabilities, cutoff, "held_out", self.groups)
        return self.target.measure(self.probabilities, cutoff, "training")


def nested_scores(parts: Ints, choose: Callable[[Bools], tuple[Floats, float]]) -> Floats:
    """Each row's scores under a choice that only the other parts' rows had a say in.

    The best of many candidates is partly luck, which would flatter the rows that chose it. `choose`
    is told which rows to heed, and gives its choice's scores for all rows and its temperature. It
    is first told to heed them all.
    """
    scores, temperature = choose(np.ones(len(parts), bool))
    nested = scores.copy()
    for part in np.unique(parts) if np.ptp(parts) else ():
        scores, own_temperature = choose(parts != part)
        nested[parts == part] = scores[parts == part] * (temperature / own_temperature)
    return nested
