"""Carrying out a recipe: new members, a hidden layer that grows, and a last pass over all rows."""

import math
from dataclasses import dataclass, replace

import numpy as np

from bpserve.models.arrays import Ints
from bpserve.models.limits import Limits
from bpserve.models.network.backprop import Backprop, weight_count
from bpserve.models.network.network import Network
from bpserve.models.training.calibration import fit_sharpness
from bpserve.models.training.examples import Examples
from bpserve.models.training.loop import Fit, Runtime, checked_scores, fit
from bpserve.models.training.member import Member, layer_sizes, new_backprop
from bpserve.models.training.plan import Plan

NO_ROWS: Ints = np.zeros(0, np.intp)

_GROWTH = (2, 4, 8, 16, 32, 64)


@dataclass(frozen=True)
class Workshop:
    """What every fit within one job shares."""

    examples: Examples
    classes: int
    limits: Limits
    runtime: Runtime
    rng: np.random.Generator

    def fit_new(self, plans: list[Plan], held_out: list[Ints], stage: str = "training") -> Fit:
        width = self.examples.width
        weights = weight_count(layer_sizes(plans[0], width, self.classes)) * len(plans)
        self.limits.check("weights", weights, "weights in the network")
        members = [
            Member(plan, new_backprop(plan, width, self.classes, rng), self.examples, rows, rng)
            for plan, rows, rng in zip(plans, held_out, self.rng.spawn(len(plans)), strict=True)
        ]
        return fit(members, self.runtime, stage)

    def fit_further(
        self, plan: Plan, networks: list[Network], held_out: list[Ints], stage: str
    ) -> Fit:
        members = [
            Member(plan, Backprop.of(network), self.examples, rows, rng)
            for network, rows, rng in zip(
                networks, held_out, self.rng.spawn(len(networks)), strict=True
            )
        ]
        return fit(members, self.runtime, stage)

    def grow(self, plans: list[Plan], held_out: list[Ints]) -> Fit:
        """Double the hidden layer until two doublings in a row have not helped."""
        fits, best, best_loss = [], 0, math.inf
        for index, units in enumerate(_GROWTH):
            sized = [replace(plan, hidden_layers=[units]) for plan in plans]
            fits.append(self.fit_new(sized, held_out, f"training {units} hidden units"))
            loss = self.calibrate(fits[-1])[1]
            if loss < 0.95 * best_loss - 0.005:
                best, best_loss = index, loss
            if index - best == 2 or best_loss < 0.01:
                break
        return fits[best]

    def calibrate(self, result: Fit) -> tuple[float, float]:
        scores, rows = checked_scores(result, self.examples)
        return fit_sharpness(scores, self.examples.labels[rows], self.examples.row_weights(rows))

    def finish(self, plan: Plan, result: Fit) -> list[Network]:
        """A short, gentle run on all rows, for members that held out the same ones."""
        kept = min(result.history, key=lambda check: check["held_out_loss"] or 0)
        gentle = replace(
            plan,
            epochs=max(kept["epoch"] / 4, min(1, plan.epochs)),
            learning_rate=plan.learning_rate / 3,
            checks=1,
        )
        rows = [NO_ROWS] * len(result.networks)
        return self.fit_further(gentle, result.networks, rows, "finishing").networks
