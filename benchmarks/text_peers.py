"""Text classifiers to compare with, from request bytes to answers."""

import json
import re
import tempfile
import warnings

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline, make_union
from sklearn.preprocessing import OneHotEncoder, QuantileTransformer
from sklearn.svm import LinearSVC

_UNSPACED = re.compile("([\u3040-\u30ff\u4e00-\u9fff])")


def frames(split, texts: list[str]) -> tuple[pd.DataFrame, pd.Series, pd.DataFrame]:
    """Dates are made into weekdays and months, which is what a person would do for these peers."""
    train, test = (pd.DataFrame(json.loads(body)["records"]) for body in (split.train, split.test))
    labels = train.pop("label")
    for frame in (train, test):
        for name in [name for name in frame if "date" in name.lower()]:
            dates = pd.to_datetime(frame.pop(name))
            frame[f"{name} weekday"], frame[f"{name} month"] = dates.dt.weekday, dates.dt.month
        words = frame.select_dtypes(exclude="number").columns.union(texts)
        frame[words] = frame[words].fillna("").astype(object)
    return train, labels, test[train.columns]


def tf_idf(texts: pd.Series):
    shortest = 1 if _UNSPACED.search("".join(texts[:100])[:2000]) else 2
    words = TfidfVectorizer(ngram_range=(1, 2), sublinear_tf=True)
    letters = TfidfVectorizer(analyzer="char_wb", ngram_range=(shortest, 5), sublinear_tf=True)
    return make_union(words, letters)


def svm_pipeline(train: pd.DataFrame, texts: list[str]):
    parts = [(tf_idf(train[name]), name) for name in texts]
    numbers = list(train.select_dtypes("number"))
    categories = [name for name in train if name not in numbers + texts]
    parts.append((make_pipeline(SimpleImputer(), QuantileTransformer()), numbers))
    parts.append((OneHotEncoder(handle_unknown="ignore"), categories))
    return make_pipeline(make_column_transformer(*parts), LinearSVC(C=0.5))


def svm(split, texts: list[str]):
    train, labels, test = frames(split, texts)
    with warnings.catch_warnings(action="ignore"):
        model = svm_pipeline(train, texts).fit(train, labels)
    return lambda: model.predict(test)


def fasttext(split, texts: list[str]):
    """It reads the text columns only."""
    import fasttext

    def lines(frame: pd.DataFrame) -> list[str]:
        joined = frame[texts].agg(" ".join, axis=1).str.lower()
        return [" ".join(re.findall(r"\w+|\S", _UNSPACED.sub(r" \1 ", one))) for one in joined]

    train, labels, test = frames(split, texts)
    classes, codes = np.unique(labels, return_inverse=True)
    rows = [f"__label__{code} {line}\n" for code, line in zip(codes, lines(train), strict=True)]
    with tempfile.NamedTemporaryFile("w") as file:
        file.writelines(np.random.default_rng(0).permutation(np.array(rows, object)))
        file.flush()
        model = fasttext.train_supervised(
            file.name, epoch=25, lr=0.5, wordNgrams=2, thread=1, verbose=0
        )
    return lambda: classes[[int(one[0][9:]) for one in model.predict(lines(test))[0]]]


def catboost(split, texts: list[str]):
    from catboost import CatBoostClassifier

    train, labels, test = frames(split, texts)
    categories = [name for name in train.select_dtypes(exclude="number") if name not in texts]
    model = CatBoostClassifier(
        text_features=texts,
        cat_features=categories,
        thread_count=1,
        verbose=0,
        allow_writing_files=False,
    ).fit(train, labels)
    return lambda: model.predict(test).ravel()


PEERS = {"SVM": svm, "fastText": fasttext, "CatBoost": catboost}
