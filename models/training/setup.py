"""Everything that is settled before a network is trained: its rows, recipe and inputs."""

from dataclasses import dataclass

from bpserve.models.errors import Diagnostics
from bpserve.models.training.crossing import with_crosses
from bpserve.models.training.dataset import Dataset
from bpserve.models.training.encoding import FittedEncoding
from bpserve.models.training.examples import Fold
from bpserve.models.training.recipes import Recipe, choose_recipe
from bpserve.models.training.screening import screened
from bpserve.models.training.splits import Splitter, choose_splitter
from bpserve.models.training.trainer import Trainer


@dataclass(frozen=True)
class Setup:
    data: Dataset
    splitter: Splitter
    recipe: Recipe
    folds: list[Fold]
    encoding: FittedEncoding
    trainer: Trainer


def prepare(data: Dataset, trainer: Trainer, diagnostics: Diagnostics) -> Setup:
    """Choose the features, split the rows, and only then fit the encoding."""
    data = screened(data, trainer.limits, diagnostics)
    splitter, recipe = choose_splitter(data, trainer.limits), choose_recipe(data)
    members, share = len(recipe.plans), data.options.params.holdout
    share = splitter.usual_share(recipe.holdout, members) if share is None else share
    folds = splitter.folds(members, share, trainer.rng)
    data = with_crosses(data, splitter.duplicates)
    encoding = FittedEncoding(data, folds, splitter.groups, recipe.budget, trainer.rng)
    return Setup(data, splitter, recipe, folds, encoding, trainer)
