"""Note when a model was deleted, and clear the job results that earlier deletions left behind."""

import sqlalchemy as sa
from alembic import op

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    op.add_column("models", sa.Column("deleted_tick", sa.BigInteger))
    connection = op.get_bind()
    stored = set(map(tuple, connection.execute(sa.text("SELECT model, number FROM versions"))))
    results = sa.text("SELECT id, result FROM jobs WHERE status = 'succeeded'")
    orphans = [
        {"id": job}
        for job, result in connection.execute(results.columns(result=sa.JSON))
        if (result["model"], result["version"]) not in stored
    ]
    if orphans:
        connection.execute(sa.text("UPDATE jobs SET result = NULL WHERE id = :id"), orphans)
    op.execute(
        "UPDATE jobs SET error = NULL"
        " WHERE model IN (SELECT name FROM models EXCEPT SELECT model FROM versions)"
    )
