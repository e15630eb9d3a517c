"""Finding jobs."""

import zlib
from collections.abc import Iterator

import msgspec
from msgspec.structs import replace
from sqlalchemy import ColumnElement, Connection, or_, select, tuple_

from muster.api.errors import BadField
from muster.api.k8s.meta import seconds
from muster.history.database import dialects
from muster.history.database.schema import as_key, jobs, manifests, records
from muster.history.database.writes import entry_from
from muster.history.records import JobFilter, JobPage, JobRecord


def find_jobs(connection: Connection, wanted: JobFilter, now: float) -> JobPage:
    """A page begins below the last job of the one before, so new jobs shift nothing."""
    found = select(jobs.c.created_at, jobs.c.uid).where(*_conditions(connection, wanted))
    found = found.order_by(jobs.c.created_at.desc(), jobs.c.uid.desc())
    rows = connection.execute(found.limit(wanted.limit + 1)).all()
    uids = [uid for _, uid in rows[: wanted.limit]]
    stored = connection.execute(select(records).where(records.c.uid.in_(uids)))
    by_uid = {uid: entry_from(*rest).as_of(now) for uid, *rest in stored}
    after = "{!r} {}".format(*rows[-2]) if len(rows) > wanted.limit else ""
    return JobPage([by_uid[uid] for uid in uids], after)


def find_job(connection: Connection, wanted: JobFilter, now: float) -> JobRecord | None:
    """The last job to match, with its manifest."""
    # A name can be used again within the second that `created_at` counts in.
    order = jobs.c.created_at.desc(), jobs.c.deleted_at.desc().nulls_first()
    latest = select(jobs.c.uid).where(*_conditions(connection, wanted)).order_by(*order).limit(1)
    if (uid := connection.scalar(latest)) is None:
        return None
    _, *stored = connection.execute(select(records).where(records.c.uid == uid)).one()
    body = connection.scalar(select(manifests.c.body).where(manifests.c.uid == uid))
    manifest = msgspec.json.decode(zlib.decompress(body)) if body else None
    return replace(entry_from(*stored).as_of(now), manifest=manifest)


def _conditions(connection: Connection, wanted: JobFilter) -> Iterator[ColumnElement[bool]]:
    if wanted.namespaces is not None:
        yield jobs.c.namespace.in_([as_key(each) for each in wanted.namespaces])
    if wanted.uid:
        yield jobs.c.uid == as_key(wanted.uid)
    if wanted.user:
        yield jobs.c.user_name == as_key(wanted.user)
    if queue := as_key(wanted.queue):
        yield or_(jobs.c.local_queue == queue, jobs.c.cluster_queue == queue)
    if wanted.states:
        yield jobs.c.state.in_([state.value for state in wanted.states])
    if name := as_key(wanted.name):
        is_glob = not set(name).isdisjoint("*?[")
        yield dialects.matches(connection, jobs.c.name, name) if is_glob else jobs.c.name == name
    if wanted.created_after:
        yield jobs.c.created_at >= seconds(wanted.created_after)
    if wanted.since:
        yield or_(jobs.c.ended_at.is_(None), jobs.c.ended_at >= seconds(wanted.since))
    if wanted.after:
        yield tuple_(jobs.c.created_at, jobs.c.uid) < _position(wanted.after)


def _position(after: str) -> tuple[float, str]:
    created, _, uid = after.partition(" ")
    try:
        return float(created), as_key(uid)
    except ValueError:
        raise BadField(f"after is {after[:60]!r}; give the `next` of the page before") from None
