"""From the target column to classes."""

import contextlib
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from functools import cache, lru_cache
from math import inf
from typing import Any

import numpy as np

from bpserve.models.arrays import Ints
from bpserve.models.errors import (
    Diagnostics,
    InputError,
    did_you_mean,
    invalid_option,
    quote,
    quote_some,
)
from bpserve.models.limits import Limits
from bpserve.models.options import TrainOptions
from bpserve.models.table.cells import Label, category_key, plain, says_missing
from bpserve.models.table.columns import Column, coded, interpret
from bpserve.models.table.numbers import PLAIN_NUMBER

UNLABELLED = -1
MOST_UNLABELLED = 0.2
"""The share of records that may be left out unasked. More is likelier a mistake than a few gaps."""

_LONGEST_NEW_LABEL = 200
_MOST_FRACTIONS = 21  # 0 to 10 in halves; more would let rounded measurements pass for classes
_FEWEST_REPEATS = 3  # of most fractional classes; a few measurements coincide by chance
_PAIRS = "yes/no y/n true/false t/f ja/nein ja/nee oui/non si/no sí/no sim/não 是/否"
_YES_AND_NO = [set(pair.split("/")) for pair in _PAIRS.split()]
_USUAL_CLASSES = {"none", "nil", "-"}  # beside mild and severe, or +, these need no warning


def label_text(label: Label) -> str:
    """A label as a JSON key."""
    return str(label).lower() if isinstance(label, bool) else str(label)


def find_classes(
    column: Column, options: TrainOptions, limits: Limits, diagnostics: Diagnostics
) -> list[Label]:
    """The sorted classes of a target column, each in its commonest spelling."""
    distinct = coded(column)
    counts = distinct.counts()
    target = quote(options.target)
    classes: dict[str, Any] = {}
    rows: Counter[str] = Counter()
    for code in np.argsort(-counts, kind="stable").tolist():
        cell = distinct.values[code]
        try:
            key = category_key(cell, fold_case=options.letter_case == "fold")
        except ValueError:
            continue  # read_labels names the record
        if key is not None:
            classes.setdefault(key, plain(cell))
            rows[key] += int(counts[code])
    numbers = {key: label for key, label in classes.items() if _is_number(label)}
    if _is_continuous(list(numbers.values()), [rows[key] for key in numbers], int(counts.sum())):
        raise InputError(
            "continuous_target",
            f"The target {target} is continuous ({quote_some(list(numbers.values()))}), and "
            "bpserve predicts classes. Group the numbers into a few ranges, or choose another "
            "target.",
        )
    classes = _settle_missing_words(classes, rows, options, diagnostics)
    limits.check("classes", len(classes), f"classes in {target}")
    if options.letter_case is None:
        _refuse_case_twins(classes)
    return sorted(classes.values(), key=lambda label: (isinstance(label, str), label))


def _is_number(label: Label) -> bool:
    return not isinstance(label, str) or bool(PLAIN_NUMBER.fullmatch(label))


def _is_continuous(numbers: list[Any], counts: list[int], rows: int) -> bool:
    """Fractions, unless a few repeat as ratings do; or whole numbers that hardly repeat or are
    many and far apart, as prices are."""
    if any(isinstance(number, float) for number in numbers):
        repeating = sum(count >= _FEWEST_REPEATS for count in counts)
        return len(numbers) > _MOST_FRACTIONS or repeating <= len(numbers) / 2
    if len(numbers) > max(20, rows / 4):
        return True
    whole = [number for number in numbers if isinstance(number, int)]
    return len(whole) > 200 and max(whole) - min(whole) > 2 * len(whole) and rows < 20 * len(whole)


def _leave_no_room_for_words(classes: Sequence[Label]) -> bool:
    """Whether NA beside these can only mean that there is no label. Beside EU, it is a place."""
    keys = {category_key(label, True) for label in classes}
    return (
        len(keys) > 1
        and (keys in _YES_AND_NO or all(map(_is_number, classes)))
        and not any(map(says_missing, classes))
    )


