"""The tables as they are today. A change here needs a migration beside it."""

import sqlalchemy as sa

from bpserve.service.store.secure_delete import SECURE_DELETE_BYTES, SECURE_DELETE_JSON

REVISION = "0006"
"""The latest migration."""
VERSION_TABLE = "bpserve_version"
"""Not Alembic's default, which another application in the same database may use."""

metadata = sa.MetaData()

# One row. Every writer updates it first, which puts writers in one order on either database.
counters = sa.Table(
    "counters",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("tick", sa.BigInteger, nullable=False),  # orders events without trusting clocks
    sa.Column("revision", sa.BigInteger, nullable=False),  # rises when a version or alias changes
    sa.Column("trainings", sa.BigInteger, nullable=False),
    sa.Column("training_seconds", sa.Double, nullable=False),
)

# A row outlives its model, so that a version number is never reused.
models = sa.Table(
    "models",
    metadata,
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("last_version", sa.Integer, nullable=False),
    sa.Column("deleted_tick", sa.BigInteger),  # jobs from before this must not bring it back
)

versions = sa.Table(
    "versions",
    metadata,
    sa.Column("model", sa.Text, sa.ForeignKey("models.name"), primary_key=True),
    sa.Column("number", sa.Integer, primary_key=True),
    sa.Column("replaced", sa.Integer),  # the older version from which this one took over as live
    sa.Column("summary", sa.JSON, nullable=False),
    sa.Column("document", SECURE_DELETE_JSON, nullable=False),
    sa.Column("bundle", sa.LargeBinary, nullable=False),  # behind the document's padding
)

aliases = sa.Table(
    "aliases",
    metadata,
    sa.Column("model", sa.Text, primary_key=True),
    sa.Column("name", sa.Text, primary_key=True),
    sa.Column("version", sa.Integer, nullable=False),
    sa.Column("tick", sa.BigInteger, nullable=False),  # when the move was asked for
    sa.ForeignKeyConstraint(["model", "version"], ["versions.model", "versions.number"]),
)

jobs = sa.Table(
    "jobs",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("tick", sa.BigInteger, nullable=False, unique=True),
    sa.Column("status", sa.Text, nullable=False, index=True),
    sa.Column("model", sa.Text),
    sa.Column("idempotency_key", sa.Text, unique=True),
    sa.Column("request_digest", sa.Text),
    sa.Column("source", SECURE_DELETE_JSON),
    sa.Column("turn", sa.Integer, nullable=False),  # the number of the attempt that may write
    sa.Column("is_quick", sa.Boolean, nullable=False, server_default=sa.false()),
    sa.Column("beats", sa.BigInteger, nullable=False),
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Column("finished_at", sa.Double, index=True),
    sa.Column("progress", sa.JSON),
    sa.Column("error", SECURE_DELETE_JSON),
    sa.Column("result", SECURE_DELETE_JSON),
)

uploads = sa.Table(
    "uploads",
    metadata,
    sa.Column("job", sa.Text, primary_key=True),
    sa.Column("part", sa.Integer, primary_key=True),
    sa.Column("data", SECURE_DELETE_BYTES, nullable=False),
)

alias_moves = sa.Table(
    "alias_moves",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("model", sa.Text, nullable=False, index=True),
    sa.Column("alias", sa.Text, nullable=False),
    sa.Column("version", sa.Integer),  # null when the alias was deleted
    sa.Column("previous", sa.Integer),
    sa.Column("at", sa.Double, nullable=False),
)

# What models remember. Times are microseconds, and `prediction_log/` explains the columns.
row_blocks = sa.Table(
    "row_blocks",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("model", sa.Text, nullable=False),
    sa.Column("version", sa.Integer),
    sa.Column("keep_for", sa.BigInteger),
    sa.Column("training_set", sa.Text),
    sa.Column("is_staged", sa.Boolean, nullable=False),
    sa.Column("run", sa.Integer),
    sa.Column("row_count", sa.Integer, nullable=False),
    sa.Column("size", sa.Integer, nullable=False),  # of its text
    sa.Column("first_at", sa.BigInteger, nullable=False),
    sa.Column("last_at", sa.BigInteger, nullable=False),
    sa.Column("silent_since", sa.BigInteger),  # its oldest prediction without an outcome
    sa.Column("expires_at", sa.BigInteger, index=True),  # when that one does
    sa.Column("rows", sa.LargeBinary, nullable=False),  # no id and no cell is here
    sa.Index("ix_row_blocks_run", "model", "run"),
    sa.Index("ix_row_blocks_time", "model", "is_staged", "last_at", "id", "size"),
)

row_texts = sa.Table(
    "row_texts",
    metadata,
    sa.Column("block", sa.Integer, primary_key=True, autoincrement=False),
    sa.Column("data", SECURE_DELETE_BYTES, nullable=False),
)

row_index = sa.Table(
    "row_index",
    metadata,
    sa.Column("model", sa.Text, primary_key=True),
    sa.Column("bucket", sa.Integer, primary_key=True),
    sa.Column("run", sa.Integer, primary_key=True),
    sa.Column("entries", sa.LargeBinary, nullable=False),
)

training_sets = sa.Table(
    "training_sets",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),  # its job's
    sa.Column("model", sa.Text, nullable=False, index=True),
    sa.Column("version", sa.Integer),
    sa.Column("replaces", sa.Boolean, nullable=False),
    sa.Column("is_staged", sa.Boolean, nullable=False, index=True),
    sa.Column("expires_at", sa.BigInteger, nullable=False),  # if it is still staged then
    sa.Column("classes", SECURE_DELETE_JSON, nullable=False),
)

outcomes = sa.Table(
    "row_outcomes",
    metadata,
    sa.Column("model", sa.Text, primary_key=True),
    sa.Column("id", sa.BigInteger, primary_key=True),
    sa.Column("key", sa.BigInteger, nullable=False, index=True),
    sa.Column("label", sa.Text),
    sa.Column("as_of", sa.BigInteger),
    sa.Column("row_at", sa.BigInteger),
    sa.Column("digest", sa.BigInteger),
    sa.Column("expires_at", sa.BigInteger, index=True),
    sa.Column("is_counted", sa.Boolean, nullable=False),
)

# Rows from before an erasure are refused when they arrive.
erasures = sa.Table(
    "erasures",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("model", sa.Text, nullable=False),
    sa.Column("key", sa.BigInteger),  # null for all of the model's rows
    sa.Column("at", sa.BigInteger, nullable=False, index=True),
)

# Each stands for predictions that have been stored, and must not be stored again.
write_tokens = sa.Table(
    "write_tokens",
    metadata,
    sa.Column("token", sa.BigInteger, primary_key=True, autoincrement=False),
    sa.Column("expires_at", sa.BigInteger, nullable=False, index=True),
)

class_renames = sa.Table(
    "class_renames",
    metadata,
    sa.Column("model", sa.Text, primary_key=True),
    sa.Column("pairs", SECURE_DELETE_JSON, nullable=False),
)

tallies = sa.Table(
    "tallies",
    metadata,
    sa.Column("model", sa.Text, primary_key=True),
    sa.Column("day", sa.Integer, primary_key=True),  # since 1970, in UTC
    sa.Column("version", sa.Integer, primary_key=True),
    sa.Column("tally", SECURE_DELETE_BYTES, nullable=False),
)

ended_sessions = sa.Table(
    "ended_sessions",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("expires_at", sa.Double, nullable=False),
)
