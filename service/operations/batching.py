"""From answered requests to the batches in which they are stored."""

import secrets
from collections.abc import Sequence
from itertools import accumulate, chain
from typing import NamedTuple

import numpy as np

from bpserve.models.answers.predicting import Predictions
from bpserve.models.arrays import Bools, Floats, Ints
from bpserve.models.encoding.values import Values
from bpserve.models.evaluation.daily_stats import DailyStats
from bpserve.models.fields.records import as_json_records
from bpserve.service.operations.model_cache import Loaded
from bpserve.service.operations.predicting import Served
from bpserve.service.store.prediction_log import blocks, clock, index
from bpserve.service.store.prediction_log.blocks import Block, Texts
from bpserve.service.store.prediction_log.predictions import Batch

_MOST_ROWS = 10_000  # in a transaction, which holds off every other writer
_BYTES_A_ROW = 200  # in memory, besides its record and probabilities
_BYTES_A_PART = 2_000


class Part(NamedTuple):
    """Some of the rows that were scored together."""

    version: Loaded
    at: int
    ids: list[str]
    records: list[bytes]
    answers: Ints
    probabilities: Floats
    sure: Bools | None
    values: Values
    keyed: Sequence[tuple[int, slice]]
    size: int
    """About how much memory it holds."""


def parts_of(served: Served) -> list[Part]:
    """Made at once, while the cells are still in the processor's cache."""
    version, made, at = served.version, served.predictions, clock.now()
    count = len(made.classes)
    if count <= _MOST_ROWS and not made.diagnostics.errors:
        return [_part(version, made, at, served.keyed)]
    # This is one request, since the fast path joins only small and faultless ones.
    answered = np.setdiff1d(np.arange(count), [one["record"] for one in made.diagnostics.errors])
    parts = []
    for start in range(0, len(answered), _MOST_ROWS):
        rows = answered[start : start + _MOST_ROWS]
        keyed = [(token ^ start, slice(0, len(rows))) for token, _ in served.keyed]
        parts.append(_part(version, made.take(rows), at, keyed))
    return parts


def _part(version: Loaded, made: Predictions, at: int, keyed: Sequence[tuple[int, slice]]) -> Part:
    records = as_json_records(made.table, version.model.schema)
    answers = made.classes, made.probabilities, made.sure
    size = _BYTES_A_PART + _BYTES_A_ROW * len(records) + made.probabilities.nbytes
    size += 2 * sum(map(len, records))  # its values take about as much again
    return Part(version, at, made.ids or [], records, *answers, made.values, keyed, size)


def grouped(parts: Sequence[Part]) -> list[list[Part]]:
    """Those that can be stored together, in the order of their first parts."""
    groups: list[list[Part]] = []
    unfilled: dict[tuple[str, int, int], tuple[list[Part], int]] = {}
    for part in parts:
        kind = part.version.name, part.version.number, part.at // clock.DAY
        group, rows = unfilled.get(kind, ([], _MOST_ROWS))
        if rows + len(part.ids) > _MOST_ROWS:
            groups.append(group := [])
            rows = 0
        group.append(part)
        unfilled[kind] = group, rows + len(part.ids)
    return groups


def batch_of(parts: list[Part]) -> Batch:
    version, counts = parts[0].version, [len(part.ids) for part in parts]
    model, remember = version.model, version.model.remember
    assert remember is not None
    ids = list(chain.from_iterable(part.ids for part in parts))
    records = list(chain.from_iterable(part.records for part in parts))
    probabilities = np.concatenate([part.probabilities for part in parts], dtype="<f8")
    rows = np.zeros(len(ids), blocks.ROW)
    rows["line"], rows["key"] = np.arange(len(ids)), index.keys_of(ids)
    rows["at"] = np.repeat([part.at for part in parts], counts)
    rows["answer"] = np.concatenate([part.answers for part in parts])
    rows["confidence"] = probabilities[rows["line"], rows["answer"]]
    sure = [part.sure for part in parts if part.sure is not None]
    rows["sure"] = np.concatenate(sure) if sure else -1
    keyed = [
        (token, slice(start + own.start, start + own.stop))
        for part, start in zip(parts, accumulate(counts, initial=0), strict=False)
        for token, own in part.keyed
    ]
    # Under `assume`, every prediction has an outcome in the end.
    keep_for = None if remember.assume else int(remember.days * clock.DAY)
    return Batch(
        Block(version.name, rows, version.number, keep_for),
        Texts(model.target, model.classes, ids, records, probabilities.tobytes()),
        DailyStats.of(model, Values.joined([part.values for part in parts])),
        secrets.randbits(63),
        keyed,
        remember.id_field is None,
    )
