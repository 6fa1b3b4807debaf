"""A first impression: start-up, then /train and /predict with only `target`, beside the MLP.

python -m benchmarks.basics
"""

import os
import tempfile
import time

import numpy as np

from benchmarks import peers, processes, report, tables
from benchmarks.accuracy import run_recipe


def main() -> None:
    port = processes.free_port()
    with tempfile.TemporaryDirectory() as folder:
        started = time.perf_counter()
        with processes.running(processes.serve_command(port), folder, "0,1"):
            processes.wait_for(f"http://127.0.0.1:{port}/readyz")
            print(f"Ready on an empty folder in {time.perf_counter() - started:.1f} s\n")
    os.sched_setaffinity(0, {int(processes.SERVER_CORE)})
    rows = []
    with processes.bpserve() as (url, _):
        for table in ("iris", "penguins", "titanic", "digits", "telco_churn", "adult"):
            ours = [run_recipe(url, "auto", table, seed) for seed in range(10)]
            seeds = range(3 if table == "adult" else 10)
            theirs = [peers.run("MLP", tables.split(table, seed), seed) for seed in seeds]
            rows.append([table])
            for scores in (ours, theirs):
                error, seconds = np.mean([(one.error, one.seconds) for one in scores], axis=0)
                rows[-1] += [f"{1 - error:.3f}", f"{seconds:.2f}"]
    report.table(["Table", "Accuracy", "Seconds", "MLP accuracy", "MLP seconds"], rows)


if __name__ == "__main__":
    main()
