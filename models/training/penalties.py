"""Pulling weights towards zero, so that a member ignores what does not help."""

import math

import numpy as np

from bpserve.models.network.backprop import Backprop
from bpserve.models.training.examples import Examples
from bpserve.models.training.plan import Plan


class Penalties:
    def __init__(self, plan: Plan, backprop: Backprop, examples: Examples, rows: int) -> None:
        self._plan, self._backprop, self._rows = plan, backprop, rows
        self._owners = examples.features
        if plan.link_penalty:
            self._is_link = np.ones_like(backprop.weights)
            for layer in backprop.as_layers(self._is_link):
                layer[:, 0] = 0
            self._may_move = np.maximum(backprop.weights != 0, 1 - self._is_link)
            if backprop.sparse is not None:
                backprop.sparse.alive = np.count_nonzero(backprop.sparse.weights, axis=1) > 0

    def add_to_gradient(self, batch_rows: int) -> None:
        if self._plan.link_penalty:
            penalty = np.copysign(self._is_link, self._backprop.weights)
            penalty *= self._plan.link_penalty * batch_rows / self._rows
            self._backprop.gradient += penalty
            self._backprop.gradient *= self._may_move

    def shrink(self, dose: float) -> None:
        """`dose` is the sum of the learning rates since the last call."""
        plan = self._plan
        if plan.weight_decay:
            self._backprop.weights *= math.exp(-dose * plan.weight_decay)
        if plan.field_penalty:
            first = self._backprop.layers[0]
            power = np.einsum("ij,ij->j", first, first)[1:] / len(first) + 1e-24
            by_field = np.bincount(self._owners, power)
            weakness = 1 / (0.2 + by_field * (len(by_field) / by_field.sum()))
            penalty = plan.field_penalty * weakness[self._owners]
            kept = np.ones(first.shape[1], first.dtype)
            np.maximum(1 - dose * penalty, 0.1, out=kept[1:])
            first *= kept
