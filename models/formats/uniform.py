"""Decoding JSON records that all have the first one's keys straight into columns.

That takes half the time, because no dict is built, and gives the very table that
`Table.from_records` would.
"""

import dataclasses
import re
from functools import lru_cache
from typing import Any

import msgspec

from bpserve.models.formats.text import Bytes
from bpserve.models.options import FileOptions, PredictOptions, TrainOptions
from bpserve.models.table.columns import Table

_WORTHWHILE_BYTES = 8 << 10  # under this, looking at the first record costs more than it saves
_HEAD_BYTES = 32 << 10
_FIRST_RECORD = re.compile(rb'(?:\A|"records"\s*+:)\s*+\[\s*+(\{[^{}]*+\})\s*+,')
# A body with any other key, which can only be a mistake, takes the slower way.
_OPTIONS = {
    *(
        one.name
        for kind in (FileOptions, PredictOptions, TrainOptions)
        for one in dataclasses.fields(kind)
    ),
    *("model", "version", "promote", "allow", "add"),
}


@lru_cache(maxsize=256)
def _decoder(names: tuple[str, ...]) -> msgspec.json.Decoder[Any]:
    keys = {f"field{index}": name for index, name in enumerate(names)}
    record: Any = msgspec.defstruct(
        "Record", list(keys), rename=keys, gc=False, forbid_unknown_fields=True
    )
    fields: Any = [("records", list[record]), *((name, Any, msgspec.UNSET) for name in _OPTIONS)]
    request = msgspec.defstruct("Request", fields, forbid_unknown_fields=True)
    return msgspec.json.Decoder(request | list[record])


def read_uniform(data: Bytes) -> tuple[dict[str, Any], Table] | None:
    """The options and the table; None as soon as a record has other keys, or anything is amiss."""
    if len(data) < _WORTHWHILE_BYTES or not (first := _FIRST_RECORD.search(data, 0, _HEAD_BYTES)):
        return None
    try:
        names = tuple(msgspec.json.decode(first[1]))
        document = _decoder(names).decode(data)
    except (ValueError, RecursionError):
        return None
    options = {"records": document} if type(document) is list else msgspec.structs.asdict(document)
    records = options.pop("records")
    columns = zip(*map(msgspec.structs.astuple, records), strict=True)
    given = {name: value for name, value in options.items() if value is not msgspec.UNSET}
    return given, Table(len(records), dict(zip(names, columns, strict=False)))
