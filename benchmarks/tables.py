"""The tables that benchmarks run on: public ones read from a folder, and generated ones."""

import json
import os
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.model_selection import train_test_split

TARGETS = {
    "adult": "income",
    "bank_marketing": "y",
    "digits": "digit",
    "iris": "species",
    "penguins": "species",
    "telco_churn": "Churn",
    "tic_tac_toe": "Class",
    "titanic": "Survived",
}
# Peers get these dropped for them; bpserve has to find them itself.
IDENTIFIERS = ["sample_code_number", "customerID", "PassengerId", "Name", "Ticket", "Cabin"]

TUNING = ["adult", "car", "credit_g", "digits", "phoneme", "segment", "titanic"]
CONFIRMATION = [
    "bank_marketing",
    "breast_cancer_wisconsin",
    "magic",
    "mushroom",
    "telco_churn",
    "tic_tac_toe",
]


@dataclass
class Split:
    """Request bodies, so that every contestant starts from the same bytes."""

    train: bytes
    test: bytes
    truth: list


def load(name: str) -> tuple[pd.DataFrame, str]:
    """A table and the name of its target."""
    if name in GENERATED:
        return GENERATED[name](np.random.default_rng(0)), "class"
    path = Path(os.environ["BENCH_DATA"]) / f"{name}.csv.gz"
    frame = pd.read_csv(path, keep_default_na=False, na_values=["", " "])
    return frame, TARGETS.get(name, "class")


def records(frame: pd.DataFrame) -> list[dict]:
    return json.loads(frame.to_json(orient="records"))


def split_frame(frame: pd.DataFrame, target: str, seed: int) -> list[pd.DataFrame]:
    return train_test_split(frame, test_size=0.3, stratify=frame[target], random_state=seed)


def split(name: str, seed: int, **options) -> Split:
    frame, target = load(name)
    train, test = split_frame(frame, target, seed)
    return Split(
        json.dumps({"target": target, **options, "records": records(train)}).encode(),
        json.dumps({"records": records(test.drop(columns=target))}).encode(),
        test[target].tolist(),
    )


def _labelled(rng, x, score) -> pd.DataFrame:
    frame = pd.DataFrame(x.round(4)).add_prefix("x")
    frame["class"] = np.where(score + rng.logistic(size=len(x)) > 0, "yes", "no")
    return frame


def _signal(x):
    return 2 * x[:, 0] * x[:, 1] + 3 * np.sin(2 * x[:, 2]) + 3 * (x[:, 3] > 0.5) + x[:, 4] - 1


def _irrelevant_fields(rng):
    x = rng.normal(size=(5000, 60))
    return _labelled(rng, x, 2 * _signal(x))


def _heavy_tails(rng):
    x = rng.normal(size=(5000, 10))
    return _labelled(rng, np.sinh(3 * x), 2 * _signal(x))


def _rare_positives(rng):
    x = rng.normal(size=(20000, 10))
    return _labelled(rng, x, 1.5 * _signal(x) - 13.5)


def _many_categories(rng):
    x = rng.normal(size=(40000, 6))
    shop = rng.integers(5000, size=len(x))
    frame = _labelled(rng, x, _signal(x) + 3 * rng.normal(size=5000)[shop])
    frame["shop"] = [f"shop-{number}" for number in shop]
    return frame


def _wide_and_short(rng):
    x = rng.normal(size=(500, 500))
    return _labelled(rng, x, 2 * x[:, :8].sum(axis=1))


GENERATED = {
    "irrelevant_fields": _irrelevant_fields,
    "heavy_tails": _heavy_tails,
    "rare_positives": _rare_positives,
    "many_categories": _many_categories,
    "wide_and_short": _wide_and_short,
}
