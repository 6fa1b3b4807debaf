"""From answered requests to the batches in which they are stored."""

import secrets
from collections.abc import Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import msgspec
import numpy as np

from bpserve.models.arrays import Ints
from bpserve.models.evaluation.tally import Tally
from bpserve.models.fields.records import as_records
from bpserve.models.fields.values import Values
from bpserve.service.operations.predicting import Outcome
from bpserve.service.store.memory import blocks, clock, index
from bpserve.service.store.memory.blocks import Block, Texts
from bpserve.service.store.memory.predictions import Batch

_MOST_ROWS = 10_000  # in a transaction, which holds off every other writer
_BYTES_A_CELL = 50
_BYTES_A_REQUEST = 2_000

_encode_lines = msgspec.json.Encoder().encode_lines


class Part(NamedTuple):
    """Some of the rows that were scored together."""

    outcome: Outcome
    rows: range
    at: int
    size: int
    """About how much memory it holds."""


def parts_of(outcome: Outcome, at: int) -> Iterator[Part]:
    count = len(outcome.classes)
    width = len(outcome.table.columns) + outcome.probabilities.shape[1]
    row_bytes = width * _BYTES_A_CELL + outcome.sent_bytes // count
    for start in range(0, count, _MOST_ROWS):
        rows = range(start, min(start + _MOST_ROWS, count))
        yield Part(outcome, rows, at, _BYTES_A_REQUEST + len(rows) * row_bytes)


def grouped(parts: Sequence[Part]) -> list[list[Part]]:
    """Those that can be stored together, in the order of their first parts."""
    groups: list[list[Part]] = []
    unfilled: dict[tuple[str, int, int], tuple[list[Part], int]] = {}
    for part in parts:
        version = part.outcome.version
        kind = version.name, version.number, part.at // clock.DAY
        group, rows = unfilled.get(kind, ([], _MOST_ROWS))
        if rows + len(part.rows) > _MOST_ROWS:
            groups.append(group := [])
            rows = 0
        group.append(part)
        unfilled[kind] = group, rows + len(part.rows)
    return groups


def batch_of(parts: list[Part]) -> Batch | None:
    """None if no record was answered."""
    version = parts[0].outcome.version
    model, remember = version.model, version.model.remember
    assert remember is not None
    outcomes, keyed, count = [], [], 0
    for part in parts:
        outcome, size = part.outcome, len(part.rows)
        if size < len(outcome.classes) or outcome.findings.errors:
            size = len(answered := _answered(part))
            # Only one request is ever this large, or has errors.
            keyed += [
                (token ^ part.rows.start, slice(count, count + size)) for token, _ in outcome.keyed
            ]
            outcome = outcome.take(answered)
        else:
            keyed += [
                (token, slice(count + own.start, count + own.stop)) for token, own in outcome.keyed
            ]
        outcomes.append(outcome)
        count += size
    if not count:
        return None
    ids = list(chain.from_iterable(one.ids or () for one in outcomes))
    probabilities = np.concatenate([one.probabilities for one in outcomes]).astype("<f8")
    rows = np.zeros(count, blocks.ROW)
    rows["line"], rows["key"] = np.arange(count), index.keys_of(ids)
    rows["at"] = np.repeat([part.at for part in parts], [len(one.classes) for one in outcomes])
    rows["answer"] = np.concatenate([one.classes for one in outcomes])
    rows["confidence"] = probabilities[rows["line"], rows["answer"]]
    sure = [one.sure for one in outcomes if one.sure is not None]
    rows["sure"] = np.concatenate(sure) if sure else -1
    sent = chain.from_iterable(as_records(one.table, model.schema) for one in outcomes)
    records = _encode_lines(sent).split(b"\n")[:-1]
    # Under `assume`, every prediction has an outcome in the end.
    keep_for = None if remember.assume else int(remember.days * clock.DAY)
    return Batch(
        Block(version.name, rows, version.number, keep_for),
        Texts(model.target, model.classes, ids, records, probabilities.tobytes()),
        Tally.of(model, Values.joined([one.values for one in outcomes])),
        secrets.randbits(63),
        keyed,
        remember.id_field is None,
    )


def _answered(part: Part) -> Ints:
    refused = [error["record"] for error in part.outcome.findings.errors]
    return np.setdiff1d(np.arange(part.rows.start, part.rows.stop), refused)
