"""Records as systems hold them, beside the same rows with features made by hand.

python -m benchmarks.records [nested] [calendar] [sparse] [million]
"""

import json
import resource
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from datetime import UTC, datetime

import numpy as np
import requests

from benchmarks import processes, report
from bpserve.models.export import bundle
from bpserve.models.formats.source import Source
from bpserve.models.limits import Limits
from bpserve.models.options import TrainOptions
from bpserve.models.pipeline import train
from bpserve.models.training.loop import Runtime
from tests.support import read_training

DAY, START = 86_400, 1_680_000_000
TAGS = ["gift", "promo", "express", "mobile", "returning", "app", "bulk", "preorder"]
DEPARTMENTS = ["books", "toys", "phones", "food", "garden", "clothes"]
SEEDS = range(3)


def order(rng: np.random.Generator, year: int) -> tuple[dict, dict]:
    """One order, and the features that somebody who knew the truth would make of it."""
    placed = int(START + (year + rng.random()) * 365 * DAY)
    age = rng.exponential(200)
    tags = rng.choice(TAGS, rng.integers(4), replace=False).tolist()
    lines = [
        {
            "department": str(rng.choice(DEPARTMENTS)),
            "price": round(rng.lognormal(3, 1), 2),
            "quantity": int(rng.integers(1, 5)),
        }
        for _ in range(rng.integers(1, 6))
    ]
    moment, country = datetime.fromtimestamp(placed, UTC), str(rng.choice(list("abcde")))
    made = {
        "hour": moment.hour,
        "weekday": moment.weekday(),
        "age_days": age,
        "country": country,
        "total": sum(line["price"] * line["quantity"] for line in lines),
        "lines": len(lines),
        **{tag: tag in tags for tag in TAGS},
        **{one: sum(line["department"] == one for line in lines) for one in DEPARTMENTS},
    }
    risk = 1.3 * (moment.hour < 6) + 0.6 * (moment.weekday() > 4) + 1.6 * (age < 30)
    risk += 0.9 * np.log(made["total"] / 200) + 1.1 * made["gift"] - 0.8 * made["returning"]
    risk += 1.0 * (made["phones"] > 0) * (1 + made["express"]) + 0.5 * (country == "a") - 3
    label = {"label": bool(risk + rng.logistic() > 0)}
    customer = {"signed_up": int(placed - age * DAY), "country": country}
    return {
        "placed_at": placed,
        "customer": customer,
        "tags": tags,
        "lines": lines,
    } | label, made | label


def trained(url: str, records: list[dict], **options) -> dict:
    reply = requests.post(f"{url}/train?wait=600", json={"records": records, **options})
    reply.raise_for_status()
    return reply.json()


def auc(url: str, records: list[dict]) -> float:
    reply = requests.post(f"{url}/models/default/versions/live/evaluate", json=records)
    return reply.json()["metrics"]["roc_auc"]


def nested(url: str) -> None:
    results = np.zeros((len(SEEDS), 2, 2))
    for seed in SEEDS:
        rng = np.random.default_rng(seed)
        sets = [[order(rng, year) for _ in range(8_000)] for year in (0, 0, 1)]
        for form in (0, 1):
            trained(url, [pair[form] for pair in sets[0]])
            results[seed, form] = [auc(url, [pair[form] for pair in one]) for one in sets[1:]]
    names = "As posted", "Made by hand"
    rows = [
        [name, *(f"{x:.3f}" for x in row)] for name, row in zip(names, results.mean(0), strict=True)
    ]
    report.table(["ROC AUC", "At once", "A year later"], rows)


def calendar(url: str) -> None:
    rng, rows = np.random.default_rng(0), []
    decision = {"positive": True, "flag_rate": 0.01}
    trained(url, [order(rng, 0)[0] for _ in range(20_000)], decision=decision)
    for year in range(3):
        records = [order(rng, year)[0] for _ in range(20_000)]
        answers = requests.post(f"{url}/predict", json=records).json()["predictions"]
        figures = (
            [one["label"] for one in answers],
            [one["probabilities"]["true"] for one in answers],
            [one["label"] for one in records],
        )
        rows.append([year, *(f"{np.mean(column):.2%}" for column in figures)])
    report.table(["Years later", "Flagged, for 1%", "Mean probability", "True share"], rows)


def in_core(body: bytes) -> str:
    started = time.perf_counter()
    table = read_training(Source("json", {}), body, Limits())[1].table
    del body
    model = train(table, TrainOptions(), Limits(), Runtime()).model
    seconds, peak = (
        time.perf_counter() - started,
        resource.getrusage(resource.RUSAGE_SELF).ru_maxrss,
    )
    size, accuracy = len(bundle.dumps(model)) / 1e6, model.report["metrics"]["accuracy"]
    return (
        f"{seconds:.1f} s, {peak / 1e3:.0f} MB, a version of {size:.0f} MB, accuracy {accuracy:.3f}"
    )


def sparse_keys(rows: int) -> str:
    keys = np.random.default_rng(0).integers(5_000, size=(rows, 5)).tolist()
    records = [
        {f"key{key}": 1 + key % 3 for key in own} | {"label": min(own) < 600} for own in keys
    ]
    return in_core(json.dumps(records).encode())


def short_texts(rows: int) -> str:
    rng = np.random.default_rng(0)
    words = ["".join(letters) for letters in rng.choice(list("etaoinshrdlucmfw"), (200_000, 6))]
    labels = rng.integers(10, size=rows)
    picks = rng.zipf(1.15, (rows, 8)) % len(words)
    picks[:, :2] = (picks[:, :2] % 500) * 10 + labels[:, None]
    lines = (
        json.dumps({"text": " ".join(map(words.__getitem__, own)), "label": int(label)})
        for own, label in zip(rng.permuted(picks, axis=1), labels, strict=True)
    )
    return in_core(f"[{','.join(lines)}]".encode())


def in_new_processes(work, sizes: tuple[int, int]) -> None:
    for rows in sizes:
        with ProcessPoolExecutor(1) as pool:
            print(f"{work.__name__}, {rows:,} rows: {pool.submit(work, rows).result()}")


def main() -> None:
    parts = sys.argv[1:] or ["nested", "calendar", "sparse", "million"]
    with processes.bpserve() as (url, _):
        for part in (nested, calendar):
            if part.__name__ in parts:
                part(url)
    if "sparse" in parts:
        in_new_processes(sparse_keys, (15_000, 150_000))
    if "million" in parts:
        in_new_processes(short_texts, (100_000, 1_000_000))


if __name__ == "__main__":
    main()
