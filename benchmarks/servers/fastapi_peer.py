"""FastAPI at its fastest: an async route, orjson, and no validation."""

import os
import pickle
from operator import itemgetter
from pathlib import Path

import numpy as np
import orjson
from fastapi import FastAPI, Request, Response

app = FastAPI()
row_of = itemgetter(*(f"f{index}" for index in range(30)))

if os.environ["RUNTIME"] == "onnx":
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    session = onnxruntime.InferenceSession("model.onnx", options)

    def predict_proba(rows):
        return session.run(["probabilities"], {"X": rows})[0]
else:
    predict_proba = pickle.loads(Path("model.pkl").read_bytes()).predict_proba


@app.post("/predict")
async def predict(request: Request) -> Response:
    records = orjson.loads(await request.body())["records"]
    probabilities = predict_proba(np.array(list(map(row_of, records)), np.float32)).tolist()
    predictions = [
        {"label": int(yes > no), "probabilities": {"0": no, "1": yes}} for no, yes in probabilities
    ]
    return Response(orjson.dumps({"predictions": predictions}), media_type="application/json")
