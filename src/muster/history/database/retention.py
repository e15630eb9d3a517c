"""Deleting what is older than the retention, a bounded part in each transaction."""

from sqlalchemy import ColumnElement, Connection, delete, exists, select, tuple_

from muster.history.database.schema import charges, jobs, logs, manifests, records, rollups
from muster.history.database.usage import DAY, WIDTHS

BATCH = 500


def prune(connection: Connection, before: float, batch: int = BATCH) -> bool:
    """Returns whether there may be more. A job in the cluster stays, with its logs."""
    return _prune_jobs(connection, before, batch) or _prune_usage(connection, before, batch)


def _prune_jobs(connection: Connection, before: float, batch: int) -> bool:
    old = select(jobs.c.uid).where(jobs.c.deleted_at < before, jobs.c.version.is_(None))
    uids = connection.scalars(old.order_by(jobs.c.deleted_at).limit(batch)).all()
    if uids:
        if _delete_logs(connection, logs.c.uid.in_(uids), batch) < batch:
            for table in (jobs, records, manifests):
                connection.execute(delete(table).where(table.c.uid.in_(uids)))
        return True
    has_job = exists().where(jobs.c.uid == logs.c.uid)
    return bool(_delete_logs(connection, (logs.c.written_at < before) & ~has_job, batch))


def _delete_logs(connection: Connection, which: ColumnElement[bool], batch: int) -> int:
    some = select(*logs.primary_key).where(which).limit(batch)
    return connection.execute(delete(logs).where(tuple_(*logs.primary_key).in_(some))).rowcount


def _prune_usage(connection: Connection, before: float, batch: int) -> bool:
    """Usage goes by whole days, whichever job it was charged to."""
    midnight = before // DAY * DAY
    old = charges.c.day < midnight
    some = select(charges.c.uid).where(old).limit(batch)
    if connection.execute(delete(charges).where(charges.c.uid.in_(some), old)).rowcount:
        return True
    expired = rollups.c.width.in_(WIDTHS), rollups.c.began_at < midnight
    keys = select(*rollups.primary_key).where(*expired).limit(batch)
    outdated = delete(rollups).where(*expired, tuple_(*rollups.primary_key).in_(keys))
    return bool(connection.execute(outdated).rowcount)
