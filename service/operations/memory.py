"""What callers do with a model's remembered records: report outcomes, look them up, erase them."""

import time
from collections.abc import Callable
from typing import Any, NotRequired, TypeVar

import msgspec
from typing_extensions import TypedDict

from bpserve.models.errors import (
    LISTED_ERRORS,
    Findings,
    InputError,
    Notice,
    RecordError,
    quote,
    quote_some,
)
from bpserve.models.fields.records import id_text
from bpserve.models.table.cells import Label
from bpserve.models.table.columns import Table, cells_of, find_column
from bpserve.models.table.labels import outcome_reader
from bpserve.service.operations.catalog import Catalog
from bpserve.service.operations.recorder import FLUSH_SECONDS, Recorder
from bpserve.service.options import LIVE
from bpserve.service.store.database import iso_time
from bpserve.service.store.memory.blocks import Entry
from bpserve.service.store.memory.index import Row
from bpserve.service.store.memory.records import Order, RecordStore
from bpserve.service.store.memory.tallies import DAY_SECONDS
from bpserve.service.store.registry import Registry

Found = TypeVar("Found")

_LISTED_IDS = 1_000
_LOOKS = 4  # for a prediction that another worker may be about to write


class StoredRecord(TypedDict):
    id: str
    created_at: str
    record: dict[str, Any]
    version: int | None
    label: Label | None
    probabilities: dict[str, float] | None
    outcome: Label | None
    sure: NotRequired[bool]


class RecordPage(TypedDict):
    records: list[StoredRecord]
    next: str | None


class Receipt(TypedDict):
    model: str
    stored: int
    unknown_ids: list[str]
    errors: list[RecordError]
    warnings: list[Notice]


class Memory:
    def __init__(
        self, store: RecordStore, recorder: Recorder, registry: Registry, catalog: Catalog
    ) -> None:
        self.store, self._recorder = store, recorder
        self._registry, self._catalog = registry, catalog

    def settle(self, name: str, waits: bool = True) -> None:
        """Bring the store up to the predictions that have been answered, by any worker."""
        self._registry.check_exists(name)
        self.store.staging.adopt(name)
        self._recorder.flush()
        time.sleep(2.5 * FLUSH_SECONDS * waits)

    def _patiently(self, name: str, look: Callable[[], Found]) -> Found:
        for is_again in (False, *[True] * _LOOKS):
            self.settle(name, waits=is_again)
            if found := look():
                break
        return found

    def report_outcomes(self, name: str, table: Table) -> Receipt:
        model = self._catalog.get(name, LIVE).model
        if model.remember is None:
            raise InputError(
                "not_remembering",
                f'The model {quote(name)} keeps no predictions. Retrain it with "remember": true.',
            )
        findings = Findings(every_error=True)
        table.reject_strays(findings)
        ids = _column(table, "id", model.remember.id_field)
        labels = _column(table, "label", model.target)
        read = outcome_reader(model.classes, table.conventions.is_sheet)
        outcomes: dict[str, Label] = {}
        for row, (cell, label) in enumerate(zip(ids, labels, strict=True)):
            if (record_id := id_text(cell)) is None:
                findings.reject("id", [(row, "an outcome needs the id of its prediction.")])
                continue
            try:
                outcomes[record_id] = read(label)
            except ValueError as error:
                findings.reject("label", [(row, f"for the id {quote(record_id)}, {error}")])
        if not outcomes:
            findings.raise_errors()
        self.settle(name, waits=False)
        self.store.set_outcomes(name, outcomes, model.remember.days * DAY_SECONDS)
        unknown = list(outcomes)

        def are_all_known() -> bool:
            unknown[:] = self.store.unknown(name, unknown)
            return not unknown

        self._patiently(name, are_all_known)
        _add_warnings(findings, unknown, set(outcomes.values()).difference(model.classes))
        return {
            "model": name,
            "stored": len(outcomes),
            "unknown_ids": unknown[:_LISTED_IDS],
            "errors": sorted(findings.errors, key=lambda error: error["record"])[:LISTED_ERRORS],
            "warnings": findings.warnings,
        }

    def record(self, name: str, record_id: str) -> StoredRecord:
        if (found := self._patiently(name, lambda: self.store.get(name, record_id))) is None:
            raise _not_found(name, record_id)
        return _document(*found)

    def page(self, name: str, order: Order, after: str | None, limit: int) -> RecordPage:
        self.settle(name, waits=after is None)
        cursor = None
        if after is not None:
            confidence, block, line = after.split("_")
            cursor = float(confidence), int(block), int(line)
        found = self.store.page(name, order, cursor, limit + 1)
        last = found[limit - 1][0] if len(found) > limit else None
        return {
            "records": [_document(*pair) for pair in found[:limit]],
            "next": last and f"{last.confidence or 0!r}_{last.block}_{last.line}",
        }

    def erase(self, name: str, record_id: str) -> None:
        self.settle(name)  # a later prediction with this id may be on its way
        if not self._patiently(name, lambda: self.store.erase(name, record_id)):
            raise _not_found(name, record_id)

    def erase_all(self, name: str) -> None:
        self.settle(name)
        self.store.erase_all(name)


def _column(table: Table, name: str, other_name: str | None) -> Any:
    found = find_column(name, table.columns) or find_column(other_name or name, table.columns)
    if found is None and table.rows:
        raise InputError(
            "unknown_field",
            f"Outcomes need 'id' and 'label', but these have {quote_some(list(table.columns))}.",
        )
    return () if found is None else cells_of(table.columns[found])


def _add_warnings(findings: Findings, unknown: list[str], new_classes: set[Label]) -> None:
    if findings.errors:
        findings.warn("invalid_outcomes", f"{len(findings.errors)} outcome(s) were refused.")
    if unknown:
        findings.warn(
            "unknown_ids",
            f"No record has {len(unknown)} of the ids: {quote_some(unknown)}. Their outcomes are "
            "kept, in case the predictions are still to come.",
        )
    if new_classes:
        findings.warn(
            "new_class",
            f"Live does not know {quote_some(sorted(new_classes, key=str))}. To learn a new class, "
            'retrain with "add": true and "allow": ["classes_changed"].',
        )


def _document(row: Row, entry: Entry) -> StoredRecord:
    document: StoredRecord = {
        "id": entry.id,
        "created_at": iso_time(row.created_at),
        "record": entry.record,
        "version": row.version,
        "label": None if row.version is None else entry.label,
        "probabilities": entry.probabilities,
        "outcome": None if row.outcome is None else msgspec.json.decode(row.outcome),
    }
    if row.is_sure is not None:
        document["sure"] = row.is_sure
    return document


def _not_found(name: str, record_id: str) -> InputError:
    return InputError(
        "record_not_found",
        f"The model {quote(name)} remembers no record {quote(record_id)}. Predictions without an "
        "outcome expire.",
    )
