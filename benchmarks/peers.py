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
from sklearn.metrics import roc_auc_score
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, OrdinalEncoder, StandardScaler

from benchmarks import tables

CACHE = Path(__file__).parent / "cache"


@dataclass
class Score:
    loss: float
    """As TabArena has it: 1 - ROC AUC for two classes, and otherwise log loss."""
    error: float
    seconds: float


def score(probabilities, classes, truth, seconds) -> Score:
    actual = np.array([list(classes).index(label) for label in truth])
    if len(classes) == 2:
        loss = 1 - roc_auc_score(actual, probabilities[:, 1])
    else:
        loss = -np.log(probabilities[np.arange(len(actual)), actual].clip(1e-15)).mean()
    return Score(float(loss), float(np.mean(probabilities.argmax(axis=1) != actual)), seconds)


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


def _lightgbm(numeric, text, seed):
    from lightgbm import LGBMClassifier

    encode, _ = _boosting(numeric, text, seed)
    trees = LGBMClassifier(
        random_state=seed, n_jobs=1, verbose=-1, categorical_column=list(range(len(text)))
    )
    return make_pipeline(encode, trees)


PEERS = {"CatBoost": _catboost, "LightGBM": _lightgbm, "HistGB": _boosting, "MLP": _mlp}


def run(peer: str, split: tables.Split, seed: int) -> Score:
    PEERS[peer]([], [], seed)  # imports stay off the clock
    started = time.perf_counter()
    body = json.loads(split.train)
    train = pd.DataFrame(body["records"]).drop(columns=tables.IDENTIFIERS, errors="ignore")
    labels = train.pop(body["target"])
    test = pd.DataFrame(json.loads(split.test)["records"])[train.columns]
    numeric = list(train.select_dtypes("number").columns)
    if split.is_all_codes:  # bpserve has to find that out itself
        numeric, train, test = [], train.astype(str), test.astype(str)
    text = [name for name in train.columns if name not in numeric]
    gaps = dict.fromkeys(text, "missing")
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
