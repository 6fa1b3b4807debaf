"""Accuracy and time of each recipe through HTTP, beside the peers, all on one core.

python -m benchmarks.accuracy [--cached PEER ...] [--generated]
"""

import argparse
import os
import time

import numpy as np
import pandas as pd
import requests

from benchmarks import peers, processes, report, tables

RECIPES = ["fast", "auto", "best"]
SEEDS = range(3)


def run_recipe(url: str, recipe: str, table: str, seed: int) -> peers.Score:
    split = tables.split(table, seed, recipe=recipe)
    started = time.perf_counter()
    trained = requests.post(f"{url}/train?wait=3600", data=split.train)
    trained.raise_for_status()
    predictions = requests.post(f"{url}/predict", data=split.test).json()["predictions"]
    probabilities = np.array([list(one["probabilities"].values()) for one in predictions])
    seconds = time.perf_counter() - started
    return peers.score(probabilities, trained.json()["classes"], split.truth, seconds)


def ratios(means: pd.DataFrame, names: list[str]) -> dict[str, list[float]]:
    """Error and log loss against the MLP's. Offsets keep near-perfect tables from dominating."""
    return {
        contestant: [
            report.geometric_mean(
                (means.loc[contestant].loc[names, key] + offset)
                / (means.loc["MLP"].loc[names, key] + offset)
            )
            for key, offset in (("error", 0.01), ("log_loss", 0.02))
        ]
        for contestant in means.index.unique(0)
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cached", nargs="*", default=["RealMLP"], help="peers not to run again")
    parser.add_argument("--generated", action="store_true", help="the generated tables instead")
    parser.add_argument("--core", default=processes.SERVER_CORE)
    arguments = parser.parse_args()
    os.sched_setaffinity(0, {int(arguments.core)})
    groups = {"all": tables.TUNING + tables.CONFIRMATION, "confirmation": tables.CONFIRMATION}
    rivals = list(peers.PEERS)
    if arguments.generated:
        groups, rivals = {"all": list(tables.GENERATED)}, rivals[:3]
    scores = {}
    with processes.bpserve(arguments.core) as (url, _):
        for table in groups["all"]:
            for seed in SEEDS:
                for peer in rivals:
                    refresh = peer not in arguments.cached
                    scores[peer, table, seed] = vars(peers.cached(peer, table, seed, refresh))
                for recipe in RECIPES:
                    scores[recipe, table, seed] = vars(run_recipe(url, recipe, table, seed))
    means = pd.DataFrame(scores).T.groupby(level=[0, 1], sort=False).mean()
    contestants = rivals + RECIPES
    by_group = [ratios(means, names) for names in groups.values()]
    report.table(
        [
            "",
            *(f"{what}, {group}" for group in groups for what in ("Error", "Log loss")),
            "Seconds",
        ],
        [
            [
                name,
                *(f"{x:.3f}" for group in by_group for x in group[name]),
                f"{means.loc[name].seconds.sum():.1f}",
            ]
            for name in contestants
        ],
    )
    report.table(
        ["Error % (log loss)", *contestants, "`auto` calibration error"],
        [
            [
                table,
                *(
                    f"{100 * means.error[name, table]:.1f} ({means.log_loss[name, table]:.3f})"
                    for name in contestants
                ),
                f"{means.calibration_error['auto', table]:.3f}",
            ]
            for table in groups["all"]
        ],
    )


if __name__ == "__main__":
    main()
