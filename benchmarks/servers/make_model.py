"""Saves a 30-128-128-2 network in the working folder, in the form that one peer serves."""

import json
import pickle
import sys
from pathlib import Path

import numpy as np
from sklearn.neural_network import MLPClassifier

peer, port = sys.argv[1], int(sys.argv[2])
rows = np.random.default_rng(0).normal(size=(2000, 30)).astype(np.float32)
model = MLPClassifier((128, 128), random_state=0).fit(rows, (rows[:, 0] > 0).astype(int))
Path("model.pkl").write_bytes(pickle.dumps(model))

if peer == "fastapi":
    from skl2onnx import to_onnx

    graph = to_onnx(model, rows[:1], options={"zipmap": False})
    Path("model.onnx").write_bytes(graph.SerializeToString())
elif peer == "mlflow":
    import mlflow.sklearn

    mlflow.sklearn.save_model(
        model,
        "mlflow-model",
        pyfunc_predict_fn="predict_proba",
        serialization_format="pickle",
        pip_requirements=[],
    )
elif peer == "mlserver":
    settings = {
        "debug": False,
        "parallel_workers": 0,
        "metrics_endpoint": None,
        "gzip_enabled": False,
    }
    ports = {"host": "127.0.0.1", "http_port": port, "grpc_port": port + 1}
    Path("settings.json").write_text(json.dumps(settings | ports))
    runtime = {"name": "default", "implementation": "mlserver_sklearn.SKLearnModel"}
    Path("model-settings.json").write_text(
        json.dumps(runtime | {"parameters": {"uri": "model.pkl"}})
    )
