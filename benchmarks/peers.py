"""Other classifiers on their defaults, from request bytes to class probabilities."""

import json
import time
import warnings
from dataclasses import asdict, dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.impute import SimpleImputer
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler

from benchmarks import tables

CACHE = Path(__file__).parent / "cache"


@dataclass
class Score:
    error: float
    log_loss: float
    calibration_error: float
    seconds: float


def score(probabilities, classes, truth, seconds) -> Score:
    actual = np.array([list(classes).index(label) for label in truth])
    right = probabilities.argmax(axis=1) == actual
    confidence = probabilities.max(axis=1)
    gaps = np.bincount(np.minimum(confidence * 10, 9).astype(int), right - confidence)
    likelihood = probabilities[np.arange(len(actual)), actual].clip(1e-15)
    return Score(
        float(1 - right.mean()),
        float(-np.log(likelihood).mean()),
        float(np.abs(gaps).sum() / len(actual)),
        seconds,
    )


def _mlp(numeric, text, seed):
    numbers = make_pipeline(SimpleImputer(strategy="median", add_indicator=True), StandardScaler())
    encode = make_column_transformer(
        (numbers, numeric), (OneHotEncoder(handle_unknown="ignore"), text)
    )
    return make_pipeline(encode, MLPClassifier(random_state=seed))


def _boosting(numeric, text, seed):
    codes = OrdinalEncoder(
        handle_unknown="use_encoded_value", unknown_value=np.nan, max_categories=255
    )
    trees = HistGradientBoostingClassifier(
        categorical_features=list(range(len(text))) or None, random_state=seed
    )
    return make_pipeline(make_column_transformer((codes, text), ("passthrough", numeric)), trees)


def _catboost(numeric, text, seed):
    from catboost import CatBoostClassifier

    return CatBoostClassifier(
        cat_features=text, random_seed=seed, thread_count=1, verbose=0, allow_writing_files=False
    )


def _realmlp(numeric, text, seed):
    from pytabkit import RealMLP_TD_Classifier

    return RealMLP_TD_Classifier(random_state=seed, n_threads=1, device="cpu")


PEERS = {"MLP": _mlp, "HistGB": _boosting, "CatBoost": _catboost, "RealMLP": _realmlp}


def run(peer: str, split: tables.Split, seed: int) -> Score:
    PEERS[peer]([], [], seed)  # imports stay off the clock
    started = time.perf_counter()
    body = json.loads(split.train)
    train = pd.DataFrame(body["records"]).drop(columns=tables.IDENTIFIERS, errors="ignore")
    labels = train.pop(body["target"])
    test = pd.DataFrame(json.loads(split.test)["records"])[train.columns]
    numeric = list(train.select_dtypes("number").columns)
    text = [name for name in train.columns if name not in numeric]
    gaps = dict.fromkeys(text, "missing")
    if peer == "RealMLP":  # it refuses missing numbers
        gaps |= train[numeric].median().to_dict()
    train, test = (part.fillna(gaps).astype(dict.fromkeys(text, object)) for part in (train, test))
    with warnings.catch_warnings(action="ignore"):
        model = PEERS[peer](numeric, text, seed).fit(train, labels.to_numpy())
        probabilities = model.predict_proba(test)
    return score(probabilities, model.classes_, split.truth, time.perf_counter() - started)


def cached(peer: str, table: str, seed: int, refresh: bool = False) -> Score:
    path = CACHE / f"{peer}-{table}-{seed}.json"
    if refresh or not path.exists():
        CACHE.mkdir(exist_ok=True)
        path.write_text(json.dumps(asdict(run(peer, tables.split(table, seed), seed))))
    return Score(**json.loads(path.read_text()))
