"""Merging changes into the stored jobs. The caller holds the writers' lock."""

import zlib
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import msgspec
from sqlalchemy import Connection, Table, delete, insert, select

from muster import nesting
from muster.api.k8s.meta import Json, seconds
from muster.history.changes import Change, Entry, Wait, merge, vanished
from muster.history.database import dialects
from muster.history.database.schema import as_key, jobs, manifests, progress, records
from muster.history.database.usage import replace_charges
from muster.history.records import JobRecord
from muster.history.usage import charges_of

_decode_record = msgspec.json.Decoder(JobRecord).decode


def entry_from(body: str, wait: str, wait_since: float) -> Entry:
    return Entry(_decode_record(body), Wait(wait, wait_since))


def apply_changes(connection: Connection, changes: Sequence[Change]) -> None:
    stored = _entries(connection, {change.record.job.uid for change in changes})
    merged, versions, bodies = dict(stored), {}, {}
    for change in changes:
        uid = change.record.job.uid
        merged[uid], versions[uid] = merge(merged.get(uid), change), change.version
        if change.manifest and (body := _without_status(change.manifest)):
            bodies[uid] = zlib.compress(body, 1)
    _save(connection, stored, merged, versions)
    upsert(connection, manifests, [{"uid": uid, "body": body} for uid, body in bodies.items()])


def close_vanished(connection: Connection, uids: Collection[str], last_seen: float) -> None:
    stored = _entries(connection, uids)
    closed = {uid: vanished(entry, last_seen) for uid, entry in stored.items()}
    _save(connection, stored, closed, dict.fromkeys(closed))


def mirrored(connection: Connection) -> dict[str, tuple[str, bool]]:
    """Each job last seen in the cluster: its version, and whether it has a manifest."""
    found = select(jobs.c.uid, jobs.c.version, manifests.c.uid.is_not(None))
    found = found.outerjoin(manifests, manifests.c.uid == jobs.c.uid)
    rows = connection.execute(found.where(jobs.c.version.is_not(None)))
    return {uid: (version, bool(has_manifest)) for uid, version, has_manifest in rows}


def synced_at(connection: Connection) -> float:
    return connection.scalar(select(progress.c.synced_at)) or 0.0


def set_synced_at(connection: Connection, at: float) -> None:
    connection.execute(delete(progress))
    connection.execute(insert(progress), {"synced_at": at})


def upsert(connection: Connection, table: Table, rows: Sequence[Mapping[str, Any]]) -> None:
    if rows:
        adding = dialects.insert(connection, table)
        others = {each.name: adding.excluded[each.name] for each in table.c if not each.primary_key}
        statement = adding.on_conflict_do_update(index_elements=table.primary_key, set_=others)
        connection.execute(statement, rows)


def _entries(connection: Connection, uids: Iterable[str]) -> dict[str, Entry]:
    rows = connection.execute(select(records).where(records.c.uid.in_(uids)))
    return {uid: entry_from(*rest) for uid, *rest in rows}


def _save(
    connection: Connection,
    old: Mapping[str, Entry],
    new: Mapping[str, Entry],
    versions: Mapping[str, str | None],
) -> None:
    upsert(connection, jobs, [_job_row(each.record, versions[uid]) for uid, each in new.items()])
    changed = {uid: entry for uid, entry in new.items() if entry != old.get(uid)}
    upsert(connection, records, [_record_row(entry) for entry in changed.values()])
    after = {uid: charges_of(entry.record) for uid, entry in changed.items()}
    before = {uid: charges_of(old[uid].record) if uid in old else [] for uid in changed}
    for uid, charges in before.items():  # an attempt that the record has dropped stays charged
        first = changed[uid].record.attempts[0].number if charges else 0
        before[uid] = [each for each in charges if each.attempt >= first]
    replace_charges(connection, before, after)


def _job_row(record: JobRecord, version: str | None) -> Json:
    job = record.job
    return {
        "uid": job.uid,
        "namespace": as_key(job.namespace),
        "name": as_key(job.name),
        "user_name": as_key(job.user or ""),
        "local_queue": as_key(job.queue or ""),
        "cluster_queue": as_key(record.cluster_queue),
        "state": job.state.value,
        "created_at": seconds(job.created_at),
        "ended_at": seconds(record.ended_at) or None,
        "deleted_at": seconds(record.deleted_at) or None,
        "version": version,
    }


def _record_row(entry: Entry) -> Json:
    record, (wait, since) = entry
    body = msgspec.json.encode(record).decode()  # JSON escapes a NUL, which PostgreSQL refuses
    return {"uid": record.job.uid, "body": body, "wait": as_key(wait), "wait_since": since}


def _without_status(manifest: bytes) -> bytes | None:
    """None for one that cannot be read, since its job is still worth recording."""
    if nesting.is_too_deep(manifest):
        return None
    try:
        body = msgspec.json.decode(manifest, type=Json)
    except (msgspec.DecodeError, UnicodeError):
        return None
    body.pop("status", None)
    body.get("metadata", {}).pop("managedFields", None)
    return msgspec.json.encode(body)
