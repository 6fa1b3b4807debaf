"""Writing predictions as CSV."""

import csv
import io
from typing import Any

import msgspec

from bpserve.models.answers.kept import Kept
from bpserve.models.answers.predicting import Predictions
from bpserve.models.formats.escaping import escaped
from bpserve.models.table.cells import is_missing, plain
from bpserve.models.targets.labels import label_text


def as_csv(made: Predictions, kept: Kept, with_errors: bool, top_k: int | None) -> bytes:
    model = made.model
    labels = list(map(_cell, model.classes))
    columns: dict[str, list[Any]] = {"label": [labels[index] for index in made.classes.tolist()]}
    columns |= {key: list(map(_cell, marks)) for key, marks in made.marks().items()}
    if top_k is None:
        for name, probabilities in zip(model.class_names, made.probabilities.T, strict=True):
            columns[f"probability_{name}"] = _numbers(probabilities)
    else:
        places, chances = made.likeliest(top_k)
        for rank in range(places.shape[1]):
            columns[f"class_{rank + 1}"] = [labels[at] for at in places[:, rank].tolist()]
            columns[f"probability_{rank + 1}"] = _numbers(chances[:, rank])
    if (explanation := made.explanation) is not None:
        for name, shares in zip(explanation.fields, explanation.contributions.T, strict=True):
            columns[f"contribution_{name}"] = _numbers(shares)
    for index, layer in enumerate(made.activations or []):
        for unit, activations in enumerate(layer.T):
            columns[f"activation_{index}_{unit}"] = _numbers(activations)
    if made.fired is not None and model.rules is not None:
        names = [*range(1, len(model.rules.rules) + 1), "default"]
        columns["rule"] = [names[index] for index in made.fired.tolist()]
    if with_errors:
        messages = [""] * len(made.classes)
        for error in made.diagnostics.errors:
            row = error["record"]
            messages[row] = _cell(f"{error['field'] or 'record'}: {error['message']}")
            for column in columns.values():
                column[row] = ""
        columns["error"] = messages
    passed = {
        f"input_{name}" if name in columns else name: list(map(_cell, cells))
        for name, cells in kept.items()
    }
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(map(_cell, [*passed, *columns]))
    writer.writerows(zip(*passed.values(), *columns.values(), strict=True))
    return text.getvalue().encode()


def _numbers(numbers: Any) -> list[str]:
    """The digits that JSON would carry, five times as fast as repr writes them."""
    return msgspec.json.encode(numbers.tolist())[1:-1].decode().split(",")[: len(numbers)]


def _cell(value: Any) -> str:
    """A cell that no spreadsheet runs as a formula."""
    if is_missing(value):
        return ""
    if isinstance(value, list | dict):
        return msgspec.json.encode(value).decode()
    if not isinstance(value, str):
        return label_text(plain(value))
    return escaped(value)
