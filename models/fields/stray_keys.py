"""Keys that callers sent with their predictions, but that are no field of the model's."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cache
from typing import Any

from bpserve.models.fields.schema import Schema
from bpserve.models.limits import Limits
from bpserve.models.table.cells import loose_name
from bpserve.models.table.columns import Table
from bpserve.models.table.nesting import OTHER_KEYS, parents

Record = dict[str, Any]

_FEWEST_WITH_A_NEW_FIELD = 20


def table_for(schema: Schema, records: Sequence[Record], limits: Limits) -> Table:
    """With only what the schema reads, so that no record's other keys can spoil it."""
    is_known = _known_to(schema, (), limits)
    return Table.from_records([_pruned(record, is_known) for record in records], limits)


def without_strays(
    records: Sequence[Record], schema: Schema, names: Collection[str], limits: Limits
) -> tuple[list[Record], list[str]]:
    """The records, and the keys that were taken out of them. A key stays if the schema or `names`
    has it, or if enough records do for it to be a new field."""
    is_known = _known_to(schema, names, limits)
    counts = Counter(
        path for record in records for path in paths_in(record, limits) if not is_known(path)
    )
    common = [path for path, count in counts.most_common() if count >= _FEWEST_WITH_A_NEW_FIELD]
    room = max(limits.fields - len(schema.fields) - len(names), 0)
    is_kept = _known_to(schema, [*names, *common[:room]], limits)
    kept = [_pruned(record, is_kept) for record in records]
    return kept, [path for path in counts if not is_kept(path)]


def paths_in(record: Record, limits: Limits, path: str = "") -> Iterator[str]:
    """The dotted name of each value, as far down as a field may lie."""
    for key, cell in record.items():
        if type(cell) is dict and (path + key).count(".") < limits.nesting:
            yield from paths_in(cell, limits, f"{path}{key}.")
        else:
            yield path + key


def _known_to(schema: Schema, names: Collection[str], limits: Limits) -> Callable[[str], bool]:
    fields = {loose_name(name) for name in (*names, *(field.name for field in schema.fields))}
    above = {parent for name in fields for parent in parents(name)}
    used = {loose_name(field.name): field for field in schema.used_fields}
    whole = {name for name, field in used.items() if field.gathers or name not in above}

    @cache
    def is_known(path: str) -> bool:
        loose = loose_name(path)
        is_inside = not whole.isdisjoint([OTHER_KEYS, *parents(loose)])
        return path.count(".") < limits.nesting and (loose in fields or loose in above or is_inside)

    return is_known


def _pruned(record: Record, is_kept: Callable[[str], bool], path: str = "") -> Record:
    return {
        key: _pruned(cell, is_kept, f"{path}{key}.") if type(cell) is dict else cell
        for key, cell in record.items()
        if is_kept(path + key)
    }
