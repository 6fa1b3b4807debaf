"""Requests a second for work that the peers are not compared on.

python -m benchmarks.workloads [POSTGRESQL_URL]
"""

import sys

import numpy as np
import pandas as pd
import requests

from benchmarks import processes, report, tables
from benchmarks.serving import RECORDS, body

KEY = {"Authorization": "Bearer benchmark"}


def train(url: str, model: str, records: list[dict], **options) -> None:
    document = {"model": model, "records": records, **options}
    requests.post(f"{url}/train?wait=600", json=document, headers=KEY).raise_for_status()


def labelled(records: list[dict]) -> list[dict]:
    return [{**record, "label": index % 2} for index, record in enumerate(records)]


def workloads(url: str) -> dict[str, tuple]:
    rng = np.random.default_rng(0)
    frame, target = tables.load("adult")
    frame = frame[:8000].mask(rng.random((8000, frame.shape[1])) < 0.05).dropna(subset=target)
    wide = pd.DataFrame(rng.normal(size=(300, 500)).round(3)).add_prefix("f")
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(3e7, size=1000), unit="s")
    sets = {
        "mixed": tables.records(frame.drop(columns=target)),
        "wide": tables.records(wide),
        "vector": [{"pixels": row} for row in rng.integers(256, size=(300, 784)).tolist()],
        "dates": [{"at": day.isoformat(), "x": day.second} for day in days],
    }
    train(url, "mixed", tables.records(frame), target=target)
    train(url, "rules", tables.records(frame), target=target, rules=True)
    for name in ("wide", "vector", "dates"):
        train(url, name, labelled(sets[name]))
    bundle = requests.get(f"{url}/models/mixed/versions/1/export", headers=KEY).content
    for index in range(200):
        requests.post(
            f"{url}/models/copy{index}/import", data=bundle, headers=KEY
        ).raise_for_status()

    def json_work(model: str, records: list[dict], **options) -> tuple:
        return "", [
            [body({"model": model, **options, "records": records[:rows]})] for rows in (1, 100)
        ]

    mixed = sets["mixed"]
    csv = [[frame[:rows].to_csv(index=False).encode()] for rows in (1, 100)]
    in_turn = [
        [body({"model": f"copy{index}", "records": mixed[:rows]}) for index in range(200)]
        for rows in (1, 100)
    ]
    return {
        "14 mixed fields with gaps": json_work("mixed", mixed),
        "The same as CSV": ("?model=mixed", csv, {"Content-Type": "text/csv"}),
        "The same by rules": json_work("rules", mixed, using="rules"),
        "The same, explained": json_work("mixed", mixed, explain=True),
        "The same, 200 models in turn": ("", in_turn),
        "500 numbers": json_work("wide", sets["wide"]),
        "A vector of 784": json_work("vector", sets["vector"]),
        "Timestamps": json_work("dates", sets["dates"]),
    }


def rates(url: str, query: str, sizes: list, headers: dict | None = None) -> list[str]:
    loads = [
        processes.wrk(f"{url}/predict{query}", bodies, KEY | (headers or {}), 2) for bodies in sizes
    ]
    return [f"{load.rate:,.0f}" for load in loads]


def main() -> None:
    with processes.bpserve() as (url, _):
        rows = [[name, *rates(url, *work)] for name, work in workloads(url).items()]
    setups = {"30 numbers": {}, "The same with a key": {"BPSERVE_API_KEY": "benchmark"}}
    if len(sys.argv) > 1:
        setups["The same on PostgreSQL"] = {"BPSERVE_DATABASE_URL": sys.argv[1]}
    for name, environment in setups.items():
        with processes.bpserve(**environment) as (url, _):
            train(url, "default", labelled(RECORDS))
            rows.append(
                [name, *rates(url, "", [[body({"records": RECORDS[:n]})] for n in (1, 100)])]
            )
    report.table(["`auto` model", "1 record", "100 records"], rows)


if __name__ == "__main__":
    main()