def _settle_missing_words(
    classes: dict[str, Label], rows: Counter[str], options: TrainOptions, diagnostics: Diagnostics
) -> dict[str, Label]:
    """The classes, without any such as NA that stand for no label."""
    words = {key: label for key, label in classes.items() if says_missing(label)}
    others = {key: label for key, label in classes.items() if key not in words}
    if not words or options.fields.get(options.target) == "categorical":
        return classes
    count = sum(rows[key] for key in words)
    found = f"In {quote(options.target)}, {quote_some(list(words.values()))} ({count} records)"
    if not _leave_no_room_for_words(list(others.values())):
        if any(key.casefold() not in _USUAL_CLASSES for key in words):
            advice = "If it means that there is no label, leave those cells empty."
            diagnostics.warn("na_labels", f"{found} was taken for a class. {advice}")
        return classes
    taken = f"{found} was taken for no label."
    keep = f'"fields": {{"{options.target}": "categorical"}} to make it a class.'
    if count > MOST_UNLABELLED * rows.total() and not options.drop_unlabelled:
        raise InputError(
            "unlabelled_records",
            f'{taken} Send "drop_unlabelled": true to leave those records out, or {keep}',
        )
    diagnostics.warn("na_labels", f"{taken} Send {keep}")
    return others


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


def read_labels(
    name: str, column: Column, classes: Sequence[Label], diagnostics: Diagnostics
) -> Ints:
    """Each row's index into `classes`, or UNLABELLED."""
    return np.asarray(
        interpret(name, column, label_finder(classes), UNLABELLED, diagnostics), np.int32
    )


def label_finder(classes: Sequence[Label]) -> Callable[[object], int]:
    """Raises ValueError for a label that is none of the classes."""
    exact = {category_key(label, False): index for index, label in enumerate(classes)}
    folded = {category_key(label, True): index for index, label in enumerate(classes)}
    words_are_gaps = _leave_no_room_for_words(classes)

    def index(cell: object) -> int:
        key = category_key(cell, False)
        if key is None:
            return UNLABELLED
        found = exact.get(key, folded.get(key.casefold()))
        if found is None and says_missing(cell) and words_are_gaps:
            return UNLABELLED
        if found is None:
            raise ValueError(f"{quote(cell)} is not one of the classes {quote_some(classes)}.")
        return found

    return index


def class_index(label: Label, classes: Sequence[Label], option: str) -> int:
    """Where a class named in an option stands in `classes`."""
    diagnostics = Diagnostics()
    index = int(read_labels(option, (label,), classes, diagnostics)[0])
    if index == UNLABELLED:
        raise invalid_option(
            option,
            f"names the class {quote(label)}, but the classes are {quote_some(classes)}."
            + did_you_mean(label_text(label), map(label_text, classes)),
        )
    return index


def outcome_reader(
    classes: Sequence[Label], is_text: bool, others: Callable[[], list[Label]], limits: Limits
) -> Callable[[Any], Label]:
    """Reads a cell as one of the classes, or as a new one of their type. Raises ValueError.

    `is_text` says that cells come from a file, where a number is text too. `others` gives the
    classes of earlier outcomes, and is called only if a cell is none of `classes`.
    """
    kinds = {float if type(label) is int else type(label) for label in classes}
    words = {bool: "true or false", float: "a number", str: "text"}
    index_of = label_finder(classes)

    @cache
    def further() -> dict[str | None, Label]:
        return {category_key(label, True): label for label in others() if label not in classes}

    @lru_cache(maxsize=4096, typed=True)
    def read(cell: Any) -> Label:
        with contextlib.suppress(ValueError):
            if (index := index_of(cell)) != UNLABELLED:
                return classes[index]
            cell = None
        if cell is None or (says_missing(cell) and str(cell).casefold() not in _USUAL_CLASSES):
            raise ValueError("the label is missing.")
        is_number = float in kinds and is_text and PLAIN_NUMBER.fullmatch(cell)
        new = plain(float(cell) if is_number else cell)
        if (float if type(new) is int else type(new)) not in kinds - {bool} or new in (inf, -inf):
            expected = " or ".join(sorted(words[kind] for kind in kinds))
            raise ValueError(f"{quote(cell)} is of the wrong type: a label must be {expected}.")
        if type(new) is float and float not in map(type, classes):
            raise ValueError(f"{quote(cell)} is a fraction, but the classes are whole numbers.")
        if len(str(new)) > _LONGEST_NEW_LABEL:
            raise ValueError(f"a new label may have at most {_LONGEST_NEW_LABEL} characters.")
        if (key := category_key(new, True)) not in further():
            what = "classes among the outcomes (are the labels from the right column?)"
            limits.check("classes", len(classes) + len(further()) + 1, what)
        return further().setdefault(key, new)

    return lambda cell: read(cell) if isinstance(cell, Hashable) else read.__wrapped__(cell)
