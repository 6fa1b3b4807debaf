"""Large inputs: time and peak memory in the core, through HTTP and from the command line.

python -m benchmarks.scale [core] [fashion] [files]
"""

import gzip
import multiprocessing
import resource
import subprocess
import sys
import tempfile
import threading
import time
import timeit
from pathlib import Path

import numpy as np
import psutil
import requests

from benchmarks import processes
from bpserve.models.limits import Limits
from bpserve.models.options import TrainOptions
from bpserve.models.pipeline import train
from bpserve.models.table.columns import Coded, Table
from bpserve.models.training.loop import Runtime

FASHION = Path("/usr/share/datasets/fashion-mnist")  # Debian's dataset-fashion-mnist


def columns(rows: int) -> dict:
    """16 numbers, 4 categories and a label."""
    rng = np.random.default_rng(0)
    made = {f"x{index}": rng.normal(size=rows).round(2) for index in range(16)}
    codes = [rng.integers(count, size=rows, dtype=np.int32) for count in (3, 5, 10, 26)]
    made |= {
        f"c{at}": Coded(list("abcdefghijklmnopqrstuvwxyz"[: one.max() + 1]), one)
        for at, one in enumerate(codes)
    }
    score = made["x0"] * made["x1"] + np.sin(2 * made["x2"]) + (codes[2] > 4) - 0.5
    return made | {"label": (3 * score + rng.logistic(size=rows) > 0).astype(float)}


def train_in_core(rows: int, cores: int) -> None:
    summary = train(
        Table(rows, columns(rows)), TrainOptions(), Limits(), Runtime(cores=cores)
    ).model.report
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3
    seconds, accuracy = summary["training"]["seconds"], summary["metrics"]["accuracy"]
    print(
        f"core, {rows:,} rows, {cores} core(s): "
        f"{seconds:.1f} s, {peak:.0f} MB, accuracy {accuracy:.3f}"
    )


def core() -> None:
    for arguments in ((100_000, 1), (1_000_000, 1), (1_000_000, 2)):
        process = multiprocessing.get_context("spawn").Process(target=train_in_core, args=arguments)
        process.start()
        process.join()


def fashion() -> None:
    def read(name: str, header: int) -> np.ndarray:
        return np.frombuffer(
            gzip.decompress((FASHION / name).read_bytes()), np.uint8, offset=header
        )

    def body(part: str) -> bytes:
        import msgspec

        images = read(f"{part}-images-idx3-ubyte.gz", 16).reshape(-1, 784).tolist()
        labels = read(f"{part}-labels-idx1-ubyte.gz", 8).tolist()
        return msgspec.json.encode(
            [{"pixels": x, "label": y} for x, y in zip(images, labels, strict=True)]
        )

    training, test = body("train"), body("t10k")
    with processes.bpserve() as (url, _):
        started = time.perf_counter()
        requests.post(f"{url}/train?wait=600", data=training).raise_for_status()
        seconds = time.perf_counter() - started
        metrics = requests.post(f"{url}/models/default/versions/live/evaluate", data=test).json()[
            "metrics"
        ]
    print(
        f"Fashion-MNIST through HTTP, one core: {seconds:.1f} s, accuracy {metrics['accuracy']:.4f}"
    )


def run_watching(command: list, watched: psutil.Process | None) -> tuple[float, float]:
    """Seconds, and the peak memory of `watched`, or else of the command itself."""
    started, peak, ended = time.perf_counter(), [0.0], threading.Event()
    process = psutil.Popen(command, stdout=subprocess.DEVNULL)

    def watch() -> None:
        while not ended.wait(0.1) and process.is_running():
            peak.append(processes.memory(watched or process))

    threading.Thread(target=watch, daemon=True).start()
    if process.wait():
        raise RuntimeError(command)
    ended.set()
    return time.perf_counter() - started, max(peak)


def files() -> None:
    import pandas as pd

    from bpserve.models.formats.source import Source
    from tests.support import read_training

    frame = pd.DataFrame(
        {
            name: np.array(one.values)[one.codes] if isinstance(one, Coded) else one
            for name, one in columns(1_000_000).items()
        }
    )
    with tempfile.TemporaryDirectory() as folder:
        path, tenth = Path(folder, "rows.csv"), Path(folder, "tenth.csv")
        frame.to_csv(path, index=False)
        frame[:100_000].to_csv(tenth, index=False)
        readers = {
            "bpserve": lambda: read_training(Source("csv", {}), path.read_bytes(), Limits()),
            "pandas": lambda: pd.read_csv(path),
        }
        for name, reader in readers.items():
            seconds = min(timeit.repeat(reader, number=1, repeat=3))
            print(f"{name} reads {path.stat().st_size / 1e6:.0f} MB of CSV in {seconds:.2f} s")
        with processes.bpserve("0,1") as (url, server):
            program = processes.serve_command(0)[0]
            seconds, peak = run_watching([program, "train", path, "--url", url], server)
            print(f"bpserve train, a million rows: {seconds:.1f} s, {peak:.0f} MB in the server")
            run_watching(
                [program, "train", tenth, "--url", url, "--set", "params.members=1"], server
            )
            for rows, file in ((100_000, tenth), (1_000_000, path)):
                seconds, peak = run_watching([program, "predict", file, "--url", url], None)
                print(
                    f"bpserve predict, {rows:,} rows: {rows / seconds:,.0f} a second, "
                    f"{peak:.0f} MB in the client"
                )
        seconds = min(run_watching([program, "--help"], None)[0] for _ in range(5))
        print(f"bpserve --help: {seconds:.2f} s")


if __name__ == "__main__":
    for part in sys.argv[1:] or ("core", "fashion", "files"):
        {"core": core, "fashion": fashion, "files": files}[part]()
