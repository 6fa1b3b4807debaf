"""Mark the jobs that may overtake others, and leave the count of tries to the queue."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column(
        "jobs", sa.Column("is_quick", sa.Boolean, nullable=False, server_default=sa.false())
    )
    op.drop_column("jobs", "crashes")
    op.execute("UPDATE jobs SET status = 'queued', turn = turn + 1 WHERE status = 'running'")
