"""A retrain's options: the live version's, except where the request gives its own."""

from dataclasses import replace
from typing import Any

from bpserve.models.errors import InputError
from bpserve.models.limits import Limits
from bpserve.models.model import Model
from bpserve.models.table.cells import loose_name
from bpserve.models.table.columns import Table
from bpserve.service.options import TrainRequest

_ABOUT_CLASSES = ("decision", "class_weight")


def inherited(live: Model, given: dict[str, Any]) -> dict[str, Any]:
    options = live.report.get("options") or _options_of_first_release(live)
    if loose_name(str(given.get("target", live.target))) != loose_name(live.target):
        options = {key: value for key, value in options.items() if key not in _ABOUT_CLASSES}
    return {key: value for key, value in options.items() if key not in given}


def _options_of_first_release(live: Model) -> dict[str, Any]:
    """It recorded none, but its reports show most."""
    report: Any = live.report
    shown = {key: report[key] for key in ("target", "recipe", *_ABOUT_CLASSES) if key in report}
    return shown | {
        "defaults": live.schema.defaults,
        "prune": "pruning" in report,
        "rules": "rules" in report,
    }


def without_departed_fields(
    request: TrainRequest, taken: dict[str, Any], table: Table, limits: Limits
) -> TrainRequest:
    """An inherited kind for a column that is no longer sent is no mistake."""
    if "fields" not in taken:
        return request
    flat = table.flattened(limits)
    present = set(map(loose_name, [*flat.columns, *flat.objects]))
    fields = {name: kind for name, kind in request.fields.items() if loose_name(name) in present}
    return replace(request, fields=fields)


def mention_inherited(error: InputError, taken: dict[str, Any], number: int) -> None:
    """Where an option that the caller did not send is at fault."""
    for key in taken:
        if error.code in ("invalid_option", "unknown_field") and error.message.startswith(key):
            error.message += f' "{key}" was inherited from version {number}: send another, or null.'
