"""What remembering costs, and how true its estimates are under each kind of feedback.

python -m benchmarks.remembering speed [POSTGRESQL_URL] | feedback
"""

import os
import statistics
import sys
import time
from functools import partial

import numpy as np
import pandas as pd
import requests

from benchmarks import processes, report, tables
from benchmarks.retraining import customers
from benchmarks.serving import body
from bpserve.client import Client

MODELS = {"plain": False, "made": True, "given": {"id_field": "ref"}}
ROUNDS = 3
PERIOD_ROWS = 2_000
REPORTED_SHARE = 0.1


def seconds_of(call, times: int = 1) -> float:
    taken = []
    for _ in range(times):
        started = time.perf_counter()
        call()
        taken.append(time.perf_counter() - started)
    return statistics.median(taken)


def with_refs(records: list[dict], start: int) -> list[dict]:
    return [{"ref": f"order-{at}", **one} for at, one in enumerate(records, start)]


def rates(url: str, records: list[dict], size: int) -> list[str]:
    """The plain rate, and the share of it that each way of remembering keeps."""
    rounds = []
    for _ in range(ROUNDS):
        rounds.append([])
        for model in MODELS:
            batches = (with_refs(records[:size], size * number) for number in range(500))
            bodies = [body({"model": model, "records": batch}) for batch in batches]
            rounds[-1].append(processes.wrk(f"{url}/predict", bodies, seconds=3).rate)
    shares = np.median([np.divide(one[1:], one[0]) for one in rounds], axis=0)
    return [f"{np.median(rounds, axis=0)[0]:,.0f}", *(f"{share:.0%}" for share in shares)]


def reads(url: str, client: Client, records: list[dict], total: int) -> list[str]:
    """Milliseconds, with this many predictions of which a tenth have outcomes."""
    client.erase_records("given")
    for start in range(0, total, len(records)):
        client.predict(with_refs(records, start), model="given")
    rng = np.random.default_rng(0)
    ids = [f"order-{at}" for at in rng.permutation(total)[: total // 10]]
    outcomes = [{"id": one, "label": bool(rng.integers(2))} for one in ids]
    taken = [seconds_of(partial(client.outcomes, outcomes, "given"))]
    taken.append(seconds_of(lambda: client.outcomes([outcomes.pop()], "given"), 9))
    taken.append(seconds_of(lambda: client.record("given", ids.pop()), 9))
    for route in ("performance", "records?order=unsure", "compare?version=live"):
        call = partial(requests.get, f"{url}/models/given/{route}")
        taken.append(seconds_of(lambda call=call: call().raise_for_status(), 3))
    return [f"{1000 * one:,.0f}" for one in taken]


def speed(*database_url: str) -> None:
    records, rate_rows, read_rows = customers(np.random.default_rng(0), 10_000), [], []
    for name, setting in [("SQLite", ""), *(("PostgreSQL", one) for one in database_url)]:
        with processes.bpserve(BPSERVE_DATABASE_URL=setting) as (url, _), Client(url) as client:
            for model, remember in MODELS.items():
                client.train(with_refs(records[:2000], -2000), model=model, remember=remember)
            rate_rows += [[name, size, *rates(url, records, size)] for size in (1, 100)]
            assert "dropped_total{" not in client.metrics()
            for total in (100_000, 1_000_000):
                read_rows.append([name, f"{total:,}", *reads(url, client, records, total)])
    report.table(["Database", "Records", "Requests a second", "Made ids", "`id_field`"], rate_rows)
    calls = ["All outcomes", "One outcome", "Look-up", "`performance`", "Least sure", "`compare`"]
    report.table(["Database", "Predictions", *calls], read_rows)


def reported(kind: str, right, confidence, rng: np.random.Generator):
    count = int(REPORTED_SHARE * len(right))
    return {
        "all": np.arange(len(right)),
        "random": rng.permutation(len(right))[:count],
        "least sure": np.argsort(confidence)[:count],
        "mistakes only": np.flatnonzero(~right),
    }[kind]


def replayed(client: Client, records: list[dict], kind: str, rng: np.random.Generator) -> list:
    """One period: its true accuracy, and what `performance` says of it."""
    client.erase_records("replayed")
    answers = client.predict(records, model="replayed")["predictions"]
    right = np.array(
        [one["label"] == own["label"] for one, own in zip(answers, records, strict=True)]
    )
    confidence = np.array([max(one["probabilities"].values()) for one in answers])
    chosen = reported(kind, right, confidence, rng)
    client.outcomes(
        [{"id": answers[at]["id"], "label": records[at]["label"]} for at in chosen], "replayed"
    )
    (period,) = client.performance("replayed", "month")["periods"]
    error = abs(period["estimate"]["accuracy"] - right.mean())
    holds, naive = (
        error <= period["estimate"]["margin"],
        abs(period["metrics"]["accuracy"] - right.mean()),
    )
    return [naive, error, holds, period["outcomes_biased"], period["status"] == "below_promise"]


def feedback(draws: int = 5) -> None:
    """A model learns the first fifth of a table that is in time order, and scores the rest."""
    rows, rng = [], np.random.default_rng(0)
    with processes.bpserve() as (url, _), Client(url) as client:
        for name in ("electricity", "census_employment"):
            frame = pd.read_csv(f"{os.environ['BENCH_DATA']}/{name}.csv.gz")
            frame = frame.drop(columns="year", errors="ignore")
            records, first = tables.records(frame), len(frame) // 5
            client.train(records[:first], model="replayed", remember=True)
            starts = range(first, len(records) - PERIOD_ROWS + 1, PERIOD_ROWS)
            for kind in ("all", "random", "least sure", "mistakes only"):
                results = [
                    replayed(client, records[start : start + PERIOD_ROWS], kind, rng)
                    for start in starts
                    for _ in range(draws if kind == "random" else 1)
                ]
                naive, error, *shares = np.mean(results, axis=0)
                errors = f"{100 * naive:.1f}", f"{100 * error:.1f}"
                rows.append([name, kind, len(results), *errors, *(f"{one:.0%}" for one in shares)])
            client.delete_model("replayed")
    errors = ["Error of `metrics`", "Error of `estimate`"]
    shares = ["Within its margin", "Called biased", "`below_promise`"]
    report.table(["Table", "Feedback", "Periods", *errors, *shares], rows)


if __name__ == "__main__":
    {"speed": speed, "feedback": feedback}[sys.argv[1]](*sys.argv[2:])
