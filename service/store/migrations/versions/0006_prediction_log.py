"""Training sets, a log of predictions and their outcomes, in place of one row for each id.

The stored formats are written out here, so that later changes to the code cannot alter them.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import groupby
from typing import Any

import msgspec
import numpy as np
import sqlalchemy as sa
from alembic import op

from bpserve.models.fields.records import record_digest
from bpserve.service.store.prediction_log.index import folded, keys_of
from bpserve.service.store.secure_delete import SECURE_DELETE_BYTES, SECURE_DELETE_JSON

revision = "0006"
down_revision = "0005"

SECOND = 1_000_000
DAY = 86_400 * SECOND
ROW = np.dtype("<i4,<i8,<i8,<i4,<f8,i1,<i8")  # line, key, at, answer, confidence, sure, outcome
GRID = (1 << 20, 1 << 20, 512, 2)  # outcome, answer, level, sure
OLD_BLOCKS = sa.table(
    "record_blocks",
    *map(sa.column, ("id", "model", "kind", "job")),
    sa.column("data", SECURE_DELETE_BYTES),
)
TALLIES = sa.table(
    "tallies", *map(sa.column, ("model", "day", "version")), sa.column("tally", SECURE_DELETE_BYTES)
)
VERSIONS = sa.table(
    "versions", *map(sa.column, ("model", "number")), sa.column("document", sa.JSON)
)


def upgrade() -> None:
    connection, tables = op.get_bind(), create_tables()
    models = "SELECT model FROM records UNION SELECT model FROM staged_uploads"
    for model in connection.scalars(sa.text(f"{models} UNION SELECT model FROM tallies")).all():
        Conversion(connection, tables, model).run()
    for name in ("records", "record_blocks", "staged_uploads"):
        op.drop_table(name)


def required(kind: Any, *names: str) -> list[sa.Column[Any]]:
    return [sa.Column(name, kind, nullable=False) for name in names]


def create_tables() -> dict[str, sa.Table]:
    big, text = sa.BigInteger, sa.Text
    tables = [
        op.create_table(
            "row_blocks",
            sa.Column("id", sa.Integer, primary_key=True),
            *required(text, "model"),
            sa.Column("version", sa.Integer),
            sa.Column("keep_for", big),
            sa.Column("training_set", text),
            *required(sa.Boolean, "is_staged"),
            sa.Column("run", sa.Integer),
            *required(sa.Integer, "row_count", "size"),
            *required(big, "first_at", "last_at"),
            sa.Column("silent_since", big),
            sa.Column("expires_at", big, index=True),
            *required(sa.LargeBinary, "rows"),
            sa.Index("ix_row_blocks_run", "model", "run"),
            sa.Index("ix_row_blocks_time", "model", "is_staged", "last_at", "id", "size"),
        ),
        op.create_table(
            "row_texts",
            sa.Column("block", sa.Integer, primary_key=True, autoincrement=False),
            *required(SECURE_DELETE_BYTES, "data"),
        ),
        op.create_table(
            "row_index",
            sa.Column("model", text, primary_key=True),
            *(sa.Column(name, sa.Integer, primary_key=True) for name in ("bucket", "run")),
            *required(sa.LargeBinary, "entries"),
        ),
        op.create_table(
            "training_sets",
            sa.Column("id", text, primary_key=True),
            sa.Column("model", text, nullable=False, index=True),
            sa.Column("version", sa.Integer),
            *required(sa.Boolean, "replaces"),
            sa.Column("is_staged", sa.Boolean, nullable=False, index=True),
            *required(big, "expires_at"),
            *required(SECURE_DELETE_JSON, "classes"),
        ),
        op.create_table(
            "row_outcomes",
            sa.Column("model", text, primary_key=True),
            sa.Column("id", big, primary_key=True),
            sa.Column("key", big, nullable=False, index=True),
            sa.Column("label", text),
            *(sa.Column(name, big) for name in ("as_of", "row_at", "digest")),
            sa.Column("expires_at", big, index=True),
            *required(sa.Boolean, "is_counted"),
        ),
        op.create_table(
            "erasures",
            sa.Column("id", sa.Integer, primary_key=True),
            *required(text, "model"),
            sa.Column("key", big),
            sa.Column("at", big, nullable=False, index=True),
        ),
        op.create_table(
            "write_tokens",
            sa.Column("token", big, primary_key=True, autoincrement=False),
            sa.Column("expires_at", big, nullable=False, index=True),
        ),
        op.create_table(
            "class_renames",
            sa.Column("model", text, primary_key=True),
            *required(SECURE_DELETE_JSON, "pairs"),
        ),
    ]
    if op.get_bind().dialect.name == "postgresql":  # compressing would take most of a write's time
        for table, column in (
            ("row_blocks", "rows"),
            ("row_texts", "data"),
            ("row_index", "entries"),
        ):
            op.execute(f"ALTER TABLE {table} ALTER COLUMN {column} SET STORAGE EXTERNAL")
    return {table.name: table for table in tables}


def microseconds(seconds: float) -> int:
    return int(seconds * SECOND)


def level(confidence: float) -> int:
    bounded = min(max(confidence, 1e-6), 1 - 1e-6)
    return round(10 * math.log(bounded / (1 - bounded)))


class Conversion:
    """Of one model."""

    def __init__(self, connection: sa.Connection, tables: dict[str, sa.Table], model: str) -> None:
        self.connection, self.tables, self.model = connection, tables, model
        query = sa.select(VERSIONS).filter_by(model=model).order_by(VERSIONS.c.number)
        self.target, self.keep_for = "label", defaultdict[int, int](lambda: 90 * DAY)
        self.classes: dict[int, list[Any]] = {}
        for _, number, document in connection.execute(query):
            if remember := document.get("options", {}).get("remember"):
                self.target, self.classes[number] = document["target"], document["classes"]
                self.keep_for[number] = int((90 if remember is True else remember["days"]) * DAY)
        found = connection.execute(sa.select(TALLIES).filter_by(model=model))
        self.tallies = {(one.day, one.version): msgspec.msgpack.decode(one.tally) for one in found}
        self.classes |= {version: one["classes"] for (_, version), one in self.tallies.items()}
        self.cases: dict[tuple[int, int], Counter[Any]] = defaultdict(Counter)
        self.outcome_ids: dict[float, int] = {}
        self.outcomes: list[dict[str, Any]] = []

    def select(self, statement: str, **values: Any) -> list[Any]:
        return list(self.connection.execute(sa.text(statement), {"model": self.model, **values}))

    def insert(self, table: str, values: Any) -> Any:
        return self.connection.execute(sa.insert(self.tables[table]), values)

    def run(self) -> None:
        # Outcomes that were reported together had one time. Each now needs its own.
        last = 0
        for at, count in self.select(
            "SELECT outcome_at, count(*) FROM records WHERE model = :model AND outcome IS NOT NULL "
            "GROUP BY outcome_at ORDER BY outcome_at"
        ):
            self.outcome_ids[at] = max(microseconds(at), last)
            last = self.outcome_ids[at] + count
        self.convert_set(f"0.2.0 {self.model}", "trained")
        for upload in self.select("SELECT * FROM staged_uploads WHERE model = :model"):
            self.convert_set(upload.job, "staged", upload)
        for pairs in self.old_blocks("predicted"):
            for version, own in groupby(
                sorted(pairs, key=lambda pair: pair[0].version), lambda pair: pair[0].version
            ):
                self.convert_predictions(version, list(own))
        for row in self.select("SELECT * FROM records WHERE model = :model AND block IS NULL"):
            self.add_outcome(row, int(folded(row.key)[0]), None)
        self.save_outcomes()
        for which, tally in self.tallies.items():
            self.convert_stats(*which, tally)

    def old_blocks(self, kind: str, job: str | None = None) -> Iterator[list[tuple[Any, Any]]]:
        """For each block, its index rows with their entries. Staged entries have no row."""
        query = sa.select(OLD_BLOCKS.c.id).filter_by(model=self.model, kind=kind, job=job)
        for block in self.connection.scalars(query.order_by(OLD_BLOCKS.c.id)).all():
            data = self.connection.scalar(sa.select(OLD_BLOCKS.c.data).filter_by(id=block))
            rows = self.select("SELECT * FROM records WHERE model = :model AND block = :b", b=block)
            by_line = {row.line: row for row in rows}
            pairs = [
                (by_line.get(line), msgspec.json.decode(text))
                for line, text in enumerate(bytes(data).split(b"\n"))
                if text and (line in by_line or kind == "staged")
            ]
            if pairs:
                yield pairs
            # At once, so that the file need not hold everything twice.
            self.connection.execute(sa.delete(OLD_BLOCKS).filter_by(id=block))

    def convert_set(self, set_id: str, kind: str, upload: Any = None) -> None:
        classes: dict[Any, int] = {}
        for pairs in self.old_blocks(kind, upload and upload.job):
            numbers = []
            for row, entry in pairs:
                is_corrected = (
                    row is not None and msgspec.json.decode(row.outcome) != entry["label"]
                )
                label = classes.setdefault(entry["label"], len(classes))
                numbers.append(((row or upload).created_at, label, 0, -1, is_corrected))
            self.add_block(pairs, numbers, {"training_set": set_id, "is_staged": bool(upload)})
        values: dict[str, Any] = {"id": set_id, "model": self.model, "classes": list(classes)}
        values |= {"version": upload and upload.version, "is_staged": bool(upload)}
        values |= {"replaces": bool(upload and upload.replaces)}
        self.insert(
            "training_sets",
            values | {"expires_at": microseconds(upload.expires_at if upload else 0)},
        )

    def convert_predictions(self, version: int, pairs: list[tuple[Any, Any]]) -> None:
        numbers = []
        for row, _ in pairs:
            sure = -1 if row.is_sure is None else int(row.is_sure)
            numbers.append((row.created_at, row.answer, row.confidence, sure, bool(row.outcome)))
            outcome = msgspec.json.decode(row.outcome) if row.is_counted else None
            case = outcome, row.answer, level(row.confidence), sure > 0
            self.cases[int(row.created_at // 86_400), version][case] += 1
            if row.expires_at is not None:
                self.keep_for[version] = microseconds(row.expires_at - row.created_at)
        values = {"version": version, "keep_for": self.keep_for[version], "is_staged": False}
        self.add_block(pairs, numbers, values)

    def add_block(
        self, pairs: list[tuple[Any, Any]], numbers: list[Any], values: dict[str, Any]
    ) -> None:
        entries = [entry for _, entry in pairs]
        ids, rows = [entry["id"] for entry in entries], []
        for line, key in enumerate(keys_of(ids).tolist()):
            at, answer, confidence, sure, has_outcome = numbers[line]
            outcome = self.add_outcome(pairs[line][0], key, entries[line]) if has_outcome else 0
            rows.append((line, key, microseconds(at), answer, confidence, sure, outcome))
        chances = [list(entry.get("probabilities", {}).values()) for entry in entries]
        classes = self.classes[values["version"]] if "version" in values else []
        records = [msgspec.json.encode(entry["record"]) for entry in entries]
        packed = np.array(chances, "<f8").tobytes()
        data = msgspec.msgpack.encode([self.target, classes, ids, records, packed])
        times = [row[2] for row in rows]
        if classes and (silent := [row[2] for row in rows if not row[-1]]):
            values |= {"silent_since": min(silent), "expires_at": min(silent) + values["keep_for"]}
        values |= {"model": self.model, "row_count": len(rows), "size": len(data)}
        values |= {
            "first_at": min(times),
            "last_at": max(times),
            "rows": np.array(rows, ROW).tobytes(),
        }
        block = self.insert("row_blocks", values).inserted_primary_key[0]
        self.insert("row_texts", {"block": block, "data": data})
        self.save_outcomes()

    def add_outcome(self, row: Any, key: int, entry: dict[str, Any] | None) -> int:
        outcome_id = self.outcome_ids[row.outcome_at]
        self.outcome_ids[row.outcome_at] += 1
        self.outcomes.append(
            {
                "model": self.model,
                "id": outcome_id,
                "key": key,
                "label": row.outcome,
                "row_at": entry and microseconds(row.created_at),
                "digest": entry and record_digest(entry["record"], self.target),
                "expires_at": None if entry else microseconds(row.expires_at),
                "is_counted": bool(row.is_counted) or row.version is None,
            }
        )
        return outcome_id

    def save_outcomes(self) -> None:
        if self.outcomes:
            self.insert("row_outcomes", self.outcomes)
        self.outcomes = []

    def convert_stats(self, day: int, version: int, tally: dict[str, Any]) -> None:
        """The old totals also held the outcomes of rows that are gone, which stay in them."""
        cases, labels = self.cases[day, version], list(tally["classes"])
        has_ranks, promised = len(labels) == 2, level(tally["promise"]["accuracy"])
        gone: Counter[Any] = Counter()
        for (answer, outcome, is_sure, rank), count in tally.pop("cases"):
            own_level = (rank if answer else -rank) if has_ranks else promised
            gone[outcome, answer, own_level, bool(is_sure)] += count
        for (outcome, answer, own_level, is_sure), count in cases.items():
            gone[outcome, answer, own_level if has_ranks else promised, is_sure] -= count
        cases = cases + +gone
        place = {None: 0} | {label: at for at, label in enumerate(labels, 1)}
        for outcome, *_ in cases:
            place.setdefault(outcome, len(place))
        places = [
            np.ravel_multi_index((place[outcome], answer, own_level + 256, int(is_sure)), GRID)
            for outcome, answer, own_level, is_sure in cases
        ]
        tally["new_classes"] = list(place)[1 + len(labels) :]
        tally["packed_cases"] = np.array([places, list(cases.values())], "<i8").tobytes()
        update = sa.update(TALLIES).filter_by(model=self.model, day=day, version=version)
        self.connection.execute(update.values(tally=msgspec.msgpack.encode(tally)))
