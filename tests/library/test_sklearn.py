"""BPClassifier."""

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import cross_val_score
from sklearn.utils.estimator_checks import parametrize_with_checks

from bpserve.sklearn import BPClassifier
from tests.support import ROOT


@parametrize_with_checks([BPClassifier(recipe="fast")])
def test_scikit_learns_own_checks(estimator, check):
    check(estimator)


def test_a_raw_frame_needs_no_preparation():
    penguins = pd.read_csv(ROOT / "examples/penguins.csv").rename(columns={"island": "Label"})
    species = penguins.pop("species")
    assert cross_val_score(BPClassifier(recipe="fast"), penguins, species, cv=2).mean() > 0.95


@pytest.mark.parametrize(
    "classes", [["b", "B", " b"], ["NA", "yes", "no"], [30, 4, 100], ["10", "9", ""]]
)
def test_any_labels_keep_their_columns(classes):
    rng = np.random.default_rng(0)
    places = rng.integers(3, size=150)
    rows, labels = (places + rng.normal(size=150) / 10)[:, None], np.take(classes, places)
    fitted = BPClassifier(recipe="fast", class_weight={classes[0]: 2}).fit(rows, labels)
    assert (fitted.predict(rows) == labels).all()
    assert (fitted.classes_[fitted.predict_proba(rows).argmax(axis=1)] == labels).all()
