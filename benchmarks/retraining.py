"""A year of unattended retrains, and the promise of `target_accuracy`.

python -m benchmarks.retraining year | promise | clinc150
"""

import os
import sys

import numpy as np
import pandas as pd

from benchmarks import processes, report, tables
from bpserve.client import Client
from bpserve.models.errors import Diagnostics
from bpserve.models.limits import Limits
from bpserve.models.options import TrainOptions
from bpserve.models.pipeline import train
from bpserve.models.table.columns import Table
from bpserve.models.training.loop import Runtime

LEAKY_MONTH, SWAPPED_MONTH = 4, 8


def customers(rng: np.random.Generator, rows: int, month: int = 0) -> list[dict]:
    """Prices rise through the year, and support calls come to matter more than tenure."""
    tenure, calls = rng.integers(1, 72, rows), rng.poisson(2, rows)
    price, plan = rng.normal(50 + month, 12, rows).round(2), rng.integers(3, size=rows)
    score = (0.5 + month / 20) * calls - (1.5 - month / 20) * tenure / 20 + (price - 50) / 15
    left = score - plan * (tenure > 24) + rng.logistic(size=rows) > 0.5
    columns = {"tenure": tenure, "calls": calls, "price": price, "label": left}
    return tables.records(pd.DataFrame(columns | {"plan": np.array(["a", "b", "c"])[plan]}))


def year(seeds: int = 5) -> None:
    """Each month, 500 predictions get outcomes and an export brings 500 more records."""
    rows = []
    with processes.bpserve() as (url, _), Client(url) as client:
        for seed in range(seeds):
            rng, model, held, accuracy = np.random.default_rng(seed), f"year{seed}", {}, []
            client.train(customers(rng, 2000), model=model, remember=True)
            for month in range(1, 13):
                scored, export = customers(rng, 500, month), customers(rng, 500, month)
                labels = [one.pop("label") for one in scored]
                answers = client.predict(scored, model=model)["predictions"]
                pairs = zip(answers, labels, strict=True)
                client.outcomes([{"id": one["id"], "label": label} for one, label in pairs], model)
                for one in export:
                    if month == LEAKY_MONTH:
                        one["cancelled_on"] = (
                            f"2026-04-{rng.integers(1, 29):02}" if one["label"] else None
                        )
                    one["label"] ^= month == SWAPPED_MONTH
                if objections := client.train(export, model=model, add=True)["held_back"]:
                    held[month] = ", ".join(f"`{one['code']}`" for one in objections)
            accuracy = [one["metrics"]["accuracy"] for one in client.performance(model)["periods"]]
            bad = [held.pop(month, "went live") for month in (LEAKY_MONTH, SWAPPED_MONTH)]
            rows.append([seed, f"{10 - len(held)} of 10", *bad, f"{np.mean(accuracy):.1%}"])
    report.table(["Seed", "Good versions live", "The leak", "The swap", "Real accuracy"], rows)


def sure_and_right(model, records: list[dict]) -> tuple[np.ndarray, np.ndarray]:
    values = model.schema.read(Table.from_records(records, Limits()), Diagnostics(), Limits())
    probabilities = model.probabilities(values)
    answers = model.decide(probabilities)
    sure = model.are_sure(probabilities, answers, model.range_check.unusual(values, Diagnostics()))
    return sure, model.typed_labels[answers] == np.array([one["label"] for one in records])


def fitted(records: list[dict], **options):
    table = Table.from_records(records, Limits())
    return train(table, TrainOptions(**options), Limits(), Runtime()).model


def promise(draws: int = 200) -> None:
    fresh, results = customers(np.random.default_rng(10**6), 50_000), []
    for seed in range(draws):
        records = customers(np.random.default_rng(seed), 3000)
        model = fitted(records, recipe="fast", seed=seed, target_accuracy=0.9)
        if "sure" in model.report:
            sure, right = sure_and_right(model, fresh)
            results.append((right[sure].mean() >= 0.9, sure.mean()))
    held, coverage = np.mean(results, axis=0)
    print(f"{len(results)} of {draws} promised 90%; {held:.1%} kept it, covering {coverage:.0%}")


def clinc150() -> None:
    training, test, strays = (
        tables.records(pd.read_csv(f"{os.environ['BENCH_DATA']}/text/clinc150_{part}.csv.gz"))
        for part in ("train", "test", "out_of_scope")
    )
    model = fitted(training, target_accuracy=0.98)
    sure, right = sure_and_right(model, test)
    unsure = ~sure_and_right(model, [{"label": "", **one} for one in strays])[0]
    print(
        f"{model.report['sure']}; on the test file {sure.mean():.1%} are sure, and "
        f"{right[sure].mean():.1%} of those right; {unsure.sum()} strays are unsure"
    )


if __name__ == "__main__":
    {one.__name__: one for one in (year, promise, clinc150)}[sys.argv[1]]()
