"""Writing the ends of logs into KeptLogs, one for each attempt, and deleting those in excess."""

import asyncio
import contextlib
import logging
from typing import NamedTuple

from muster import keys
from muster.api.k8s.meta import OwnerReference
from muster.api.logs import kept_log, retention
from muster.api.logs.container_log import KEPT_PER_RUN, ContainerLog
from muster.api.logs.kept_log import KeptLog
from muster.controller.state.manager import Manager
from muster.kube.client import ONLY_METADATA, Query
from muster.kube.errors import Conflict, Forbidden, Invalid, NotFound
from muster.kube.informer import key_of
from muster.kube.resource import Key, resource_of
from muster.kube.workqueue import WorkQueue

log = logging.getLogger(__name__)

KEPT_LOGS = resource_of(KeptLog)
SETTLE = 0.5  # seconds in which the ranks of an attempt are collected into one write
MOST_WAITING = 64 * 2**20  # bytes
WORTH_A_THREAD = 16  # logs to compress


class _Attempt(NamedTuple):
    namespace: str
    job_uid: str
    number: int

    def __str__(self) -> str:
        return f"keeping the logs of attempt {self.number} of {self.namespace}/{self.job_uid}"


class ClusterWriter:
    """KeptLogs have no informer, which would hold all their text in memory."""

    def __init__(self, manager: Manager) -> None:
        self._client = manager.client
        self._informers = manager.informers
        self._waiting: dict[_Attempt, list[ContainerLog]] = {}
        self._waiting_bytes = 0
        self._room = 0  # at least this much can be written before the cluster has too much
        self._pruning = asyncio.Lock()
        self._work = WorkQueue[_Attempt](
            workers=4,
            low_priority_workers=4,
            throttle=manager.throttle,
            namespace_of=lambda attempt: attempt.namespace,
        )
        manager.add_controller(self._work, self._reconcile)

    def add(self, new: ContainerLog) -> None:
        # While writes fail, ever less of each log is held, so that all of them still get a place.
        new = new.last_bytes(min(KEPT_PER_RUN, (MOST_WAITING - self._waiting_bytes) // 256))
        attempt = _Attempt(new.namespace, new.job_uid, new.attempt)
        self._waiting.setdefault(attempt, []).append(new)
        self._waiting_bytes += len(new.text)
        self._work.add_after(attempt, SETTLE, low_priority=True)

    async def _reconcile(self, attempt: _Attempt) -> None:
        if not (logs := list(self._waiting.get(attempt, ()))):
            return
        try:
            if job := self._informers.job(attempt.job_uid):
                await self._write(attempt, job.reference(), logs)
        except (Forbidden, Invalid) as error:
            log.warning("%s is refused: %s", attempt, error)
        self._waiting_bytes -= sum(len(each.text) for each in logs)
        del self._waiting[attempt][: len(logs)]
        if not self._waiting[attempt]:
            del self._waiting[attempt]

    async def _write(self, attempt: _Attempt, job: OwnerReference, new: list[ContainerLog]) -> None:
        key, stored = (
            Key(attempt.namespace, kept_log.name_of(attempt.job_uid, attempt.number)),
            KeptLog(),
        )
        with contextlib.suppress(NotFound):
            stored = await self._client.get(KEPT_LOGS, key, KeptLog)
        if (logs := kept_log.merged(old := stored.logs(), new)) == old:
            return
        is_large = len(logs) >= WORTH_A_THREAD
        data = await asyncio.to_thread(kept_log.pack, logs) if is_large else kept_log.pack(logs)
        if data == stored.data:
            return
        version = stored.metadata.resource_version
        body = kept_log.manifest(key.namespace, job, attempt.number, data, version, attempt.job_uid)
        if version:
            await self._client.replace(KEPT_LOGS, key, body)
        else:
            await self._client.create(KEPT_LOGS, key.namespace, body)
        self._room -= kept_log.OVERHEAD + len(data) - (stored.size if version else 0)
        if attempt.number * (kept_log.OVERHEAD + kept_log.PER_ATTEMPT) > retention.PER_JOB:
            of_job = {"labelSelector": f"{keys.JOB_UID}={attempt.job_uid}"}
            await self._prune(retention.PER_JOB, key.namespace, of_job)
        if self._room < 0 and not self._pruning.locked():
            async with self._pruning:
                self._room = 0  # what is written meanwhile may be missing from the list
                left = await self._prune(retention.PER_CLUSTER * 9 // 10)
                self._room += retention.PER_CLUSTER - left

    async def _prune(self, most: int, namespace: str = "", query: Query | None = None) -> int:
        """Returns the size of those that are left."""
        pages = self._client.pages(KEPT_LOGS, KeptLog, namespace, query, accept=ONLY_METADATA)
        kept = [each async for page in pages for each in page.items or ()]
        for each in (excess := retention.excess(kept, most)):
            with contextlib.suppress(NotFound, Conflict):
                await self._client.delete(KEPT_LOGS, key_of(each), uid=each.metadata.uid)
        return sum(each.size for each in kept) - sum(each.size for each in excess)
