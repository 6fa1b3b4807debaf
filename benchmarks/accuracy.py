"""Accuracy and time of each recipe through HTTP, beside the peers, all on one core.

python -m benchmarks.accuracy sealed | development | files | generated [--cached] [--core N]
    [--earlier PROGRAM]
"""

import argparse
import os
import time
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
import requests

from benchmarks import peers, processes, report, tables

RECIPES = ["fast", "auto", "best"]
SEEDS = range(3)
GROUPS = {
    "sealed": [*tables.SEALED, *tables.LARGER_SEALED],
    "development": tables.DEVELOPMENT,
    "files": tables.FROM_FILES,
    "generated": list(tables.GENERATED),
}


def run_recipe(url: str, recipe: str, table: str, seed: int) -> peers.Score:
    split = tables.split(table, seed, recipe=recipe)
    started = time.perf_counter()
    trained = requests.post(f"{url}/train?wait=3600", data=split.train)
    trained.raise_for_status()
    predictions = requests.post(f"{url}/predict", data=split.test).json()["predictions"]
    probabilities = np.array([list(one["probabilities"].values()) for one in predictions])
    seconds = time.perf_counter() - started
    return peers.score(probabilities, trained.json()["classes"], split.truth, seconds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("group", choices=GROUPS)
    parser.add_argument("--cached", action="store_true", help="do not run the peers again")
    parser.add_argument("--core", default=processes.SERVER_CORE)
    parser.add_argument("--earlier", help="another installation's bpserve, to run its auto too")
    arguments = parser.parse_args()
    os.sched_setaffinity(0, {int(arguments.core)})
    names, scores = GROUPS[arguments.group], {}
    # The MLP takes minutes on each split of amazon_access's 15,000 categories.
    rivals = [peer for peer in peers.PEERS if (peer, arguments.group) != ("MLP", "files")]
    serving = partial(processes.bpserve, arguments.core, BPSERVE_SPARE_TRAINER="false")
    if arguments.earlier:
        with serving(arguments.earlier) as (url, _):
            for table, seed in product(names, SEEDS):
                scores["earlier auto", table, seed] = run_recipe(url, "auto", table, seed)
    with serving() as (url, _):
        for table in names:
            for seed in SEEDS:
                for peer in rivals:
                    scores[peer, table, seed] = peers.cached(
                        peer, table, seed, not arguments.cached
                    )
                for recipe in RECIPES:
                    scores[recipe, table, seed] = run_recipe(url, recipe, table, seed)
    frame = pd.DataFrame({key: vars(score) for key, score in scores.items()}).T
    means = frame.groupby(level=[0, 1]).mean()
    contestants = [*rivals, *["earlier auto"] * bool(arguments.earlier), *RECIPES]
    losses, seconds = (means[key].unstack(0).loc[names, contestants] for key in ("loss", "seconds"))
    ratios = losses.div(losses["CatBoost"], axis=0)
    report.table(
        ["Loss, as a ratio to CatBoost's", "CatBoost's own", *contestants[1:]],
        [
            *(
                [name, f"{losses.CatBoost[name]:.3f}", *(f"{one:.2f}" for one in row[1:])]
                for name, row in ratios.iterrows()
            ),
            [
                "Geometric mean",
                "",
                *(f"{report.geometric_mean(ratios[one]):.3f}" for one in contestants[1:]),
            ],
            ["Seconds in all", *(f"{total:.1f}" for total in seconds.sum())],
        ],
    )


if __name__ == "__main__":
    main()
