"""The moves of aliases, and what models remember."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    op.create_table(
        "alias_moves",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("model", sa.Text, nullable=False, index=True),
        sa.Column("alias", sa.Text, nullable=False),
        *(sa.Column(name, sa.Integer) for name in ("version", "previous")),
        sa.Column("at", sa.Double, nullable=False),
    )
    op.create_table(
        "record_blocks",
        sa.Column("id", sa.Integer, primary_key=True),
        sa.Column("model", sa.Text, nullable=False),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("job", sa.Text),
        sa.Column("size", sa.Integer, nullable=False),
        sa.Column("data", sa.LargeBinary, nullable=False),
        sa.Index("ix_record_blocks_model", "model", "kind", "id", "size"),
    )
    op.create_table(
        "records",
        sa.Column("key", sa.LargeBinary, primary_key=True),
        sa.Column("model", sa.Text, primary_key=True),
        *(sa.Column(name, sa.Integer) for name in ("block", "line", "version", "answer")),
        sa.Column("confidence", sa.Double),
        sa.Column("is_sure", sa.Boolean),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("expires_at", sa.Double, index=True),
        sa.Column("outcome", sa.Text),
        sa.Column("outcome_at", sa.Double),
        sa.Column("is_counted", sa.Boolean, nullable=False),
        sa.Index("ix_records_place", "model", "block", "line"),
    )
    op.create_table(
        "staged_uploads",
        sa.Column("job", sa.Text, primary_key=True),
        sa.Column("model", sa.Text, nullable=False),
        sa.Column("version", sa.Integer),
        sa.Column("replaces", sa.Boolean, nullable=False),
        *(sa.Column(name, sa.Double, nullable=False) for name in ("created_at", "expires_at")),
    )
    op.create_table(
        "tallies",
        sa.Column("model", sa.Text, primary_key=True),
        *(sa.Column(name, sa.Integer, primary_key=True) for name in ("day", "version")),
        sa.Column("tally", sa.LargeBinary, nullable=False),
    )
