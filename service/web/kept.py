"""The cells that a reply repeats, and the size that it would come to."""

from collections.abc import Sequence
from typing import Any

import msgspec

from bpserve.models.errors import InputError, did_you_mean, quote
from bpserve.models.limits import Limits
from bpserve.models.model import Model
from bpserve.models.table.columns import cells_of, column_finder
from bpserve.service.formats.parsed import Parsed
from bpserve.service.operations.catalog import Loaded
from bpserve.service.options import PredictRequest

Kept = dict[str, Sequence[Any]]

_NUMBER_BYTES = 24  # with its key's quotes, a colon and a comma
_CELLS_AT_ONCE = 1000


def kept_cells(parsed: Parsed, names: list[str], limits: Limits) -> Kept:
    if not parsed.table.rows:
        return dict.fromkeys(names, ())
    limits.check("answers", parsed.table.rows * len(set(names)), "kept cells in the reply")
    columns, kept = parsed.passable_columns(limits), {}
    find = column_finder(columns)
    for name in dict.fromkeys(names):
        if (found := find(name)) is None:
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


def check_reply_size(
    version: Loaded, options: PredictRequest, rows: int, kept: Kept, limits: Limits
) -> None:
    """Names, rules and coded cells are held once, but written for every record."""
    row_bytes = version.class_bytes + _NUMBER_BYTES * len(version.model.classes)
    if options.explain:
        row_bytes += sum(len(name) + _NUMBER_BYTES for name in version.model.schema.used_names)
    if options.shows_rules:
        row_bytes += version.rule_bytes
    size, what = rows * row_bytes, "bytes in the reply; send smaller batches, or keep less"
    limits.check("reply_bytes", size, what)
    for name, cells in kept.items():
        size += rows * len(name)
        for start in range(0, rows, _CELLS_AT_ONCE):
            part = cells[start : start + _CELLS_AT_ONCE]
            size += sum(
                len(cell if type(cell) is str else msgspec.json.encode(cell)) for cell in part
            )
            limits.check("reply_bytes", size, what)
