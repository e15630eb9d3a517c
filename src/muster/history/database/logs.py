"""Containers' logs. One may come before its job does, or after."""

import zlib
from collections.abc import Collection, Sequence

import msgspec
from msgspec.structs import replace
from sqlalchemy import ColumnElement, Connection, delete, func, select, tuple_

from muster.api.kueue.constants import INT32_MAX
from muster.api.logs.container_log import ContainerLog, RunId
from muster.history.database.schema import as_key, logs
from muster.history.database.writes import upsert
from muster.history.log_copies import merge_log

PER_JOB = 2**30  # bytes of compressed text
OVERHEAD = 16 * 2**10  # counted for each log, which bounds their number too

_decode_log = msgspec.json.Decoder(ContainerLog).decode


def store_logs(connection: Connection, offered: Sequence[ContainerLog], now: float) -> None:
    pods = logs.c.pod_uid.in_({each.pod_uid for each in offered})
    runs = tuple_(*logs.primary_key).in_({each.id for each in offered})
    best = {each.id: each for each in _with_texts(connection, pods, runs)}
    changed = {}
    for each in offered:
        if (merged := merge_log(best.get(each.id), each)) != best.get(each.id):
            best[each.id] = changed[each.id] = merged
    rows = [
        {
            **each.id._asdict(),
            "uid": as_key(each.job_uid),
            "namespace": each.namespace,
            "final": each.final,
            "written_at": now,
            "about": msgspec.json.encode(replace(each, text=b"")).decode(),
            "text": zlib.compress(each.text, 1),
        }
        for each in changed.values()
    ]
    upsert(connection, logs, rows)
    for uid in {as_key(each.job_uid) for each in changed.values()}:
        _delete_excess(connection, uid)


def _delete_excess(connection: Connection, uid: str) -> None:
    """Those that were written first give way."""
    of_job, size = logs.c.uid == uid, func.length(logs.c.text) + OVERHEAD
    if (connection.scalar(select(func.sum(size)).where(of_job)) or 0) <= PER_JOB:
        return
    with_later = func.sum(size).over(order_by=(logs.c.written_at.desc(), *logs.primary_key))
    sized = select(*logs.primary_key, with_later.label("size")).where(of_job).subquery()
    excess = select(sized.c.pod_uid, sized.c.container, sized.c.run).where(sized.c.size > PER_JOB)
    connection.execute(delete(logs).where(tuple_(*logs.primary_key).in_(excess)))


def final_logs(connection: Connection, pod_uids: Collection[str]) -> set[RunId]:
    found = select(logs.c.pod_uid, logs.c.container, logs.c.run)
    found = found.where(logs.c.pod_uid.in_(pod_uids), logs.c.final)
    return {RunId._make(row) for row in connection.execute(found)}


def list_logs(connection: Connection, namespace: str, job_uid: str) -> list[ContainerLog]:
    found = connection.scalars(select(logs.c.about).where(*_of_job(namespace, job_uid)))
    return sorted(map(_decode_log, found), key=lambda each: (each.attempt, each.pod, each.id))


def read_log(
    connection: Connection, namespace: str, job_uid: str, run: RunId
) -> ContainerLog | None:
    which = logs.c.pod_uid == as_key(run.pod_uid), logs.c.container == as_key(run.container)
    number = logs.c.run == (run.run if 0 <= run.run <= INT32_MAX else -1)
    return next(iter(_with_texts(connection, *_of_job(namespace, job_uid), *which, number)), None)


def _of_job(namespace: str, job_uid: str) -> list[ColumnElement[bool]]:
    return [logs.c.uid == as_key(job_uid), logs.c.namespace == as_key(namespace)]


def _with_texts(connection: Connection, *conditions: ColumnElement[bool]) -> list[ContainerLog]:
    rows = connection.execute(select(logs.c.about, logs.c.text).where(*conditions))
    return [replace(_decode_log(about), text=zlib.decompress(text)) for about, text in rows]
