"""What each mechanism of `auto` is worth: the loss without it, as a ratio to the loss with it.

python -m benchmarks.ablation [MECHANISM ...]

It uses every table that may guide the design, and none of the sealed ones.
"""

import sys
from dataclasses import replace
from functools import cache
from unittest.mock import patch

import numpy as np
import pandas as pd

import bpserve
from benchmarks import peers, report, tables
from bpserve.models.training import crossing, encoding, linear_probe, recipes, screening, setup

ORDINARY = [*tables.DEVELOPMENT, *tables.FROM_FILES, *tables.MORE_FILES, *tables.GENERATED]
WITH_TEXT = ["titanic", "text/clothing_reviews", "text/card_transactions_train", "idle_text"]
WITH_DATES = ["text/card_transactions_train", "idle_dates", "later_dates"]
MOST_ROWS = 40_000


def without_setting(name: str):
    def choose(data):
        recipe = recipes.choose_recipe(data)
        return replace(recipe, plans=[replace(plan, **{name: 0}) for plan in recipe.plans])

    return patch.object(setup, "choose_recipe", choose)


def letting_in(bar: float):
    """Every cycle or every trend, which their bars tell apart."""
    real = linear_probe.LinearProbe._let_in

    def let_in(probe, features, own_bar, least_gain):
        admitted = real(probe, features, own_bar, least_gain)
        return features if own_bar == bar else admitted

    return patch.object(linear_probe.LinearProbe, "_let_in", let_in)


MECHANISMS = {
    "linear path": (patch.object(recipes, "_has_linear_path", lambda _: False), ORDINARY),
    "steps": (
        patch.object(encoding.FittedEncoding, "_with_steps", lambda _, plain, *__: plain),
        ORDINARY,
    ),
    "pair crosses": (patch.object(crossing, "_telling_pairs", lambda *_: []), ORDINARY),
    "whole-row cross": (patch.object(crossing, "_rows_recur", lambda *_: False), ORDINARY),
    "test for codes": (patch.object(screening, "_are_codes", lambda *_: False), ORDINARY),
    "field penalty": (without_setting("field_penalty"), ORDINARY),
    "dropout": (without_setting("dropout"), ORDINARY),
    "test for idle text": (
        patch.object(screening, "_without_silent_text", lambda *_: {}),
        WITH_TEXT,
    ),
    "columns before text": (
        patch.object(linear_probe.LinearProbe, "explained", lambda _: 0),
        WITH_TEXT,
    ),
    "test for cycles": (letting_in(linear_probe._CYCLE_BAR), WITH_DATES),
    "test for trends": (letting_in(linear_probe.BAR), WITH_DATES),
}


def generated(name: str, seed: int) -> list[pd.DataFrame]:
    """A small table with columns that say nothing. `later_dates` is scored on the next year."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(4000, 5))
    frame, is_new = tables.labelled(rng, x, tables.signal(x)), np.arange(4000) >= 1000
    if name == "idle_text":
        words = rng.zipf(1.3, size=(4000, 12)) % 3000
        frame["note"] = [" ".join(f"w{word}" for word in row) for row in words]
    else:
        for column in ("opened", "changed"):
            days = rng.uniform(0, 365, 4000) + 365 * is_new * (name == "later_dates")
            frame[column] = (pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D")).astype(str)
    return [frame[~is_new], frame[is_new]]


@cache
def splits(name: str) -> list[tuple[list, list, str]]:
    if name in ("idle_text", "idle_dates", "later_dates"):
        pairs, target = [generated(name, seed) for seed in range(4)], "class"
    else:
        frame, target = tables.load(name)
        frame = frame.sample(min(len(frame), MOST_ROWS), random_state=0)
        frame = frame[frame.groupby(target)[target].transform("size") >= 10]
        seeds = 4 if len(frame) < 2_500 else 2 if len(frame) < 10_000 else 1
        seeds = 4 if name in tables.GENERATED else seeds  # their losses are the noisiest
        pairs = [tables.split_frame(frame, target, seed) for seed in range(seeds)]
    return [(tables.records(train), tables.records(test), target) for train, test in pairs]


def loss_on(name: str) -> float:
    losses = []
    for seed, (train, test, target) in enumerate(splits(name)):
        model = bpserve.train(train, target=target, seed=seed)
        chances = [
            list(one["probabilities"].values()) for one in model.predict(test)["predictions"]
        ]
        truth = [one[target] for one in test]
        losses.append(peers.score(np.array(chances), model.report["classes"], truth, 0).loss)
    return float(np.mean(losses))


def main() -> None:
    usual, rows = cache(loss_on), []
    for mechanism in sys.argv[1:] or MECHANISMS:
        switch, names = MECHANISMS[mechanism]
        before = list(map(usual, names))
        with switch:
            ratios = dict(zip(names, np.divide(list(map(loss_on, names)), before), strict=True))
        ranked = sorted(ratios, key=ratios.__getitem__)
        helped, hurt = (
            ", ".join(f"{one} {ratios[one]:.2f}" for one in some if abs(ratios[one] - 1) >= 0.02)
            for some in (ranked[:-4:-1], ranked[:1])
        )
        rows.append(
            [
                mechanism,
                len(names),
                f"{report.geometric_mean(list(ratios.values())):.3f}",
                helped,
                hurt,
            ]
        )
        print(rows[-1], file=sys.stderr)
    report.table(
        ["Without", "Tables", "Mean", "Where it matters most", "Where it costs most"], rows
    )


if __name__ == "__main__":
    main()
