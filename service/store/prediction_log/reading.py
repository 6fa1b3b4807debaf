"""Finding and listing a model's rows."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from typing import Any, Literal, NamedTuple

import msgspec
import numpy as np
import sqlalchemy as sa

from bpserve.models.arrays import Bools, Floats, Ints
from bpserve.models.table.cells import Label
from bpserve.service.store.prediction_log import blocks, index, outcomes, training_sets
from bpserve.service.store.prediction_log.blocks import Block
from bpserve.service.store.tables import row_blocks

Order = Literal["newest", "unsure", "labelled"]
Choice = Callable[[Block], Bools]


class Place(NamedTuple):
    """Where a row stands in a listing."""

    rank: int
    block: int
    line: int


class Answer(NamedTuple):
    version: int
    classes: list[Label]
    chosen: int
    probabilities: Floats
    is_sure: bool | None

    @property
    def label(self) -> Label:
        return self.classes[self.chosen]


class Entry(NamedTuple):
    """A whole row."""

    id: str
    at: int
    record: dict[str, Any]
    answer: Answer | None
    """None for a training record."""
    outcome: Label | None
    """What was reported, or else a training record's own label."""
    outcome_at: int
    block: int
    line: int


def read(
    connection: sa.Connection, model: str, block_ids: Iterable[int], choose: Choice
) -> Iterator[Entry]:
    """The chosen rows of these blocks."""
    set_classes = training_sets.classes(connection, model)
    for block_id in block_ids:
        whole = blocks.load_whole(connection, model, block_id)
        if whole is None or whole[0].is_staged:
            continue
        block, texts = whole
        if block.training_set is not None and block.training_set not in set_classes:
            set_classes = training_sets.classes(connection, model)  # it has only just come
        positions = np.flatnonzero(choose(block))
        rows, probabilities = block.rows[positions], texts.probabilities[positions]
        reported = rows["outcome"][rows["outcome"] > 0].tolist()
        labels = outcomes.labels_of(connection, model, reported) if reported else {}
        for position, row, chances in zip(
            positions.tolist(), rows.tolist(), probabilities, strict=True
        ):
            line, _, at, chosen, _, sure, outcome_at = row
            answer, outcome = None, labels.get(outcome_at)
            if block.version is not None:
                is_sure = None if sure < 0 else bool(sure)
                answer = Answer(block.version, texts.classes, chosen, chances, is_sure)
            elif outcome is None and block.training_set in set_classes:
                outcome, outcome_at = set_classes[block.training_set][chosen], at
            record = msgspec.json.decode(texts.records[position])
            yield Entry(
                texts.ids[position], at, record, answer, outcome, outcome_at, block_id, line
            )


def with_key(connection: sa.Connection, model: str, key: int) -> list[Entry]:
    """The oldest first."""
    found = index.blocks_with(connection, model, np.array([key]))
    entries = read(connection, model, found, lambda block: block.rows["key"] == key)
    return sorted(entries, key=lambda entry: (entry.at, entry.block, entry.line))


def _ranks(block: Block, order: Order) -> tuple[Ints, Bools]:
    """Each row's rank, of which the highest is listed first, and whether it is listed."""
    rows = block.rows
    if order == "unsure":  # the bits of positive floats sort as the floats do
        return -np.ascontiguousarray(rows["confidence"]).view(np.int64), block.silent
    if order == "labelled":
        return np.where(rows["outcome"] > 0, rows["outcome"], rows["at"]), ~block.silent
    return rows["at"], np.ones(len(rows), bool)


def first_places(
    connection: sa.Connection,
    model: str,
    order: Order,
    limit: int,
    after: Place | None = None,
    choose: Choice | None = None,
) -> list[Place]:
    query = blocks.visible(model).order_by(row_blocks.c.last_at.desc(), row_blocks.c.id.desc())
    if order == "newest" and after is not None:
        query = query.where(sa.tuple_(row_blocks.c.first_at, row_blocks.c.id) <= after[:2])
    best: list[Place] = []
    for block in blocks.scan(connection, query):
        ranks, is_listed = _ranks(block, order)
        lines = block.rows["line"]
        if len(best) == limit:
            if order == "newest" and (int(ranks.max()), block.id) < best[-1][:2]:
                break  # every other block is older still
            is_listed &= _are_after(best[-1], ranks, block.id, lines, sign=-1)
        if after is not None:
            is_listed &= _are_after(after, ranks, block.id, lines)
        if choose is not None:
            is_listed &= choose(block)
        if is_listed.any():
            ranks, lines = ranks[is_listed], lines[is_listed]
            top = np.lexsort((lines, ranks))[-limit:]
            pairs = zip(ranks[top].tolist(), lines[top].tolist(), strict=True)
            found = [Place(rank, block.id, line) for rank, line in pairs]
            best = sorted(best + found, reverse=True)[:limit]
    return best


def _are_after(place: Place, ranks: Ints, block_id: int, lines: Ints, sign: int = 1) -> Bools:
    """With a `sign` of -1, whether they come before it."""
    ties = sign * ((block_id - place.block) or lines.astype(np.int64) - place.line) < 0
    are_after: Bools = np.where(ranks == place.rank, ties, sign * ranks < sign * place.rank)
    return are_after


def at_places(connection: sa.Connection, model: str, places: list[Place]) -> list[Entry]:
    """In that order, less any that have been erased meanwhile."""
    lines = defaultdict(list)
    for place in places:
        lines[place.block].append(place.line)
    entries = read(connection, model, lines, lambda one: np.isin(one.rows["line"], lines[one.id]))
    found = {(entry.block, entry.line): entry for entry in entries}
    return [found[place[1:]] for place in places if place[1:] in found]


def every(connection: sa.Connection, model: str, choose: Choice) -> Iterator[Entry]:
    """All the chosen rows, in the order that they were stored."""
    query = blocks.visible(model).order_by(row_blocks.c.first_at, row_blocks.c.id)
    found = [block.id for block in blocks.scan(connection, query) if choose(block).any()]
    return read(connection, model, found, choose)
