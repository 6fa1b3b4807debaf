"""The tables as they are today. A change here needs a migration beside it."""

import sqlalchemy as sa

from bpserve.service.store.erasable import ERASABLE_BYTES, ERASABLE_JSON

REVISION = "0005"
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
    sa.Column("document", ERASABLE_JSON, nullable=False),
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
    sa.Column("source", ERASABLE_JSON),
    sa.Column("turn", sa.Integer, nullable=False),  # the number of the attempt that may write
    sa.Column("is_quick", sa.Boolean, nullable=False, server_default=sa.false()),
    sa.Column("beats", sa.BigInteger, nullable=False),
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Column("finished_at", sa.Double, index=True),
    sa.Column("progress", sa.JSON),
    sa.Column("error", ERASABLE_JSON),
    sa.Column("result", ERASABLE_JSON),
)

uploads = sa.Table(
    "uploads",
    metadata,
    sa.Column("job", sa.Text, primary_key=True),
    sa.Column("part", sa.Integer, primary_key=True),
    sa.Column("data", ERASABLE_BYTES, nullable=False),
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

# Remembered records, as JSON Lines. A row for each would need a page of padding to be erasable.
record_blocks = sa.Table(
    "record_blocks",
    metadata,
    sa.Column("id", sa.Integer, primary_key=True),
    sa.Column("model", sa.Text, nullable=False),
    sa.Column("kind", sa.Text, nullable=False),
    sa.Column("job", sa.Text),  # while it is staged
    sa.Column("size", sa.Integer, nullable=False),
    sa.Column("data", ERASABLE_BYTES, nullable=False),
    sa.Index("ix_record_blocks_model", "model", "kind", "id", "size"),
)

# Where each record lies, and what became of it. No id and no cell is here.
records = sa.Table(
    "records",
    metadata,
    sa.Column("key", sa.LargeBinary, primary_key=True),
    sa.Column("model", sa.Text, primary_key=True),
    sa.Column("block", sa.Integer),  # null for an outcome that came before its prediction
    sa.Column("line", sa.Integer),
    sa.Column("version", sa.Integer),  # null for a training record
    sa.Column("answer", sa.Integer),  # among the version's classes
    sa.Column("confidence", sa.Double),
    sa.Column("is_sure", sa.Boolean),
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Column("expires_at", sa.Double, index=True),
    sa.Column("outcome", sa.Text),  # in JSON
    sa.Column("outcome_at", sa.Double),
    sa.Column("is_counted", sa.Boolean, nullable=False),  # whether a tally holds the outcome
    sa.Index("ix_records_place", "model", "block", "line"),
)

# A job's records wait here until its version goes live, so that a bad export is not learnt later.
staged_uploads = sa.Table(
    "staged_uploads",
    metadata,
    sa.Column("job", sa.Text, primary_key=True),
    sa.Column("model", sa.Text, nullable=False),
    sa.Column("version", sa.Integer),
    sa.Column("replaces", sa.Boolean, nullable=False),  # the earlier training records
    sa.Column("created_at", sa.Double, nullable=False),
    sa.Column("expires_at", sa.Double, nullable=False),
)

tallies = sa.Table(
    "tallies",
    metadata,
    sa.Column("model", sa.Text, primary_key=True),
    sa.Column("day", sa.Integer, primary_key=True),  # since 1970, in UTC
    sa.Column("version", sa.Integer, primary_key=True),
    sa.Column("tally", ERASABLE_BYTES, nullable=False),
)

ended_sessions = sa.Table(
    "ended_sessions",
    metadata,
    sa.Column("id", sa.Text, primary_key=True),
    sa.Column("expires_at", sa.Double, nullable=False),
)
