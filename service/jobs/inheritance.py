"""A retrain's options: the live version's, except where the request gives its own."""

import contextlib
import copy
from dataclasses import replace
from typing import Any

from bpserve.models.errors import InputError
from bpserve.models.limits import Limits
from bpserve.models.model import Model
from bpserve.models.table.cells import Label, loose_name
from bpserve.models.table.columns import Table
from bpserve.models.table.nesting import flattened_for_training
from bpserve.models.targets.labels import label_finder, label_text
from bpserve.service.options import TrainRequest, validate_training
from bpserve.service.store.prediction_log.renames import Renames

_ABOUT_CLASSES = ("decision", "class_weight")


def inherited(live: Model, given: dict[str, Any], renamed: Renames) -> dict[str, Any]:
    options = live.report["options"]
    if renamed.new_names and validate_training({"add": given.get("add")}).add:
        options = _with_new_names(options, live, renamed)
    if loose_name(str(given.get("target", live.target))) != loose_name(live.target):
        options = {key: value for key, value in options.items() if key not in _ABOUT_CLASSES}
    return {key: value for key, value in options.items() if key not in given}


def _with_new_names(options: dict[str, Any], live: Model, renamed: Renames) -> dict[str, Any]:
    """Wherever an option names a class."""
    options, index_of = copy.deepcopy(options), label_finder(live.classes)

    def new_name(label: Label) -> Label:
        return renamed(live.classes[index_of(label)])

    remember = options.get("remember")
    assume = remember.get("assume") if isinstance(remember, dict) else None
    named = (
        (options.get("decision"), "positive"),
        (options.get("defaults"), live.target),
        (assume, "label"),
    )
    for option, key in named:
        if option and option.get(key) is not None:
            with contextlib.suppress(ValueError):  # a default that no record needed
                option[key] = new_name(option[key])
    if isinstance(weights := options.get("class_weight"), dict):
        options["class_weight"] = {label_text(new_name(one)): weights[one] for one in weights}
    return options


def without_departed_fields(
    request: TrainRequest, taken: dict[str, Any], table: Table, limits: Limits
) -> TrainRequest:
    """An inherited kind for a column that is no longer sent is no mistake."""
    if "fields" not in taken:
        return request
    flat = flattened_for_training(table, request.target, (), limits)
    present = set(map(loose_name, [*flat.columns, *flat.objects]))
    fields = {name: kind for name, kind in request.fields.items() if loose_name(name) in present}
    return replace(request, fields=fields)


def mention_inherited(error: InputError, taken: dict[str, Any], number: int) -> None:
    """Where an option that the caller did not send is at fault."""
    if (key := error.option.partition(".")[0]) in taken:
        error.reason += f' "{key}" was inherited from version {number}: send another, or null.'
