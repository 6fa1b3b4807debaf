"""Rows in time order that were held out as if they had none."""

from collections.abc import Iterator

from bpserve.models.checks.evidence import Evidence, Finding
from bpserve.models.errors import quote
from bpserve.models.table import name_hints
from bpserve.models.table.order import rises_and_falls


def check(evidence: Evidence) -> Iterator[Finding]:
    data = evidence.setup.data
    if data.options.split is not None or len(data) < 100:
        return
    for feature, column in zip(data.schema.features, data.values.numbers.T, strict=False):
        field = feature.field
        if feature.name != field.name or not (
            field.kind == "date" or name_hints.PERIOD.search(field.name)
        ):
            continue
        rises, falls = rises_and_falls(column)
        if rises + falls >= 10 and abs(rises - falls) >= 0.95 * (rises + falls):
            yield Finding(
                "time_order",
                f"The rows follow {quote(field.name)} in time, and the held-out rows lie among "
                "the training rows. To measure the model on what comes after them, send "
                f'"split": {{"time": "{field.name}"}}.',
            )
            return
