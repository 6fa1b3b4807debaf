"""BentoML with its access log and metrics off."""

import pickle
from operator import itemgetter
from pathlib import Path

import bentoml
import numpy as np

row_of = itemgetter(*(f"f{index}" for index in range(30)))


@bentoml.service(workers=1, logging={"access": {"enabled": False}}, metrics={"enabled": False})
class Peer:
    def __init__(self) -> None:
        self.model = pickle.loads(Path("model.pkl").read_bytes())

    @bentoml.api
    async def predict(self, records: list) -> list:
        return self.model.predict_proba(np.array(list(map(row_of, records)), np.float32)).tolist()
