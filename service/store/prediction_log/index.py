"""Finding the blocks that hold an id, and removing rows from both.

An entry in a B-tree for each prediction would cost more than making the prediction. So new blocks
are simply searched, until there are enough for a run: their keys and block ids, stored as a few
arrays that are bucketed by key.
"""

from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from hashlib import blake2b

import numpy as np
import sqlalchemy as sa

from bpserve.models.arrays import Bools, Ints
from bpserve.service.store import bulk
from bpserve.service.store.prediction_log import blocks
from bpserve.service.store.prediction_log.blocks import Block
from bpserve.service.store.tables import row_blocks, row_index

RUN_ROWS = 32_768
"""The most that a search reads outside the index."""

_RUN_BLOCKS = 64
_BUCKETS = 64
_SIEVE_SIZE = 1 << 20
_MADE_ID_LENGTH = 34  # p- and 32 hexadecimal digits
_ENTRY = np.dtype([("key", "<i8"), ("block", "<i8")])


def keys_of(ids: Collection[str]) -> Ints:
    """64 bits that stand for each id, and do not give it away. They must never change."""
    if set(map(len, ids)) == {_MADE_ID_LENGTH} and (digits := _digits_of("".join(ids))):
        return folded(digits)
    digests = [
        (len(one) == _MADE_ID_LENGTH and _digits_of(one))
        or blake2b(one.encode(), digest_size=16).digest()
        for one in ids
    ]
    return folded(b"".join(digests))


def _digits_of(ids: str) -> bytes | None:
    """Of ids that the service made, which are random already and need no hashing."""
    count, text = len(ids) // _MADE_ID_LENGTH, ids.replace("p-", "")
    starts = ids[::_MADE_ID_LENGTH] + ids[1::_MADE_ID_LENGTH]
    if starts != "p" * count + "-" * count or len(text) != 32 * count:
        return None
    try:
        digits = bytes.fromhex(text)
    except ValueError:
        return None
    return digits if digits.hex() == text else None


def folded(digests: bytes) -> Ints:
    """64 bits from each 128."""
    halves = np.frombuffer(digests, ">i8").astype(np.int64)
    return halves[::2] * 0x2545F4914F6CDD1D + halves[1::2]


def locate(connection: sa.Connection, model: str, keys: Ints) -> tuple[Ints, Ints]:
    """The key and the block of each row that has one of these keys, staged or not."""
    keys = np.unique(keys)
    # One statement, so that a block cannot be missed while it moves into the index or out of it.
    query = sa.union_all(
        sa.select(row_blocks.c.id, row_blocks.c.rows).filter_by(model=model, run=None),
        sa.select(sa.literal(0), row_index.c.entries)
        .where(row_index.c.model == model)
        .where(row_index.c.bucket.in_(np.unique(keys & (_BUCKETS - 1)).tolist())),
    )
    found, sieve = [np.zeros(0, _ENTRY)], np.zeros(_SIEVE_SIZE, bool)
    sieve[keys & (_SIEVE_SIZE - 1)] = True  # ten times as quick as a search, and few get through
    for block_id, packed in connection.execute(query) if len(keys) else ():
        entries = _entries(block_id, packed) if block_id else np.frombuffer(packed, _ENTRY)
        found.append(entries.compress(sieve[entries["key"] & (_SIEVE_SIZE - 1)]))
    entries = np.concatenate(found)
    entries = entries.compress(are_among(entries["key"], keys))
    return entries["key"], entries["block"]


def are_among(keys: Ints, sorted_keys: Ints) -> Bools:
    """`np.isin`, without sorting either side again for each block."""
    found: Bools = sorted_keys.take(sorted_keys.searchsorted(keys), mode="clip") == keys
    return found


def blocks_with(connection: sa.Connection, model: str, keys: Ints) -> list[int]:
    found: list[int] = np.unique(locate(connection, model, keys)[1]).tolist()
    return found


def _entries(block_id: int, packed_rows: bytes) -> blocks.Rows:
    keys = np.frombuffer(packed_rows, blocks.ROW)["key"]
    entries = np.empty(len(keys), _ENTRY)
    entries["key"], entries["block"] = keys, block_id
    return entries


def extend(connection: sa.Connection, model: str) -> None:
    """Make runs of the blocks outside the index, as far as there are enough."""
    query = sa.select(row_blocks.c.id, row_blocks.c.row_count).filter_by(model=model, run=None)
    members, rows = [], 0
    for block_id, count in connection.execute(query.order_by(row_blocks.c.id)).all():
        members.append(block_id)
        rows += count
        if rows >= RUN_ROWS or len(members) >= _RUN_BLOCKS:
            _make_run(connection, model, members)
            members, rows = [], 0


def _make_run(connection: sa.Connection, model: str, members: list[int]) -> None:
    run, are_members = members[0], row_blocks.c.id.in_(members)
    query = sa.select(row_blocks.c.id, row_blocks.c.rows).where(are_members)
    packed = [_entries(*found).data for found in connection.execute(query)]
    entries = np.frombuffer(b"".join(packed), _ENTRY)
    buckets = (entries["key"] & (_BUCKETS - 1)).astype(np.uint8)
    ends = np.bincount(buckets).cumsum()[:-1]
    parts = enumerate(np.split(entries.take(buckets.argsort(kind="stable")), ends))
    rows = [(model, bucket, run, part.tobytes()) for bucket, part in parts if len(part)]
    bulk.insert(connection, row_index, rows)
    connection.execute(sa.update(row_blocks).where(are_members).values(run=run))


def remove_rows(
    connection: sa.Connection,
    model: str,
    block_ids: Iterable[int],
    choose: Callable[[Block], Bools],
) -> Ints:
    """Remove the chosen rows of these blocks, and return their keys.

    A run that loses a row is made anew, so that nothing of the row stays in it.
    """
    removed = [np.zeros(0, np.int64)]
    for block_id in block_ids:
        block = blocks.load(connection, block_id)
        if not (doomed := choose(block)).any():
            continue
        removed.append(block.rows["key"][doomed])
        if block.run is not None:
            in_run = row_index.c.bucket.in_(range(_BUCKETS)) & (row_index.c.run == block.run)
            connection.execute(sa.delete(row_index).filter_by(model=model).where(in_run))
            members = sa.update(row_blocks).filter_by(model=model, run=block.run)
            connection.execute(members.values(run=None))
        if doomed.all():
            blocks.delete(connection, row_blocks.c.id == block_id)
        elif whole := blocks.load_whole(connection, model, block_id):
            left = np.flatnonzero(~doomed)
            thinned = replace(whole[0], rows=block.rows[left])
            blocks.save(connection, thinned, whole[1].take(left))
    extend(connection, model)
    return np.concatenate(removed)
