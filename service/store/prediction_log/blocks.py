"""Rows, stored many to a block: their numbers in one table, and their text in another.

A database row for each would be ten times as slow to write, and would need a page of padding to be
erasable.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any, Self

import msgspec
import numpy as np
import sqlalchemy as sa
from numpy.typing import NDArray

from bpserve.models.arrays import Bools, Floats, Ints
from bpserve.models.table.cells import Label
from bpserve.service.store.tables import row_blocks, row_texts

ROW = np.dtype(
    [
        ("line", "<i4"),  # names the row within its block, however many others are removed
        ("key", "<i8"),  # of its id
        ("at", "<i8"),
        ("answer", "<i4"),  # among its version's classes; a training record's label among its set's
        ("confidence", "<f8"),
        ("sure", "i1"),  # -1 where the version does not say
        ("outcome", "<i8"),  # the id of its outcome, or 0
    ]
)
Rows = NDArray[np.void]

_BLOCK_BYTES = 128 << 10  # larger ones are quicker to write, and slower to read one row from
_OPEN_BYTES = 32 << 10  # a block smaller than this is rewritten to take more rows


class Texts(msgspec.Struct, array_like=True, gc=False):
    """What callers sent and were told, for each row."""

    target: str
    classes: list[Label]
    """Empty for training records, which have no probabilities."""
    ids: list[str]
    records: list[bytes]
    """Each is JSON."""
    packed_probabilities: bytes = b""

    @property
    def probabilities(self) -> Floats:
        shape = len(self.ids), len(self.classes)
        return np.frombuffer(self.packed_probabilities, "<f8").reshape(shape)

    def take(self, positions: Ints | slice) -> "Texts":
        if isinstance(positions, slice):
            ids, records = self.ids[positions], self.records[positions]
        else:
            chosen = positions.tolist()
            ids, records = [self.ids[at] for at in chosen], [self.records[at] for at in chosen]
        probabilities = self.probabilities[positions].tobytes()
        return Texts(self.target, self.classes, ids, records, probabilities)

    def followed_by(self, later: "Texts") -> "Texts":
        probabilities = self.packed_probabilities + later.packed_probabilities
        ids, records = self.ids + later.ids, self.records + later.records
        return Texts(self.target, self.classes, ids, records, probabilities)


_decode_texts = msgspec.msgpack.Decoder(Texts).decode


@dataclass(frozen=True, slots=True)
class Block:
    model: str
    rows: Rows
    version: int | None = None
    """That made these predictions."""
    keep_for: int | None = None
    """How long a prediction is kept without an outcome. None is for good."""
    training_set: str | None = None
    is_staged: bool = False
    """Its training set's version has not been live, so readers pass it over."""
    id: int = 0
    run: int | None = None
    """The part of the index that holds its keys."""

    @classmethod
    def of(cls, found: sa.Row[Any]) -> Self:
        model, rows, *others = list[Any](found)[: len(_COLUMNS)]
        return cls(model, np.frombuffer(rows, ROW), *others)

    @property
    def predictions(self) -> Bools:
        return np.full(len(self.rows), self.version is not None)

    @property
    def silent(self) -> Bools:
        """Which rows are predictions with no outcome."""
        are_silent: Bools = (self.rows["outcome"] == 0) & self.predictions
        return are_silent


_COLUMNS = row_blocks.c[tuple(Block.__dataclass_fields__)]
ALL = sa.select(*_COLUMNS)


def visible(model: str) -> sa.Select[Any]:
    return ALL.filter_by(model=model, is_staged=False)


def scan(connection: sa.Connection, query: sa.Select[Any]) -> Iterator[Block]:
    """Read a few at a time, so `connection` must not write meanwhile."""
    with connection.execute(query.execution_options(yield_per=64)) as found:
        yield from map(Block.of, found)


def ids_of(connection: sa.Connection, query: sa.Select[Any]) -> list[int]:
    return list(connection.scalars(query.with_only_columns(row_blocks.c.id)))


def load(connection: sa.Connection, block_id: int) -> Block:
    return Block.of(connection.execute(_ONE, {"block": block_id}).one())


def load_whole(connection: sa.Connection, model: str, block_id: int) -> tuple[Block, Texts] | None:
    """In one statement, so that the two agree. None if it has been removed meanwhile."""
    found = connection.execute(_WHOLE, {"block": block_id}).first()
    if found is None or found.model != model:  # SQLite gives a removed block's id to the next
        return None
    return Block.of(found), _decode_texts(found.data)


_ONE = ALL.where(row_blocks.c.id == sa.bindparam("block"))
_WHOLE = _ONE.add_columns(row_texts.c.data).where(row_texts.c.block == row_blocks.c.id)


def append(connection: sa.Connection, block: Block, texts: Texts) -> list[int]:
    """Store new rows, and return the blocks that they went to."""
    rows = block.rows
    unfilled = ALL.filter_by(model=block.model, run=None, version=block.version)
    unfilled = unfilled.where(row_blocks.c.size < _OPEN_BYTES).limit(1)
    for block_id in ids_of(connection, unfilled) if block.version is not None else ():
        if whole := load_whole(connection, block.model, block_id):
            block, texts = whole[0], whole[1].followed_by(texts)
            rows = np.concatenate([block.rows, rows])
            rows["line"][len(block.rows) :] += block.rows["line"][-1] + 1
    size = sum(map(len, texts.records)) + len(texts.packed_probabilities)
    step, written = -(-len(rows) // (1 + size // _BLOCK_BYTES)), []
    for start in range(0, len(rows), step):
        part = slice(start, start + step)
        written.append(save(connection, replace(block, rows=rows[part]), texts.take(part)))
        block = replace(block, id=0)
    return written


def save(connection: sa.Connection, block: Block, texts: Texts | None = None) -> int:
    """Without `texts`, its rows must be the same ones as before."""
    times = block.rows["at"]
    silent_since = int(times[block.silent].min()) if block.silent.any() else None
    values = {name: getattr(block, name) for name in _COLUMNS.keys() if name != "id"}  # noqa: SIM118
    values |= {
        "rows": block.rows.tobytes(),
        "row_count": len(times),
        "first_at": int(times.min()),
        "last_at": int(times.max()),
        "silent_since": silent_since,
        "expires_at": silent_since and block.keep_for and silent_since + block.keep_for,
    }
    data = b"" if texts is None else msgspec.msgpack.encode(texts)
    values |= {"size": len(data)} if data else {}
    if not block.id:
        block_id: int = connection.execute(_INSERT, values).scalar_one()
        connection.execute(sa.insert(row_texts), {"block": block_id, "data": data})
        return block_id
    connection.execute(_UPDATE, values | {"which": block.id})
    if data:
        connection.execute(_UPDATE_TEXTS, {"which": block.id, "data": data})
    return block.id


_INSERT = sa.insert(row_blocks).returning(row_blocks.c.id)
_UPDATE = sa.update(row_blocks).where(row_blocks.c.id == sa.bindparam("which"))
_UPDATE_TEXTS = sa.update(row_texts).where(row_texts.c.block == sa.bindparam("which"))


def delete(connection: sa.Connection, which: sa.ColumnElement[bool]) -> None:
    doomed = sa.select(row_blocks.c.id).where(which)
    connection.execute(sa.delete(row_texts).where(row_texts.c.block.in_(doomed)))
    connection.execute(sa.delete(row_blocks).where(which))
