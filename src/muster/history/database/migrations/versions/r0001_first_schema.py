"""The first schema."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None


def upgrade() -> None:
    op.create_table(
        "charges",
        sa.Column("uid", sa.Text(), nullable=False),
        sa.Column("attempt", sa.Integer(), nullable=False),
        sa.Column("day", sa.Double(), nullable=True),
        sa.Column("cluster_queue", sa.Text(), nullable=False),
        sa.Column("namespace", sa.Text(), nullable=False),
        sa.Column("user_name", sa.Text(), nullable=False),
        sa.Column("kind", sa.Text(), nullable=False),
        sa.Column("gpus", sa.Double(), nullable=False),
        sa.Column("began_at", sa.Double(), nullable=False),
        sa.Column("ended_at", sa.Double(), nullable=True),
    )
    op.create_index("charges_by_day", "charges", ["day", "ended_at", "began_at"])
    op.create_index("charges_by_job", "charges", ["uid"])
    op.create_table("cluster", sa.Column("uid", sa.Text(), nullable=False))
    op.create_table(
        "jobs",
        sa.Column("uid", sa.Text(), nullable=False),
        sa.Column("namespace", sa.Text(), nullable=False),
        sa.Column("name", sa.Text(), nullable=False),
        sa.Column("user_name", sa.Text(), nullable=False),
        sa.Column("local_queue", sa.Text(), nullable=False),
        sa.Column("cluster_queue", sa.Text(), nullable=False),
        sa.Column("state", sa.Text(), nullable=False),
        sa.Column("created_at", sa.Double(), nullable=False),
        sa.Column("ended_at", sa.Double(), nullable=True),
        sa.Column("deleted_at", sa.Double(), nullable=True),
        sa.Column("version", sa.Text(), nullable=True),
        sa.PrimaryKeyConstraint("uid"),
    )
    op.create_index(
        "jobs_by_age",
        "jobs",
        ["created_at", "uid", "ended_at", "name", "local_queue", "cluster_queue"],
    )
    op.create_index("jobs_by_deletion", "jobs", ["deleted_at"])
    op.create_index("jobs_by_name", "jobs", ["name", "namespace", "created_at"])
    op.create_index("jobs_by_namespace", "jobs", ["namespace", "created_at"])
    op.create_index("jobs_by_state", "jobs", ["state", "created_at"])
    op.create_index("jobs_by_user", "jobs", ["user_name", "created_at"])
    op.create_index(
        "jobs_in_cluster",
        "jobs",
        ["uid", "version"],
        postgresql_where=sa.text("version IS NOT NULL"),
        sqlite_where=sa.text("version IS NOT NULL"),
    )
    op.create_table(
        "logs",
        sa.Column("pod_uid", sa.Text(), nullable=False),
        sa.Column("container", sa.Text(), nullable=False),
        sa.Column("run", sa.Integer(), nullable=False),
        sa.Column("uid", sa.Text(), nullable=False),
        sa.Column("namespace", sa.Text(), nullable=False),
        sa.Column("final", sa.Boolean(), nullable=False),
        sa.Column("written_at", sa.Double(), nullable=False),
        sa.Column("about", sa.Text(), nullable=False),
        sa.Column("text", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("pod_uid", "container", "run"),
    )
    op.create_index("logs_by_age", "logs", ["written_at"])
    op.create_index("logs_by_job", "logs", ["uid"])
    op.create_table(
        "manifests",
        sa.Column("uid", sa.Text(), nullable=False),
        sa.Column("body", sa.LargeBinary(), nullable=False),
        sa.PrimaryKeyConstraint("uid"),
    )
    op.create_table("progress", sa.Column("synced_at", sa.Double(), nullable=False))
    op.create_table(
        "records",
        sa.Column("uid", sa.Text(), nullable=False),
        sa.Column("body", sa.Text(), nullable=False),
        sa.Column("wait", sa.Text(), nullable=False),
        sa.Column("wait_since", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("uid"),
    )
    op.create_table(
        "rollups",
        sa.Column("width", sa.Integer(), nullable=False),
        sa.Column("began_at", sa.Double(), nullable=False),
        sa.Column("cluster_queue", sa.Text(), nullable=False),
        sa.Column("namespace", sa.Text(), nullable=False),
        sa.Column("user_name", sa.Text(), nullable=False),
        sa.Column("useful", sa.Double(), nullable=False),
        sa.Column("starting", sa.Double(), nullable=False),
        sa.Column("lost", sa.Double(), nullable=False),
        sa.Column("idle", sa.Double(), nullable=False),
        sa.PrimaryKeyConstraint("width", "began_at", "cluster_queue", "namespace", "user_name"),
        sqlite_with_rowid=False,
    )
