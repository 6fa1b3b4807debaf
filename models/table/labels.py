"""From the target column to classes."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bpserve.models.arrays import Ints
from bpserve.models.errors import Findings, InputError, did_you_mean, quote, quote_some
from bpserve.models.limits import Limits
from bpserve.models.options import TrainOptions
from bpserve.models.table.cells import Label, category_key, plain
from bpserve.models.table.columns import Column, coded, interpret
from bpserve.models.table.numbers import PLAIN_NUMBER

UNLABELLED = -1


def label_text(label: Label) -> str:
    """A label as a JSON key."""
    return str(label).lower() if isinstance(label, bool) else str(label)


def find_classes(column: Column, options: TrainOptions, limits: Limits) -> list[Label]:
    """The sorted classes of a target column, each in its commonest spelling."""
    distinct = coded(column)
    counts = distinct.counts()
    target = quote(options.target)
    classes: dict[str, Any] = {}
    for code in np.argsort(-counts, kind="stable").tolist():
        cell = distinct.values[code]
        try:
            key = category_key(cell, fold_case=options.letter_case == "fold")
        except ValueError:
            continue  # read_labels names the record
        if key is not None:
            classes.setdefault(key, plain(cell))
    labels = list(classes.values())
    numbers = [
        label for label in labels if not isinstance(label, str) or PLAIN_NUMBER.fullmatch(label)
    ]
    if _is_continuous(numbers, int(counts.sum())):
        raise InputError(
            "continuous_target",
            f"The target {target} is continuous ({quote_some(numbers)}), and bpserve predicts "
            "classes. Group the numbers into a few ranges, or choose another target.",
        )
    limits.check("classes", len(labels), f"classes in {target}")
    if options.letter_case is None:
        _refuse_case_twins(classes)
    return sorted(labels, key=lambda label: (isinstance(label, str), label))


def _is_continuous(numbers: list[Any], rows: int) -> bool:
    """Fractions, or whole numbers that hardly repeat or are many and far apart, as prices are."""
    if any(isinstance(number, float) for number in numbers) or len(numbers) > max(20, rows / 4):
        return True
    whole = [number for number in numbers if isinstance(number, int)]
    return len(whole) > 200 and max(whole) - min(whole) > 2 * len(whole) and rows < 20 * len(whole)


def _refuse_case_twins(classes: dict[str, Label]) -> None:
    seen: dict[str, Label] = {}
    for key, label in classes.items():
        twin = seen.setdefault(key.casefold(), label)
        if twin is not label:
            raise InputError(
                "ambiguous_labels",
                f"The labels {quote(twin)} and {quote(label)} differ only in letter case. "
                'Send "letter_case": "fold" to make them one class, or "keep" for two.',
            )


def read_labels(name: str, column: Column, classes: Sequence[Label], findings: Findings) -> Ints:
    """Each row's index into `classes`, or UNLABELLED."""
    exact = {category_key(label, False): index for index, label in enumerate(classes)}
    folded = {category_key(label, True): index for index, label in enumerate(classes)}

    def index(cell: object) -> int:
        key = category_key(cell, False)
        if key is None:
            return UNLABELLED
        found = exact.get(key, folded.get(key.casefold()))
        if found is None:
            raise ValueError(f"{quote(cell)} is not one of the classes {quote_some(classes)}.")
        return found

    return np.asarray(interpret(name, column, index, UNLABELLED, findings), np.int32)


def class_index(label: Label, classes: Sequence[Label], option: str) -> int:
    """Where a class named in an option stands in `classes`."""
    findings = Findings()
    index = int(read_labels(option, (label,), classes, findings)[0])
    if index == UNLABELLED:
        raise InputError(
            "invalid_option",
            f"{option} names the class {quote(label)}, but the classes are {quote_some(classes)}."
            + did_you_mean(label_text(label), map(label_text, classes)),
        )
    return index
