"""Requests a second, beside other model servers, on one 30-128-128-2 network.

python -m benchmarks.serving ENVIRONMENTS [SERVER ...]
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import requests

from benchmarks import processes, report

SERVERS = Path(__file__).parent.resolve() / "servers"
ROWS = np.random.default_rng(0).normal(size=(2000, 30)).round(4)
RECORDS = [{f"f{index}": cell for index, cell in enumerate(row)} for row in ROWS.tolist()]
SAME_NETWORK = {"hidden_layers": [128, 128], "members": 1, "numeric_bins": 0}
INFER = "/v2/models/default/infer"
ONE, ALONE, ONE_TENSOR, AUTO, MANY, MANY_TENSOR, BINARY = WORK = [
    "1 record",
    "1 record, 1 connection",
    "1 row, tensor",
    "1 record, `auto`",
    "1,000 records",
    "1,000 rows, tensor",
    "1,000 rows, binary",
]


def body(document) -> bytes:
    return json.dumps(document).encode()


def tensor(rows: int, **content) -> dict:
    content = content or {"data": ROWS[:rows].ravel().tolist()}
    inputs = [{"name": "x", "shape": [rows, 30], "datatype": "FP32", **content}]
    return {"inputs": inputs, "outputs": [{"name": "predict_proba"}]}


def record_work(path: str = "/predict", key: str = "records") -> dict:
    return {
        title: (path, body({key: RECORDS[:rows]}))
        for title, rows in ((ONE, 1), (ALONE, 1), (MANY, 1000))
    }


def our_work() -> dict:
    data = ROWS[:1000].astype("<f4").tobytes()
    request = tensor(1000, parameters={"binary_data_size": len(data)})
    header = body(request | {"parameters": {"binary_data_output": True}})
    return record_work() | {
        ONE_TENSOR: (INFER, body(tensor(1))),
        AUTO: ("/predict", body({"model": "auto", "records": RECORDS[:1]})),
        MANY_TENSOR: (INFER, body(tensor(1000))),
        BINARY: (INFER, header + data, {"Inference-Header-Content-Length": len(header)}),
    }


def train_ours(folder: str, port: int) -> None:
    records = [{**record, "label": int(record["f0"] > 0)} for record in RECORDS]
    with processes.running(processes.serve_command(port), folder):
        processes.wait_for(f"http://127.0.0.1:{port}/readyz")
        for options in ({"params": SAME_NETWORK}, {"model": "auto"}):
            reply = requests.post(
                f"http://127.0.0.1:{port}/train", json={"records": records, **options}
            )
            reply.raise_for_status()


def contestants(port: int) -> dict:
    """For each server: its environment's name, its command, its variables and its work."""
    uvicorn = f"uvicorn fastapi_peer:app --port {port} --no-access-log --app-dir {SERVERS}"
    mlflow = f"mlflow models serve -m mlflow-model --env-manager local -p {port} -w 1"
    bentoml = f"bentoml serve bentoml_peer:Peer --host 127.0.0.1 --port {port}"
    tensors = {ONE_TENSOR: (INFER, body(tensor(1))), MANY_TENSOR: (INFER, body(tensor(1000)))}
    return {
        "bpserve": (None, None, {}, our_work()),
        "MLServer": ("mlserver", "mlserver start .", {}, tensors),
        "BentoML": (
            "bentoml",
            bentoml,
            {"BENTOML_DO_NOT_TRACK": "true", "PYTHONPATH": str(SERVERS)},
            record_work(),
        ),
        "MLflow": (
            "mlflow",
            mlflow,
            {"UVICORN_ACCESS_LOG": "false", "MLFLOW_DISABLE_TELEMETRY": "true"},
            record_work("/invocations", "dataframe_records"),
        ),
        "FastAPI, scikit-learn": ("fastapi", uvicorn, {"RUNTIME": "sklearn"}, record_work()),
        "FastAPI, ONNX Runtime": (
            "fastapi",
            uvicorn,
            {"RUNTIME": "onnx", "ORT_DISABLE_TELEMETRY": "1"},
            record_work(),
        ),
    }


def measure(name: str, environments: Path) -> list:
    port = processes.free_port()
    url = f"http://127.0.0.1:{port}"
    peer, command, variables, work = contestants(port)[name]
    with tempfile.TemporaryDirectory() as folder:
        if peer is None:
            train_ours(folder, port)
            command = processes.serve_command(port)
        else:
            programs, command = environments / peer / "bin", command.split()
            variables["PATH"] = f"{programs}:{os.environ['PATH']}"
            maker = [programs / "python", SERVERS / "make_model.py", peer, str(port)]
            subprocess.run(
                maker, cwd=folder, env=os.environ | variables, check=True, capture_output=True
            )
        started = time.perf_counter()
        with processes.running(command, folder, **variables) as process:
            first = next(iter(work))
            processes.wait_for(url + work[first][0], work[first][1])
            first_answer = time.perf_counter() - started
            time.sleep(2)
            loads = {
                title: processes.wrk(
                    url + path, [data], *headers, connections=1 if title == ALONE else 16
                )
                for title, (path, data, *headers) in work.items()
            }
            serving, everything = processes.memory(process, False), processes.memory(process)
    memory = f"{serving:.0f}" + f" ({everything:.0f} with its trainer)" * (peer is None)
    rates = [f"{loads[title].rate:,.0f}" if title in loads else "" for title in WORK]
    return [name, *rates, f"{loads[first].p99_ms:.1f}", f"{first_answer:.2f}", memory]


if __name__ == "__main__":
    os.sched_setaffinity(0, {int(processes.CLIENT_CORE)})
    rows = [measure(name, Path(sys.argv[1]).resolve()) for name in sys.argv[2:] or contestants(0)]
    report.table(["Server", *WORK, "p99, 1 record (ms)", "First answer (s)", "PSS (MB)"], rows)
