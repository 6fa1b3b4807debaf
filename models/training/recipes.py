"""What each recipe chooses, from the size and shape of the table. docs/recipes.md says why."""

import math
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from bpserve.models.encoding.encoder import Budget
from bpserve.models.errors import InputError, invalid_option
from bpserve.models.options import Params
from bpserve.models.training.dataset import Dataset
from bpserve.models.training.plan import Plan
from bpserve.models.training.screening import hashed_features

_FEWEST_STEPS = 5  # for each of the usual epochs: a small table needs many to get anywhere
_MUON_RATE = 0.015
_ROWS_FOR_FULL_DEPTH = 50_000  # on fewer, a second layer of half the width does as well
_ROWS_FOR_FULL_WIDTH, _FEWEST_UNITS = 1_000, 48  # on fewer rows, more units only take longer
_FLAGGED_ROWS = 400  # held out above a flag rate's threshold, they place it to within a tenth
_MOST_PIECES = 1_500  # wide tables get fewer for each number, to stay affordable
_MOST_SPARSE_WEIGHTS = 16_000_000  # 32 MB in a version
_MANY_CLASSES = 16
_SPARSE_UNITS = 32  # a text's time and a version's size grow with them, and accuracy hardly does
_SPARSE_RATE = 0.07  # higher learns rare words sooner, and is more overconfident
_SPARSE_DROPOUT = 0.65  # more needs more epochs; less memorises
_ROWS_FOR_ONE_MEMBER = 300_000  # from here on, a second one adds nothing
_MOST_LINEAR_ROWS = 20_000  # with more, the hidden layers learn what is linear too
_FEW_FIELDS = 10  # up to here, the penalty on weak fields costs more than it gains
# Members differ in how few fields they lean on, so that their errors differ.
_FIELD_PENALTIES = (0.7, 1.0, 1.3, 1.0)


@dataclass(frozen=True)
class Effort:
    members: int
    width: int
    wide_widths: tuple[int, int]
    """Of a network that will be pruned, for tables under and over 10,000 rows."""
    epochs: float
    """For 1,500 rows; larger tables get fewer."""
    checks: int
    held_out: float
    """The share of a middling table's rows that the members hold out between them."""
    sparse_members: int
    """Where text leads, each member costs much more."""
    sparse_epochs: float
    """For 10,000 rows."""


EFFORTS = {
    "fast": Effort(
        2, 48, (64, 48), epochs=20, checks=5, held_out=0.4, sparse_members=1, sparse_epochs=4
    ),
    "auto": Effort(
        4, 64, (96, 64), epochs=30, checks=14, held_out=0.4, sparse_members=2, sparse_epochs=7
    ),
    "best": Effort(
        8, 96, (128, 128), epochs=42, checks=14, held_out=1, sparse_members=6, sparse_epochs=9
    ),
}


@dataclass(frozen=True)
class Recipe:
    plans: list[Plan]
    """One for each member."""
    budget: Budget
    holdout: float
    """The share that each member holds out, if the rows are independent."""
    grows: bool = False
    """Whether the hidden layer's size is still to be found."""
    sparse_plan: Plan | None = None
    """For bringing the sparse inputs in afterwards; None trains them with the others."""
    linear_plan: Plan | None = None

    def sparse_width(self, classes: int) -> int:
        """How many weights a sparse input has in one member."""
        layers, plan = self.plans[0].hidden_layers, self.sparse_plan or self.plans[0]
        return layers[0] + classes * plan.has_direct_path if layers else classes


