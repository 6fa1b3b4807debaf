"""A scikit-learn estimator."""

from typing import Any, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import (
    check_consistent_length,
    check_is_fitted,
    column_or_1d,
    validate_data,
)

from bpserve.data import column_of, table_of_frame
from bpserve.in_process import train
from bpserve.models.limits import Limits
from bpserve.models.table.cells import Label, category_key, plain
from bpserve.models.table.columns import Table
from bpserve.models.targets.labels import label_text


class BPClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """Takes arrays, and DataFrames as they are: with text, categories, dates and gaps.

    `recipe`, `fields`, `params` and `class_weight` are the options of `bpserve.train`, and
    `options` holds any others. After `fit`, `model_` is the `bpserve.Model`.
    """

    def __init__(
        self,
        *,
        recipe: str = "auto",
        fields: dict[str, str] | None = None,
        params: dict[str, Any] | None = None,
        class_weight: str | dict[Any, float] | None = None,
        options: dict[str, Any] | None = None,
        random_state: Any = 0,
    ) -> None:
        self.recipe = recipe
        self.fields = fields
        self.params = params
        self.class_weight = class_weight
        self.options = options
        self.random_state = random_state

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags

    def fit(self, X: Any, y: Any) -> Self:  # noqa: N803 (scikit-learn passes it by this name)
        labels = validate_data(self, y=y)
        table = self._table(X, reset=True)
        check_consistent_length(range(table.rows), labels := column_or_1d(labels, warn=True))
        check_classification_targets(labels)
        self.classes_, places = np.unique(labels, return_inverse=True)
        if len(self.classes_) < 2:
            raise ValueError("Training needs at least two classes, and y holds only one class.")
        names, target = _class_names(self.classes_.tolist()), "label"
        while target in (name.strip().casefold() for name in table.columns):
            target += "_"
        # An array's columns have no names to go by, so none is taken for a row number.
        is_numeric = not hasattr(X, "columns") and np.asarray(X).dtype.kind in "fiu"
        fields = dict.fromkeys(table.columns if is_numeric else (), "numeric") | (self.fields or {})
        table.columns[target] = tuple(map(names.__getitem__, places.tolist()))
        weights = self.class_weight
        if isinstance(weights, dict):
            pairs = zip(self.classes_.tolist(), map(label_text, names), strict=True)
            own = dict(pairs)
            weights = {own.get(label, str(label)): weight for label, weight in weights.items()}
        seed = self.random_state
        if not isinstance(seed, int):
            seed = check_random_state(seed).randint(2**31)
        given = {
            "recipe": self.recipe,
            "params": self.params,
            "class_weight": weights,
            "seed": seed,
        }
        fields[target] = "categorical"
        if taken := sorted({"target", "fields"}.intersection(self.options or {})):
            raise ValueError(f"options cannot hold {taken[0]!r}, which BPClassifier sets itself.")
        self.model_ = train(table, **given | (self.options or {}), target=target, fields=fields)
        self._places = [names.index(label) for label in self.model_.report["classes"]]
        return self

    def predict(self, X: Any) -> Any:  # noqa: N803
        answers = self._predictions(X).classes
        return self.classes_[np.take(self._places, answers)]

    def predict_proba(self, X: Any) -> Any:  # noqa: N803
        """A column for each of `classes_`."""
        return self._predictions(X).probabilities[:, np.argsort(self._places)]

    def _predictions(self, data: Any) -> Any:
        check_is_fitted(self)
        return self.model_._predict(self._table(data, reset=False), {})[0]

    def _table(self, data: Any, reset: bool) -> Table:
        if hasattr(data, "iloc") and hasattr(data, "columns"):
            validate_data(self, data, reset=reset, skip_check_array=True)
            columns = list(table_of_frame(data, Limits(fields=data.shape[1])).columns.values())
        else:
            data = validate_data(self, data, reset=reset, dtype=None, ensure_all_finite="allow-nan")
            columns = list(map(column_of, data.T))
        names = getattr(self, "feature_names_in_", [f"x{at}" for at in range(len(columns))])
        return Table(len(data), dict(zip(names, columns, strict=True)))


def _class_names(classes: list[Any]) -> list[Label]:
    """The labels themselves, so that reports and rules show them, unless bpserve would take some
    for the same class, for no class, or for a measurement."""
    if all(isinstance(one, str | int | float) for one in classes):
        keys = {category_key(one, fold_case=True) for one in classes} - {None}
        is_measurement = len(classes) > 20 and not all(
            any(map(str.isalpha, str(one))) for one in classes
        )
        if len(keys) == len(classes) and not is_measurement:
            return list(map(plain, classes))
    return [f"class {at}" for at in range(len(classes))]
