"""Error and training time on text, through HTTP and beside the peers, all on one core.

python -m benchmarks.text [--pretrained] [--catboost] [SET ...]
"""

import argparse
import json
import os
import time
from pathlib import Path

import numpy as np
import pandas as pd
import requests

from benchmarks import processes, report, tables, text_peers

# Each set's text columns, which the peers are told and bpserve is not.
TUNING = {
    "banking77": ["text"],
    "sst2": ["text"],
    "github_issues": ["title", "description"],
    "product_titles": ["title"],
    "clothing_reviews": ["Title", "Review Text"],
}
CONFIRMATION = {
    "clinc150": ["text"],
    "sms_spam": ["text"],
    "thucnews_zh": ["text"],
    "card_transactions": ["merchant"],
}
SETS = TUNING | CONFIRMATION
SHORT_ENGLISH = ["banking77", "sst2", "clinc150", "sms_spam"]
BESIDE_COLUMNS = ["product_titles", "clothing_reviews", "card_transactions"]


def split(name: str, **options) -> tables.Split:
    def read(stem: str) -> pd.DataFrame:
        return pd.read_csv(folder / f"{stem}.csv.gz", keep_default_na=False, na_values=[""])

    folder = Path(os.environ["BENCH_DATA"], "text")
    if (folder / f"{name}.csv.gz").exists():
        train, test = tables.split_frame(read(name), "label", 0)
    else:
        train, test = read(f"{name}_train"), read(f"{name}_test")
    return tables.Split(
        json.dumps({**options, "records": tables.records(train)}).encode(),
        json.dumps({"records": tables.records(test.drop(columns="label"))}).encode(),
        test["label"].tolist(),
    )


def ours(url: str, bodies: tables.Split):
    requests.post(f"{url}/train?wait=3600", data=bodies.train).raise_for_status()

    def answers() -> list:
        reply = requests.post(f"{url}/predict", data=bodies.test).json()
        return [one["label"] for one in reply["predictions"]]

    return answers


def measure(train, bodies: tables.Split, *arguments) -> tuple[float, float]:
    """Test error, and the seconds that training took."""
    started = time.perf_counter()
    answers = train(*arguments)
    seconds = time.perf_counter() - started
    return float(np.mean(np.array(answers(), object) != np.array(bodies.truth, object))), seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", default=list(SETS))
    parser.add_argument("--pretrained", action="store_true", help="also with the sentence encoder")
    parser.add_argument("--catboost", action="store_true", help="slow; where there are columns")
    arguments = parser.parse_args()
    os.sched_setaffinity(0, {int(processes.SERVER_CORE)})
    results = {}
    with processes.bpserve() as (url, _):
        for name in arguments.sets:
            bodies = split(name)
            row = results[name] = {"bpserve": measure(ours, bodies, url, bodies)}
            for peer, train in text_peers.PEERS.items():
                if peer != "CatBoost" or (arguments.catboost and name in BESIDE_COLUMNS):
                    row[peer] = measure(train, bodies, bodies, SETS[name])
            if arguments.pretrained and name in SHORT_ENGLISH:
                row["pretrained"] = measure(ours, bodies, url, split(name, pretrained=True))
    contestants = list(dict.fromkeys(one for row in results.values() for one in row))
    report.table(
        ["Error % (seconds)", *contestants],
        [
            [
                name,
                *(
                    f"{100 * row[one][0]:.1f} ({row[one][1]:.1f})" if one in row else ""
                    for one in contestants
                ),
            ]
            for name, row in results.items()
        ],
    )
    ratios = []
    for title, group in (("Tuning", TUNING), ("Confirmation", CONFIRMATION)):
        if rows := [row for name, row in results.items() if name in group]:
            pairs = [("bpserve", "SVM", 0), ("bpserve", "fastText", 0), ("bpserve", "SVM", 1)]
            pairs += [("pretrained", "SVM", 0)] * arguments.pretrained
            means = [
                report.geometric_mean([row[one][at] / row[other][at] for row in rows if one in row])
                for one, other, at in pairs
            ]
            ratios.append([title, *(f"{mean:.2f}" for mean in means)])
    titles = ["Error to SVM", "Error to fastText", "Time to SVM", "`pretrained` error to SVM"]
    report.table(["Sets", *titles[: len(ratios[0]) - 1]], ratios)


if __name__ == "__main__":
    main()
