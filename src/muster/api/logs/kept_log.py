"""The object that holds the end of every log of one attempt, and what has to give way in it."""

import base64
import zlib
from collections.abc import Iterable, Sequence

import msgspec

from muster import keys
from muster.api.k8s.meta import Column, Json, Object, OwnerReference
from muster.api.logs.container_log import KEPT_PER_RUN, ContainerLog, last_stamp

PER_ATTEMPT = 512 * 2**10  # bytes of `data`
MOST_RUNS = 4000  # of one attempt; even with no text, many more would not fit
FIRST_FAILURES = 4  # Kubernetes dates an exit to the second, so the first may be any of several
_MOST_TEXT = 4 * 2**20  # before compression, which bounds the time and the memory that it takes
_MOST_UNPACKED = 2 * _MOST_TEXT
OVERHEAD = 2**10  # about what etcd stores of an object besides its `data`


class KeptLog(Object):
    API_VERSION = "muster.local/v1"
    KIND = "KeptLog"
    PLURAL = "keptlogs"
    VERSIONS = ("v1",)
    COLUMNS = (
        Column("Job", ".metadata.ownerReferences[0].name"),
        Column("Attempt", f".metadata.annotations.{keys.ATTEMPT}"),
        Column("Bytes", f".metadata.annotations.{keys.KEPT_BYTES}"),
        Column("Age", ".metadata.creationTimestamp", "date"),
    )

    data: str = ""  # a list of `ContainerLog`: MessagePack, then zlib, then base64

    @property
    def job_uid(self) -> str:
        return self.metadata.labels.get(keys.JOB_UID, "")

    @property
    def size(self) -> int:
        """Known from its metadata alone."""
        stated = self.metadata.annotations.get(keys.KEPT_BYTES, "")
        return OVERHEAD + (int(stated) if stated.isdecimal() and len(stated) < 10 else 0)

    def logs(self) -> list[ContainerLog]:
        """Empty if it is damaged. It cannot speak for another job or namespace than its own."""
        try:
            packed = zlib.decompressobj().decompress(base64.b64decode(self.data), _MOST_UNPACKED)
            logs = msgspec.msgpack.decode(packed, type=list[ContainerLog])
        except (ValueError, zlib.error, msgspec.DecodeError, RecursionError):
            return []
        own = self.metadata.namespace, self.job_uid
        return [log for log in logs if (log.namespace, log.job_uid) == own]


def name_of(job_uid: str, attempt: int) -> str:
    return f"{job_uid}-{attempt}"


def manifest(
    namespace: str,
    job: OwnerReference,
    attempt: int,
    data: str,
    resource_version: str = "",
    job_uid: str = "",
) -> Json:
    """`job_uid` is for a job that has no object, so that `job` only stands for it."""
    job_uid = job_uid or job.uid
    metadata = {
        "name": name_of(job_uid, attempt),
        "namespace": namespace,
        "labels": {keys.JOB_UID: job_uid},
        "annotations": {keys.ATTEMPT: str(attempt), keys.KEPT_BYTES: str(len(data))},
        "ownerReferences": [job],
        **({"resourceVersion": resource_version} if resource_version else {}),
    }
    kind = {"apiVersion": KeptLog.API_VERSION, "kind": KeptLog.KIND}
    return kind | {"metadata": metadata, "data": data}


def merged(stored: Iterable[ContainerLog], new: Iterable[ContainerLog]) -> list[ContainerLog]:
    """One log for each run. A final one stays as it is, however much of it has had to give way."""
    logs = {log.id: log for log in stored}
    for log in new:
        if (old := logs.get(log.id)) is None or (not old.final and log.supersedes(old)):
            logs[log.id] = log
    return list(logs.values())


def pack(logs: Sequence[ContainerLog]) -> str:
    """The `data` for these. All but the first failures are shortened alike until it fits."""
    failures = sorted((log for log in logs if log.failed), key=_cause_first)[:FIRST_FAILURES]
    first = [log.last_bytes(KEPT_PER_RUN) for log in failures]
    spared = {log.id for log in first}
    others = sorted((log for log in logs if log.id not in spared), key=lambda log: -log.started_at)
    others = others[: MOST_RUNS - len(first)]
    share = min(KEPT_PER_RUN, _MOST_TEXT // max(len(others), 1))
    while True:
        others = [log.last_bytes(share) for log in others]
        data = base64.b64encode(zlib.compress(msgspec.msgpack.encode(first + others))).decode()
        if len(data) <= PER_ATTEMPT:
            return data
        if longest := max(len(log.text) for log in others):
            share = int(longest * 0.9 * PER_ATTEMPT / len(data))
        else:
            others = others[: len(others) // 2]


def _cause_first(log: ContainerLog) -> tuple[float, bool, bytes]:
    """A rank that has merely lost a peer tends to exit with 1, and to write its last line later."""
    return log.ended_at or 0.0, log.exit_code == 1, last_stamp(log.text)
