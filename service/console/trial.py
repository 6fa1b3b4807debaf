"""A record that was typed or pasted into a version's page."""

from typing import Any

from bpserve.models.answers.documents import as_document
from bpserve.models.errors import InputError
from bpserve.models.fields.schema import Schema
from bpserve.models.formats.jsontext import parse_json
from bpserve.models.limits import Limits
from bpserve.models.table.columns import Table
from bpserve.service.operations.model_cache import Loaded
from bpserve.service.options import PredictRequest


def try_record(loaded: Loaded, typed: dict[str, str], limits: Limits) -> dict[str, Any]:
    """The prediction with `warnings` and `blanks`; or else `faults` by field, "" for the whole."""
    schema, pasted = loaded.model.schema, typed.get("pasted", "").strip()
    try:
        record = parse_json(pasted.encode(), "The record") if pasted else _record(schema, typed)
        table = Table.from_records([record], limits)
        made = loaded.predict(table, PredictRequest(explain=True), limits)
    except InputError as error:
        faults = {fault["field"]: fault["message"] for fault in error.errors}
        if pasted or not faults:
            return {"faults": {"": error.reason.lstrip(",: ")}}
        return {"faults": faults}
    reply = as_document(made, {})
    blanks = [] if pasted else [name for name in schema.used_names if record.get(name) is None]
    return {**reply["predictions"][0], "warnings": reply["warnings"], "blanks": blanks}


def _record(schema: Schema, typed: dict[str, str]) -> dict[str, Any]:
    """Inputs are named by position, since browsers rewrite some characters in names."""
    record: dict[str, Any] = {}
    for index, field in enumerate(schema.fields):
        if text := typed.get(f"field{index}", "").strip():
            record[field.name] = f"[{text.strip('[]')}]" if field.kind == "vector" else text
        elif field.name not in schema.defaults:
            record[field.name] = None
    return record
