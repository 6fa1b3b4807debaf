"""A job's table under `remember`: each id once, after the remembered rows if it is to `add`."""

import contextlib
from collections.abc import Iterator
from dataclasses import dataclass

import msgspec
import numpy as np

from bpserve.models.arrays import Ints
from bpserve.models.errors import InputError, Notice, quote
from bpserve.models.fields.records import as_records
from bpserve.models.fields.schema import Schema
from bpserve.models.limits import Limits
from bpserve.models.table.cells import loose_name
from bpserve.models.table.columns import Table, fill_absent
from bpserve.models.training.pipeline import Trained
from bpserve.service.store.memory.blocks import Entry
from bpserve.service.store.memory.index import ids_of
from bpserve.service.store.memory.records import RecordStore


@dataclass
class Material:
    table: Table
    old_ids: list[str]
    """Of the remembered rows, which come first."""
    new_ids: list[str]
    sent_rows: Ints
    """Where each of the other rows stood in the request."""
    notes: list[Notice]

    @classmethod
    def of(cls, table: Table, id_field: str | None, limits: Limits) -> "Material":
        ids = ids_of(table, id_field, limits)
        last_rows = np.array(sorted({one: row for row, one in enumerate(ids)}.values()), np.intp)
        if (repeats := table.rows - len(last_rows)) == 0 or table.strays:
            return cls(table, [], ids, np.arange(table.rows), [])
        message = f"{repeats} record(s) have a later one with the same id, which alone was used."
        notes: list[Notice] = [{"code": "repeated_ids", "message": message}]
        return cls(table.take(last_rows), [], [ids[row] for row in last_rows], last_rows, notes)

    def add_remembered(
        self, store: RecordStore, model: str, target: str, schema: Schema, limits: Limits
    ) -> None:
        if self.table.strays:
            return  # training will name them
        store.staging.adopt(model)
        resent, rows, self.old_ids = set(self.new_ids), [], []
        for row, entry in store.labelled(model):
            if entry.id not in resent:
                self.old_ids.append(entry.id)
                label = msgspec.json.decode(row.outcome or "")
                rows.append({target: label} | entry.record | {target: label})
        sent = as_records(self.table, schema)
        table = Table.from_records([*rows, *sent], limits)
        # Another spelling of the target's name would pass for a field.
        twins = [
            name
            for name in table.columns
            if name != target and loose_name(name) == loose_name(target)
        ]
        for name in twins if target in table.columns else ():
            table.columns[target] = fill_absent(table.columns[target], table.columns.pop(name))
        self.table = table

    @contextlib.contextmanager
    def renumbering(self) -> Iterator[None]:
        """Errors count the request's records. One about a remembered record names its id."""
        try:
            yield
        except InputError as error:
            first, old = error.errors[0]["record"] if error.errors else None, len(self.old_ids)
            error.errors = [fault for fault in error.errors if fault["record"] >= old]
            for fault in error.errors:
                fault["record"] = int(self.sent_rows[fault["record"] - old])
            if first is not None:
                place = (
                    f"The remembered record {quote(self.old_ids[first])}"
                    if first < old
                    else f"Record {error.errors[0]['record']}"
                )
                error.message = error.message.replace(f"Record {first}", place, 1)
            raise

    def new_entries(self, trained: Trained) -> Iterator[Entry]:
        old, model = len(self.old_ids), trained.model
        is_new = trained.rows >= old
        rows, labels = trained.rows[is_new], trained.labels[is_new].tolist()
        table = self.table if len(rows) == self.table.rows else self.table.take(rows)
        for row, label, record in zip(
            rows.tolist(), labels, as_records(table, model.schema), strict=True
        ):
            yield Entry(self.new_ids[row - old], record, model.classes[label])
