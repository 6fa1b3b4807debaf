"""Requests a second for one short text, beside TF-IDF and an SVM behind FastAPI.

python -m benchmarks.text_serving
"""

import json
import pickle
import sys
import tempfile
from pathlib import Path

from sklearn.pipeline import make_pipeline
from sklearn.svm import LinearSVC

from benchmarks import processes, report, text, text_peers
from benchmarks.serving import SERVERS, body


def rates(name: str) -> list:
    split = text.split(name)
    bodies = [body({"records": [one]}) for one in json.loads(split.test)["records"][:1000]]
    with processes.bpserve() as (url, _):
        text.ours(url, split)
        ours = processes.wrk(f"{url}/predict", bodies).rate
    train, labels, _ = text_peers.frames(split, ["text"])
    model = make_pipeline(text_peers.tf_idf(train["text"]), LinearSVC(C=0.5)).fit(
        train["text"], labels
    )
    port = processes.free_port()
    command = [sys.executable, "-m", "uvicorn", "text_peer:app", "--no-access-log"]
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "model.pkl").write_bytes(pickle.dumps(model))
        with processes.running([*command, "--port", port, "--app-dir", SERVERS], folder):
            processes.wait_for(url := f"http://127.0.0.1:{port}/predict", bodies[0])
            theirs = processes.wrk(url, bodies).rate
    return [name, f"{ours:,.0f}", f"{theirs:,.0f}", f"{ours / theirs:.1f}×"]


if __name__ == "__main__":
    rows = [rates(name) for name in ("banking77", "sms_spam")]
    report.table(["Set", "bpserve", "FastAPI and the SVM", "Lead"], rows)
