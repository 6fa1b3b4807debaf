"""Letting a wide table choose how hard its weak fields are pulled towards zero.

Irrelevant fields want a hard pull, and many faint ones want none. The race uses only rows that no
member holds out, so its choice cannot flatter the reported figures.
"""

from dataclasses import replace
from functools import reduce

import numpy as np

from bpserve.models.training.examples import Examples, Fold
from bpserve.models.training.recipes import Recipe
from bpserve.models.training.trainer import Trainer

_PULLS = (1.0, 0.1, 3.0)  # times the recipe's own
_FEWEST_ROWS, _MOST_ROWS = 1_000, 10_000  # fewer choose by chance, and more only take longer
_EFFORT = 0.6  # of the epochs
_CLEAR_LEAD = 0.02  # of the loss


def raced(recipe: Recipe, views: list[Examples], trainer: Trainer) -> Recipe:
    plan, view = recipe.plans[0], views[0]
    shared = reduce(np.intersect1d, (one.fold.training for one in views))
    if not (recipe.races and plan.field_penalty) or len(shared) < _FEWEST_ROWS:
        return recipe
    shared = trainer.rng.permutation(shared)[:_MOST_ROWS]
    is_judged = view.parts[shared] < 2
    if is_judged.all() or not is_judged.any():
        return recipe
    course = view.on(Fold(shared[~is_judged], shared[is_judged]))
    epochs = _EFFORT * plan.epochs * len(view.fold.training) / len(course.fold.training)
    epochs, losses = min(epochs, 2 * plan.epochs), []
    for pull in _PULLS:
        entrant = replace(plan, field_penalty=plan.field_penalty * pull, epochs=epochs, checks=5)
        rival = replace(trainer, rng=np.random.default_rng(0))  # the same start for each
        history = rival.fit_new([entrant], [course], "trying variants").history
        losses.append(min(check["held_out_loss"] or 0 for check in history))
    losses[0] *= 1 - _CLEAR_LEAD
    pull = _PULLS[int(np.argmin(losses))]
    return replace(
        recipe, plans=[replace(one, field_penalty=one.field_penalty * pull) for one in recipe.plans]
    )
