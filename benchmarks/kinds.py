"""Milliseconds to score each kind of field through each interface, for one caller.

python -m benchmarks.kinds
"""

import json
import time

import numpy as np
import pandas as pd
import requests

from benchmarks import processes, report
from benchmarks.serving import body

SIZES = (1, 10_000)


def columns(rows: int) -> dict[str, list]:
    rng = np.random.default_rng(0)
    words = [f"word{at}" for at in range(500)]
    seconds = rng.integers(3e7, size=rows).tolist()
    moments = pd.Timestamp("2024-01-01") + pd.to_timedelta(seconds, unit="s")
    return {
        "numeric": rng.normal(size=rows).round(4).tolist(),
        "categorical": rng.choice(words[:20], rows).tolist(),
        "date": [moment.isoformat() for moment in moments],
        "time": [f"{moment:%H:%M:%S}" for moment in moments],
        "duration": [f"PT{one // 60}M{one % 60}S" for one in seconds],
        "text": [" ".join(row) for row in rng.choice(words, (rows, 10)).tolist()],
        "tags": rng.choice(words[:50], (rows, 3)).tolist(),
        "items": [[{"price": one % 97, "sku": words[one % 9]}] * (1 + one % 3) for one in seconds],
        "vector": rng.normal(size=(rows, 32)).round(3).tolist(),
    }


def requests_for(kind: str, cells: list) -> dict[str, tuple[str, bytes, str]]:
    records = [{"x": cell, "n": at % 7} for at, cell in enumerate(cells)]
    texts = [json.dumps(cell) if isinstance(cell, list) else cell for cell in cells]
    frame, predict = pd.DataFrame(records), f"/predict?model={kind}"
    inputs = [
        {"name": name, "datatype": "BYTES", "shape": [len(cells), 1], "data": data}
        for name, data in (("x", texts), ("n", frame.n.tolist()))
    ]
    if kind == "vector":
        inputs[0] |= {"datatype": "FP32", "shape": np.shape(cells), "data": cells}
    return {
        "JSON": (predict, body(records), "application/json"),
        "CSV": (predict, frame.assign(x=texts).to_csv(index=False).encode(), "text/csv"),
        "JSON Lines": (predict, b"\n".join(map(body, records)), "application/x-ndjson"),
        "Parquet": (predict, frame.to_parquet(), "application/vnd.apache.parquet"),
        "`/v2`": (f"/v2/models/{kind}/infer", body({"inputs": inputs}), "application/json"),
        "MLflow": (f"/invocations?model={kind}", body({"instances": records}), "application/json"),
    }


def main() -> None:
    rows = []
    with processes.bpserve() as (url, _), requests.Session() as session:

        def best_time(path: str, data: bytes, media_type: str) -> str:
            times = []
            for _ in range(4):
                started = time.perf_counter()
                session.post(
                    url + path, data, headers={"Content-Type": media_type}
                ).raise_for_status()
                times.append(1000 * (time.perf_counter() - started))
            return f"{min(times):.{int(min(times) < 10)}f}"

        for kind, cells in columns(max(SIZES)).items():
            records = [{"x": cell, "n": at % 7, "label": at % 2} for at, cell in enumerate(cells)]
            options = {"model": kind, "fields": {"x": kind}, "records": records[:1000]}
            session.post(f"{url}/train", json=options).raise_for_status()
            small, large = (requests_for(kind, cells[:size]) for size in SIZES)
            times = (f"{best_time(*small[name])} / {best_time(*large[name])}" for name in small)
            rows.append([f"`{kind}`", *times])
    report.table(["1 / 10,000 records", *small], rows)


if __name__ == "__main__":
    main()
