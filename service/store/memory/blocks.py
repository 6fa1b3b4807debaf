"""Records' text, in blocks of JSON Lines. An erased record leaves an empty line."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, Literal

import msgspec
import sqlalchemy as sa

from bpserve.models.table.cells import Label
from bpserve.service.store.tables import record_blocks

Kind = Literal["predicted", "trained", "staged"]
Place = tuple[int, int]
"""A block, and a line in it."""

BLOCK_BYTES = 64 << 10  # larger ones waste less on padding, and take longer to append to


class Entry(msgspec.Struct, omit_defaults=True, gc=False):
    id: str
    record: dict[str, Any]
    label: Label | None = None
    """The answer, or for a training record its class."""
    probabilities: dict[str, float] | None = None


encode_entry = msgspec.json.Encoder().encode
decode_entry = msgspec.json.Decoder(Entry).decode


def append(
    connection: sa.Connection, model: str, kind: Kind, lines: list[bytes], job: str | None = None
) -> list[Place]:
    block, held, size = None, [], 0
    if kind == "predicted":  # which come a few at a time
        query = sa.select(record_blocks.c.id, record_blocks.c.size).filter_by(
            model=model, kind=kind
        )
        last = connection.execute(query.order_by(record_blocks.c.id.desc()).limit(1)).first()
        if last is not None and last.size < BLOCK_BYTES:
            block, held, size = last.id, read(connection, last.id), last.size
    places: list[Place] = []
    first = len(held)
    for count, line in enumerate(lines, 1):
        held.append(line)
        size += len(line) + 1
        if size >= BLOCK_BYTES or count == len(lines):
            if block is None:
                row = {"model": model, "kind": kind, "job": job, **_content(held)}
                block = connection.scalar(
                    sa.insert(record_blocks).returning(record_blocks.c.id), row
                )
                assert block is not None
            else:
                write(connection, block, held)
            places += [(block, at) for at in range(first, len(held))]
            block, held, size, first = None, [], 0, 0
    return places


def read(connection: sa.Connection, block: int) -> list[bytes]:
    data = connection.scalar(sa.select(record_blocks.c.data).filter_by(id=block))
    return [] if data is None else bytes(data).split(b"\n")


def write(connection: sa.Connection, block: int, lines: list[bytes]) -> None:
    if any(lines):
        connection.execute(sa.update(record_blocks).filter_by(id=block).values(_content(lines)))
    else:
        connection.execute(sa.delete(record_blocks).filter_by(id=block))


def _content(lines: list[bytes]) -> dict[str, Any]:
    data = b"\n".join(lines)
    return {"data": data, "size": len(data)}


def entries_at(connection: sa.Connection, places: Iterable[Place]) -> Iterator[Entry | None]:
    """None for one that has been erased meanwhile."""
    current, lines = None, []
    for block, line in places:
        if block != current:
            current, lines = block, read(connection, block)
        yield decode_entry(lines[line]) if line < len(lines) and lines[line] else None


def erase(connection: sa.Connection, places: Iterable[Place]) -> None:
    by_block = defaultdict(set)
    for block, line in places:
        by_block[block].add(line)
    for block, erased in by_block.items():
        lines = enumerate(read(connection, block))
        write(connection, block, [b"" if at in erased else line for at, line in lines])