def choose_recipe(data: Dataset) -> Recipe:
    params = data.options.params
    recipe = _classic(data, params) if data.options.recipe == "classic" else _modern(data, params)
    if data.options.recipe != "classic" and hashed_features(data):
        recipe = _with_sparse_inputs(recipe, data, params)
    elif _has_linear_path(data):
        deep = recipe.plans[0]
        linear = replace(deep, hidden_layers=[], optimiser="adam", learning_rate=0.02)
        recipe = replace(recipe, linear_plan=replace(linear, epochs=deep.epochs / 2, checks=5))
    if (decision := data.options.decision) and decision.flag_rate:
        share = min(_FLAGGED_ROWS / decision.flag_rate / len(data), 1) / len(recipe.plans)
        recipe = replace(recipe, holdout=max(recipe.holdout, min(share, 0.2)))
    given: dict[str, Any] = {
        name: value
        for name, value in vars(params).items()
        if value is not None and name in Plan.__annotations__
    }
    if params.epochs is not None:
        given = {"patience": None, "target_error": None, "tolerance": None, **given}
    recipe = replace(recipe, plans=[replace(plan, **given) for plan in recipe.plans])
    # Each sparse input also takes the room of three weights for its hash and its rarity.
    each = len(recipe.plans) * recipe.sparse_width(len(data.target.classes)) + 3
    hashed = sum(feature.form in ("tags", "text") for feature in data.schema.features)
    bins = recipe.budget.bins if params.numeric_bins is None else params.numeric_bins
    return replace(
        recipe, budget=Budget(bins, max(_MOST_SPARSE_WEIGHTS // each // max(hashed, 1), 1))
    )


def _has_linear_path(data: Dataset) -> bool:
    """Not where the caller has shaped the network, or it is about to be made small."""
    options = data.options
    is_ours = options.params == Params() and not options.is_pruned
    is_small = len(data) < _MOST_LINEAR_ROWS and len(data.target.classes) <= _MANY_CLASSES
    return is_ours and is_small and options.recipe in ("auto", "best")


def _modern(data: Dataset, params: Params) -> Recipe:
    if params.updates is not None:
        raise invalid_option("params.updates", 'needs "recipe": "classic".')
    effort, rows, schema = EFFORTS[data.options.recipe], len(data), data.schema
    members = params.members or effort.members
    vector_inputs = sum(feature.size for feature in schema.features if feature.form == "vector")
    # Many rows of pixels or embeddings have more to tell than a narrow network holds.
    is_rich = vector_inputs * rows >= 2_000_000
    # Pruning finds a simpler network inside a wide one.
    is_wide = data.options.is_pruned or is_rich or len(data.target.classes) > _MANY_CLASSES
    batch_size = params.batch_size or min(max(2 ** round(math.log2(3.5 * rows**0.5)), 16), 512)
    usual_epochs = effort.epochs * (4 / 3 if is_wide else 1)
    epochs = max(usual_epochs * (1500 / rows) ** 0.5, usual_epochs / 16) * (1 + is_rich)
    epochs = max(epochs, _FEWEST_STEPS * usual_epochs / math.ceil(rows / batch_size))
    # Larger tables have larger batches, whose steadier gradients bear a higher rate.
    muon_rate = _MUON_RATE if is_wide else _MUON_RATE * min(max(rows / 1_000, 1), 5.5) ** 0.5
    # Rates and schedules that people bring from elsewhere were written for Adam.
    own_schedule = params.learning_rate or params.batch_size or params.epochs
    optimiser = params.optimiser or ("adam" if own_schedule else "muon")
    plan = Plan(
        hidden_layers=_hidden_layers(data, effort, is_rich),
        activation="relu",
        output="softmax",
        optimiser=optimiser,
        epochs=epochs,
        batch_size=batch_size,
        learning_rate={"muon": muon_rate, "adam": 0.005, "descent": 0.005 / batch_size}[optimiser],
        momentum=0.9,
        dropout=0.05,
        patience=4,
        checks=effort.checks,
    )
    if is_rich:
        plan = replace(plan, learning_rate=plan.learning_rate / 3, dropout=0.15, weight_decay=0.2)
    plans = [plan] * members
    if optimiser == "muon" and not is_rich:
        crowding = min(max(len(schema.features) - _FEW_FIELDS, 0) / 22, 2.25)
        plans = [
            replace(plan, field_penalty=_FIELD_PENALTIES[at % 4] * crowding)
            for at in range(members)
        ]
    bins = min(8, _MOST_PIECES // max(data.values.numbers.shape[1], 1))
    # Small tables need a large share held out to judge by; large ones need only enough rows.
    holdout = min(max(600 / rows, effort.held_out), 1, 20_000 * effort.held_out / rows) / members
    return Recipe(plans, Budget(bins if bins > 1 else 0, 0), min(max(holdout, 0.002), 0.2))


def _hidden_layers(data: Dataset, effort: Effort, is_rich: bool) -> list[int]:
    rows = len(data)
    if is_rich or len(data.target.classes) > _MANY_CLASSES:
        width = 2 * effort.wide_widths[1]
        return [min(2 * width, 256) if is_rich else width, width]
    if data.options.is_pruned:
        return [effort.wide_widths[rows >= 10_000]] * 2
    narrowing = min(rows / _ROWS_FOR_FULL_WIDTH, 1) ** 0.5
    width = max(16 * round(effort.width * narrowing / 16), _FEWEST_UNITS)
    return [width, width if rows >= _ROWS_FOR_FULL_DEPTH else width // 2]


def _with_sparse_inputs(recipe: Recipe, data: Dataset, params: Params) -> Recipe:
    """Rare inputs are learnt in a few passes, and after that only memorised."""
    rows, plan = len(data), recipe.plans[0]
    rate = min(plan.learning_rate, _MUON_RATE)
    effort = EFFORTS[data.options.recipe]
    epochs = effort.sparse_epochs * (10_000 / rows) ** (0.3 if rows < 10_000 else 0.4)
    sparse = partial(
        replace,
        epochs=epochs,
        batch_size=min(plan.batch_size, 128 if rows < 50_000 else 256),
        sparse_rate=_SPARSE_RATE * (1 + data.options.pretrained),  # to keep up with the vectors
        sparse_dropout=_SPARSE_DROPOUT,
        # Rules are derived through the hidden units, so no path may go round them.
        has_direct_path=len(data.target.classes) <= _MANY_CLASSES and not data.options.rules,
        dropout=0.1,
        checks=6,
        patience=2,
    )
    if data.is_led_by_columns:
        # Trained together, the text would be memorised before the columns were understood.
        later = sparse(
            plan,
            epochs=epochs * 0.4,
            learning_rate=rate * 0.2,
            sparse_rate=_SPARSE_RATE / 10,
            field_penalty=0,
        )
        return replace(recipe, sparse_plan=later)
    width = _SPARSE_UNITS * (1 + (len(data.target.classes) > _MANY_CLASSES))
    members = params.members or (effort.sparse_members if rows < _ROWS_FOR_ONE_MEMBER else 1)
    plans = [
        sparse(one, hidden_layers=[width], learning_rate=rate) for one in recipe.plans[:members]
    ]
    holdout = min(max(1_000 / rows, 0.1), 8_000 / rows, 0.4) / members
    return replace(recipe, plans=plans, holdout=min(holdout, 0.2))


def _classic(data: Dataset, params: Params) -> Recipe:
    rows = len(data)
    if params.updates and params.batch_size:
        raise InputError("invalid_option", "Give params.updates or params.batch_size, not both.")
    batch_size = min(params.batch_size or (rows if params.updates == "batch" else 1), rows)
    steps = min(30_000, 3_000_000 / batch_size)
    plan = Plan(
        hidden_layers=[2],
        activation="logistic",
        output="logistic",
        optimiser="descent",
        epochs=min(max(round(steps * batch_size / rows), 2), 10_000),
        batch_size=batch_size,
        learning_rate=min(0.3, 4 / batch_size),  # the gradient is a sum over the batch
        weight_range=1.0,
        target_error=0.001,
        tolerance=1e-6,
        patience=6,
    )
    return Recipe(
        [plan] * (params.members or 1), Budget(0, 0), 0.2, grows=params.hidden_layers is None
    )
