"""Keeping rows without names bound to the same fields from one version to the next."""

from collections.abc import Sequence
from dataclasses import replace

from bpserve.models.errors import quote
from bpserve.models.fields.field import FieldReport
from bpserve.models.model import Model
from bpserve.models.table.cells import loose_name


def in_order_of(live_model: Model, model: Model) -> Model:
    """The same model with live's fields first, in live's order. The network is unaffected."""
    live, fields, reports = live_model.report["fields"], model.schema.fields, model.report["fields"]
    places = _places(live, reports)
    order = sorted(range(len(fields)), key=lambda at: places.get(fields[at].name, len(live)))
    earlier = list(live_model.schema.names_by_width.values())
    return replace(
        model,
        schema=replace(model.schema, fields=[fields[at] for at in order], earlier_orders=earlier),
        report={**model.report, "fields": [reports[at] for at in order]},
    )


def rebinding(live: Sequence[FieldReport], new: Sequence[FieldReport]) -> str | None:
    """How a row without names that both versions accept would change its meaning, if it would."""
    places, before, after = _places(live, new), _bindings(live), _bindings(new)
    for width in sorted(before.keys() & after.keys()):
        for at, (old, now) in enumerate(zip(before[width], after[width], strict=True), 1):
            is_same = now["name"] in places and live[places[now["name"]]] is old
            if not is_same and not old["kind"] == now["kind"] == "ignored":
                return (
                    f"in a row of {width} values without names, value {at} would be "
                    f"{quote(now['name'])}, not {quote(old['name'])}"
                )
    # A flat tensor is one row, except to a model of a single scalar, for which it is a column.
    few, many = sorted((_used(live), _used(new)), key=len)
    if len(few) == 1 < len(many) and "length" not in few[0]:
        return "a flat tensor without a name would be one row to one version, and many to the other"
    return None


def _used(fields: Sequence[FieldReport]) -> list[FieldReport]:
    return [field for field in fields if field["kind"] != "ignored"]


def _bindings(fields: Sequence[FieldReport]) -> dict[int, Sequence[FieldReport]]:
    """For each width that `by_position` accepts, the field that each value goes to."""
    used = _used(fields)
    bindings = {len(used): used, len(fields): fields}
    if len(used) == 1 and (length := used[0].get("length")):
        bindings[length] = used * length
    return bindings


def _places(live: Sequence[FieldReport], new: Sequence[FieldReport]) -> dict[str, int]:
    """Where live has each new field. As in binding, an exact name wins over a loose one."""
    names = {field["name"] for field in new}
    exact = {field["name"]: at for at, field in enumerate(live)}
    loose = {loose_name(name): at for name, at in exact.items() if name not in names}
    found = {name: exact.get(name, loose.get(loose_name(name))) for name in names}
    return {name: at for name, at in found.items() if at is not None}
