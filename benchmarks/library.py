"""The library's start, and its time for one record beside ONNX Runtime on the same network.

python -m benchmarks.library
"""

import subprocess
import sys
import tempfile
import timeit
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime

import bpserve
from benchmarks import report, tables
from bpserve.models.export import bundle
from bpserve.models.export.onnx_graph import to_onnx

START = """import time; started = time.perf_counter()
import bpserve
bpserve.load({path!r}).predict([{record!r}])
print(time.perf_counter() - started)"""
TYPES = {"tensor(string)": object, "tensor(double)": np.float64, "tensor(float)": np.float32}


def onnx_function(model: bpserve.Model):
    """What a user would write round the exported graph, to get the same answer from a dict."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession(to_onnx(bundle.loads(model.to_bytes())), options)
    inputs = [(one.name, TYPES[one.type], [1] * len(one.shape)) for one in session.get_inputs()]
    names = list(map(str, model.report["classes"]))

    def predict(record: dict) -> dict:
        feeds = {name: np.array(record[name], kind).reshape(shape) for name, kind, shape in inputs}
        label, chances, *_ = session.run(None, feeds)
        return {
            "label": label[0],
            "probabilities": dict(zip(names, chances[0].tolist(), strict=True)),
        }

    return predict


def microseconds(call) -> str:
    return f"{min(timeit.repeat(call, number=500, repeat=7)) / 500 * 1e6:.0f}"


def main() -> None:
    rows = []
    for name in ("iris", "penguins", "segment", "telco_churn"):
        frame, target = tables.load(name)
        records = tables.records(frame.dropna())
        model = bpserve.train(records, target=target, portable=True)
        record = {key: cell for key, cell in records[0].items() if key != target}
        with tempfile.TemporaryDirectory() as folder:
            model.save(path := Path(folder, "model"))
            command = [sys.executable, "-c", START.format(path=str(path), record=record)]
            start = np.median([float(subprocess.check_output(command)) for _ in range(5)])
        calls = partial(model.predict, [record]), partial(onnx_function(model), record)
        rows.append([name, len(record), f"{start:.2f}", *map(microseconds, calls)])
    times = ["Import, load and first answer (s)", "One record (µs)", "ONNX Runtime (µs)"]
    report.table(["Table", "Fields", *times], rows)


if __name__ == "__main__":
    main()
