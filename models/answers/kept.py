"""The cells that a reply repeats."""

from collections.abc import Sequence
from typing import Any

from bpserve.models.errors import InputError, did_you_mean, quote
from bpserve.models.formats.parsed import Parsed
from bpserve.models.limits import Limits
from bpserve.models.model import Model
from bpserve.models.table.columns import cells_of, column_finder

Kept = dict[str, Sequence[Any]]


def kept_cells(parsed: Parsed, names: list[str], limits: Limits) -> Kept:
    if not parsed.table.rows:
        return dict.fromkeys(names, ())
    limits.check("answers", parsed.table.rows * len(set(names)), "kept cells in the reply")
    columns, kept = parsed.passable_columns(limits), {}
    find = column_finder(columns)
    for name in dict.fromkeys(names):
        if (found := find(name)) is None:
            if inner := [one for one in columns if one.startswith(f"{name}.")]:
                fault = f"keep names {quote(name)}, an object. Name its keys, as {quote(inner[0])}."
                raise InputError("unknown_field", fault)
            hint = did_you_mean(name, parsed.table.columns)
            raise InputError(
                "unknown_field", f"keep names {quote(name)}, which no record has.{hint}"
            )
        kept[name] = cells_of(columns[found])
    return kept


def tested_cells(parsed: Parsed, model: Model, limits: Limits) -> Kept:
    """The records' own values for the fields that the rules test."""
    if model.rules is None:
        return {}
    columns = parsed.passable_columns(limits)
    find = column_finder(columns)
    names = {one["field"] for rule in model.rules.rules for one in rule.conditions}
    return {name: cells_of(columns[found]) for name in names if (found := find(name))}
