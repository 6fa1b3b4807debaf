"""A pickled scikit-learn text pipeline behind FastAPI: an async route, orjson, no validation."""

import pickle
from pathlib import Path

import orjson
from fastapi import FastAPI, Request, Response

app = FastAPI()
model = pickle.loads(Path("model.pkl").read_bytes())


@app.post("/predict")
async def predict(request: Request) -> Response:
    texts = [record["text"] for record in orjson.loads(await request.body())["records"]]
    predictions = [{"label": label} for label in model.predict(texts).tolist()]
    return Response(orjson.dumps({"predictions": predictions}), media_type="application/json")
