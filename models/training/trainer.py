"""Carrying out a recipe: new members, a hidden layer that grows, and a last pass over all rows."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from bpserve.models.limits import Limits
from bpserve.models.network.backprop import Backprop, weight_count
from bpserve.models.network.network import Network
from bpserve.models.training.examples import Examples
from bpserve.models.training.linear_path import with_linear_path
from bpserve.models.training.loop import Fit, Runtime, fit
from bpserve.models.training.member import Member, layer_sizes, new_backprop
from bpserve.models.training.plan import Plan
from bpserve.models.training.recipes import Recipe

_GROWTH = (2, 4, 8, 16, 32, 64)


@dataclass(frozen=True)
class Trainer:
    """What every fit within one job shares."""

    limits: Limits
    runtime: Runtime
    rng: np.random.Generator

    def follow(self, recipe: Recipe, views: list[Examples], stage: str = "training") -> Fit:
        fit_first = self.grow if recipe.grows else partial(self.fit_new, stage=stage)
        if recipe.linear_plan is not None:
            deep, plans = fit_first(recipe.plans, views), [recipe.linear_plan] * len(views)
            return with_linear_path(deep, self.fit_new(plans, views, "adding a linear path"))
        if recipe.sparse_plan is None or not views[0].sparse_width:
            return fit_first(recipe.plans, views)
        first = fit_first(recipe.plans, [view.without_sparse() for view in views])
        shape = views[0].sparse_width, 1, recipe.sparse_width(len(views[0].target.classes))
        self.limits.check("weights", math.prod(shape) * len(views), "weights in the network")
        silent = np.zeros(shape, np.float32)
        networks = [replace(network, sparse_weights=silent) for network in first.networks]
        later = self.fit_further(recipe.sparse_plan, networks, views, "training on text and tags")
        checks: Any = [
            check | {"epoch": round(check["epoch"] + first.epochs, 2)} for check in later.history
        ]
        return replace(later, history=first.history + checks, epochs=first.epochs + later.epochs)

    def fit_new(self, plans: list[Plan], views: list[Examples], stage: str = "training") -> Fit:
        sizes = layer_sizes(plans[0], views[0].width + views[0].sparse_width, views[0].target)
        self.limits.check("weights", weight_count(sizes) * len(plans), "weights in the network")
        members = [
            Member(plan, new_backprop(plan, examples, rng), examples, rng)
            for plan, examples, rng in zip(plans, views, self.rng.spawn(len(plans)), strict=True)
        ]
        return fit(members, self.runtime, stage)

    def fit_further(
        self, plan: Plan, networks: list[Network], views: list[Examples], stage: str
    ) -> Fit:
        parts = zip(networks, views, self.rng.spawn(len(networks)), strict=True)
        members = [Member(plan, Backprop.of(network), view, rng) for network, view, rng in parts]
        return fit(members, self.runtime, stage)

    def grow(self, plans: list[Plan], views: list[Examples]) -> Fit:
        """Double the hidden layer until two doublings in a row have not helped."""
        fits, best, best_loss = [], 0, math.inf
        for index, units in enumerate(_GROWTH):
            sized = [replace(plan, hidden_layers=[units]) for plan in plans]
            fits.append(self.fit_new(sized, views, f"training {units} hidden units"))
            loss = fits[-1].out_of_fold(is_nested=False).fit_temperature()[1]
            if loss < 0.95 * best_loss - 0.005:
                best, best_loss = index, loss
            if index - best == 2 or best_loss < 0.01:
                break
        return fits[best]

    def finish(self, plan: Plan, result: Fit, whole: Examples) -> list[Network]:
        """A short, gentle run on all rows, for members that held out the same ones."""
        kept = min(result.history, key=lambda check: check["held_out_loss"] or 0)
        gentle = replace(
            plan,
            epochs=max(kept["epoch"] / 4, min(1, plan.epochs)),
            learning_rate=plan.learning_rate / 3,
            sparse_rate=plan.sparse_rate / 3,
            checks=1,
        )
        views = [whole] * len(result.networks)
        return self.fit_further(gentle, result.networks, views, "finishing").networks
