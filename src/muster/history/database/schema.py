"""The tables. A change here needs a migration, and a test fails until the two agree.

Times are seconds since the epoch, which both databases compare and subtract alike.
"""

from sqlalchemy import (
    Boolean,
    Column,
    Double,
    Index,
    Integer,
    LargeBinary,
    MetaData,
    Table,
    Text,
    column,
)

LONGEST_KEY = 512  # bytes; PostgreSQL refuses an index entry of over 2,704

metadata = MetaData()

# Only what a listing filters by.
jobs = Table(
    "jobs",
    metadata,
    Column("uid", Text, primary_key=True),
    Column("namespace", Text, nullable=False),
    Column("name", Text, nullable=False),
    Column("user_name", Text, nullable=False),
    Column("local_queue", Text, nullable=False),
    Column("cluster_queue", Text, nullable=False),
    Column("state", Text, nullable=False),
    Column("created_at", Double, nullable=False),
    Column("ended_at", Double),
    Column("deleted_at", Double),
    Column("version", Text),  # of the objects that it mirrors; null once those are all gone
    # It has the columns that no other index serves, so that a search by them reads no rows.
    Index("jobs_by_age", "created_at", "uid", "ended_at", "name", "local_queue", "cluster_queue"),
    Index("jobs_by_namespace", "namespace", "created_at"),
    Index("jobs_by_name", "name", "namespace", "created_at"),
    Index("jobs_by_user", "user_name", "created_at"),
    Index("jobs_by_state", "state", "created_at"),
    Index("jobs_by_deletion", "deleted_at"),
    Index(
        "jobs_in_cluster",
        "uid",
        "version",
        postgresql_where=column("version").is_not(None),
        sqlite_where=column("version").is_not(None),
    ),
)

records = Table(
    "records",
    metadata,
    Column("uid", Text, primary_key=True),
    Column("body", Text, nullable=False),  # a `JobRecord` as JSON, without the manifest
    Column("wait", Text, nullable=False),  # the reason that `waits` has yet to count,
    Column("wait_since", Double, nullable=False),  # and from when
)

manifests = Table(
    "manifests",
    metadata,
    Column("uid", Text, primary_key=True),
    Column("body", LargeBinary, nullable=False),  # JSON, compressed by zlib
)

logs = Table(
    "logs",
    metadata,
    Column("pod_uid", Text, primary_key=True),
    Column("container", Text, primary_key=True),
    Column("run", Integer, primary_key=True),
    Column("uid", Text, nullable=False),  # the job's
    Column("namespace", Text, nullable=False),
    Column("final", Boolean, nullable=False),
    Column("written_at", Double, nullable=False),
    Column("about", Text, nullable=False),  # the `ContainerLog` as JSON, without the text
    Column("text", LargeBinary, nullable=False),  # compressed by zlib
    Index("logs_by_job", "uid"),
    Index("logs_by_age", "written_at"),
)

# One row for each `Charge`, cut at midnight UTC so that `day` finds all that overlap a moment.
charges = Table(
    "charges",
    metadata,
    Column("uid", Text, nullable=False),
    Column("attempt", Integer, nullable=False),
    Column("day", Double),  # null while it goes on
    Column("cluster_queue", Text, nullable=False),
    Column("namespace", Text, nullable=False),
    Column("user_name", Text, nullable=False),
    Column("kind", Text, nullable=False),
    Column("gpus", Double, nullable=False),
    Column("began_at", Double, nullable=False),
    Column("ended_at", Double),
    Index("charges_by_job", "uid"),
    Index("charges_by_day", "day", "ended_at", "began_at"),
)

# The GPU-seconds of the charges that have ended, summed by the hour and by the day.
rollups = Table(
    "rollups",
    metadata,
    Column("width", Integer, primary_key=True),
    Column("began_at", Double, primary_key=True),
    Column("cluster_queue", Text, primary_key=True),
    Column("namespace", Text, primary_key=True),
    Column("user_name", Text, primary_key=True),
    Column("useful", Double, nullable=False),
    Column("starting", Double, nullable=False),
    Column("lost", Double, nullable=False),
    Column("idle", Double, nullable=False),
    sqlite_with_rowid=False,
)

# At most one row: when the history last had all that the cluster knew.
progress = Table("progress", metadata, Column("synced_at", Double, nullable=False))

# At most one row: the cluster whose history this is, by the UID of its namespace kube-system.
cluster = Table("cluster", metadata, Column("uid", Text, nullable=False))


def as_key(text: str) -> str:
    """A user's text as an indexed column can hold it. The record's JSON keeps it whole."""
    data = text.replace("\0", "\ufffd").encode(errors="replace")
    return data[:LONGEST_KEY].decode(errors="ignore")
