"""Reading JSON records whose fields are known beforehand, in half the time: no dict is built."""

import dataclasses
import re
from functools import lru_cache
from typing import Any

import msgspec

from bpserve.models.table.columns import Table
from bpserve.service.options import DEFAULT_MODEL, PredictRequest

_MODEL = re.compile(rb'"model"\s*:\s*"([^"]*)"')
_OPTIONS = [field.name for field in dataclasses.fields(PredictRequest)]


def likely_model(data: bytes) -> str:
    """A guess from the two ends of a body, which the caller checks once it has the options."""
    match = _MODEL.search(data[: data.find(b"[", 0, 500) + 1] + data[-500:].rpartition(b"]")[2])
    return DEFAULT_MODEL if match is None else match[1].decode(errors="replace")


@lru_cache(maxsize=256)
def _decoder(names: tuple[str, ...]) -> msgspec.json.Decoder[Any]:
    keys = {f"field{index}": name for index, name in enumerate(names)}
    record: Any = msgspec.defstruct("Record", list(keys), rename=keys, gc=False)
    fields: Any = [("records", list[record]), *((name, Any, msgspec.UNSET) for name in _OPTIONS)]
    return msgspec.json.Decoder(msgspec.defstruct("Request", fields, forbid_unknown_fields=True))


def read_known(data: bytes, names: tuple[str, ...]) -> tuple[dict[str, Any], Table] | None:
    """The options and those columns; None unless every record has each name, spelt exactly."""
    try:
        options = msgspec.structs.asdict(_decoder(names).decode(data))
    except (ValueError, RecursionError):
        return None
    records = options.pop("records")
    columns = zip(*map(msgspec.structs.astuple, records), strict=True)
    given = {name: value for name, value in options.items() if value is not msgspec.UNSET}
    return given, Table(len(records), dict(zip(names, columns, strict=False)))
