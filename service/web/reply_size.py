"""Refusing a prediction whose reply would be too large, before it is made."""

import msgspec

from bpserve.models.answers.kept import Kept
from bpserve.models.limits import Limits
from bpserve.service.operations.model_cache import Loaded
from bpserve.service.options import PredictRequest

_NUMBER_BYTES = 24  # with its key's quotes, a colon and a comma
_CELLS_AT_ONCE = 1000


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
