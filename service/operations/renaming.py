"""Renaming and merging the classes in what a model remembers."""

from itertools import chain

from typing_extensions import TypedDict

from bpserve.models.errors import InputError, quote
from bpserve.models.limits import Limits
from bpserve.models.table.cells import Label, category_key, plain
from bpserve.models.targets.labels import class_index, label_text
from bpserve.service.operations.prediction_log import PredictionLog
from bpserve.service.store.prediction_log import outcomes, renames, training_sets
from bpserve.service.store.prediction_log.feedback import rename_classes
from bpserve.service.store.prediction_log.renames import Renames


class Renamed(TypedDict):
    model: str
    map: dict[str, Label]
    """Every rename that is in force."""
    classes: list[Label]
    """Those that `add` would now learn."""


def rename(
    prediction_log: PredictionLog, name: str, asked: dict[str, Label], limits: Limits
) -> Renamed:
    live = prediction_log.live(name)
    limits.check("classes", len(asked), "classes to rename")
    with prediction_log.database.writing() as (connection, _):
        earlier = renames.load(connection, name)
        remembered = chain(
            *training_sets.classes(connection, name).values(), outcomes.classes(connection, name)
        )
        in_use = list(dict.fromkeys(map(earlier, chain(live.classes, remembered))))
        change = _checked(asked, [*in_use, *earlier.new_names])
        in_force = rename_classes(connection, name, change)
    return {
        "model": name,
        "map": {label_text(old): new for old, new in in_force.new_names.items()},
        "classes": list(dict.fromkeys(map(change, in_use))),
    }


def _checked(asked: dict[str, Label], known: list[Label]) -> Renames:
    """Names are matched to classes as labels are, except that a class may be given another case."""
    olds = [known[class_index(old, known, "map")] for old in asked]
    spellings = {category_key(label, True): label for label in known if label not in olds}
    spellings |= {category_key(label, False): label for label in known if label not in olds}
    new_names = {}
    for old, new in zip(olds, asked.values(), strict=True):
        if (key := category_key(new, False)) is None:
            raise InputError("invalid_option", f"map gives {quote(old)} an empty name.")
        same = old if key == category_key(old, False) else None
        found = spellings.get(key, spellings.setdefault(key.casefold(), plain(new)))
        new_names[old] = found if same is None else same
    for old, new in new_names.items():
        if new_names.get(new, new) != new:
            raise InputError(
                "invalid_option",
                f"map renames {quote(old)} to {quote(new)}, and renames that too. Later outcomes "
                "would be ambiguous, so give each class a name that is not itself renamed.",
            )
    return Renames(new_names)
