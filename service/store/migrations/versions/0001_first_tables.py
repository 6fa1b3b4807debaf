"""The first tables."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def _required(kind: type[sa.types.TypeEngine[int]], *names: str) -> list[sa.Column[int]]:
    return [sa.Column(name, kind, nullable=False) for name in names]


def upgrade() -> None:
    op.create_table(
        "counters",
        sa.Column("id", sa.Integer, primary_key=True, autoincrement=False),
        *_required(sa.BigInteger, "tick", "revision", "trainings"),
        sa.Column("training_seconds", sa.Double, nullable=False),
    )
    op.execute("INSERT INTO counters VALUES (1, 0, 0, 0, 0)")
    op.create_table(
        "models",
        sa.Column("name", sa.Text, primary_key=True),
        *_required(sa.Integer, "last_version"),
    )
    op.create_table(
        "versions",
        sa.Column("model", sa.Text, sa.ForeignKey("models.name"), primary_key=True),
        sa.Column("number", sa.Integer, primary_key=True),
        sa.Column("replaced", sa.Integer),
        *(sa.Column(name, sa.JSON, nullable=False) for name in ("summary", "document")),
        sa.Column("bundle", sa.LargeBinary, nullable=False),
    )
    op.create_table(
        "aliases",
        *(sa.Column(name, sa.Text, primary_key=True) for name in ("model", "name")),
        *_required(sa.Integer, "version"),
        *_required(sa.BigInteger, "tick"),
        sa.ForeignKeyConstraint(["model", "version"], ["versions.model", "versions.number"]),
    )
    op.create_table(
        "jobs",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("tick", sa.BigInteger, nullable=False, unique=True),
        sa.Column("status", sa.Text, nullable=False, index=True),
        sa.Column("idempotency_key", sa.Text, unique=True),
        *(sa.Column(name, sa.Text) for name in ("model", "request_digest")),
        *_required(sa.Integer, "turn", "crashes"),
        *_required(sa.BigInteger, "beats"),
        sa.Column("created_at", sa.Double, nullable=False),
        sa.Column("finished_at", sa.Double, index=True),
        *(sa.Column(name, sa.JSON) for name in ("source", "progress", "error", "result")),
    )
    op.create_table(
        "uploads",
        sa.Column("job", sa.Text, primary_key=True),
        sa.Column("part", sa.Integer, primary_key=True),
        sa.Column("data", sa.LargeBinary, nullable=False),
    )
