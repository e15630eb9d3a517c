"""The history's questions and its logs, for any replica and any event loop."""

import logging
import time
from collections.abc import Callable, Collection, Sequence

from muster.api.k8s.meta import Object
from muster.api.kueue.grants import SYSTEM_NAMESPACE
from muster.api.logs.container_log import ContainerLog, RunId
from muster.history.database import listing, logs
from muster.history.database.engine import Database
from muster.history.database.usage import add_up
from muster.history.errors import Rejected, Unavailable
from muster.history.records import JobFilter, JobPage, JobRecord, Usage, UsagePoint, UsageQuery
from muster.history.usage import Sums
from muster.kube.client import Client
from muster.kube.resource import NAMESPACES, Key

log = logging.getLogger(__name__)

MOST_PODS = 5000  # in one query, since each is a parameter of it


class Store:
    """Each method raises `Unavailable` while the database is, and `BadField` for a bad question."""

    def __init__(self, database: Database, clock: Callable[[], float] = time.time) -> None:
        self._database = database
        self._clock = clock

    async def identify_cluster(self, client: Client) -> None:
        """For a replica that has never led. The leader learns it from its informer."""
        if not self._database.cluster:
            system = await client.get(NAMESPACES, Key("", SYSTEM_NAMESPACE), Object)
            self._database.cluster = system.metadata.uid

    async def jobs(self, wanted: JobFilter) -> JobPage:
        return await self._database.read(lambda db: listing.find_jobs(db, wanted, self._clock()))

    async def job(self, wanted: JobFilter) -> JobRecord | None:
        """The latest job that matches, such as by name or by UID. It has its manifest."""
        return await self._database.read(lambda db: listing.find_job(db, wanted, self._clock()))

    async def usage(self, query: UsageQuery) -> list[Usage]:
        """The largest first. One that was charged no GPU is left out."""
        sums = Sums(query, self._clock())
        return await self._database.read(lambda db: add_up(db, query, sums).totals())

    async def usage_series(self, query: UsageQuery, step: int) -> list[UsagePoint]:
        """In buckets of `step` seconds, counted from the epoch. Whole hours are the fastest."""
        sums = Sums(query, self._clock(), step)
        return await self._database.read(lambda db: add_up(db, query, sums).series())

    async def logs(self, namespace: str, job_uid: str) -> list[ContainerLog]:
        """Those of all the job's attempts, without their texts."""
        return await self._database.read(lambda db: logs.list_logs(db, namespace, job_uid))

    async def log(self, namespace: str, job_uid: str, run: RunId) -> ContainerLog | None:
        return await self._database.read(lambda db: logs.read_log(db, namespace, job_uid, run))

    async def final_logs(self, pod_uids: Collection[str]) -> set[RunId]:
        pods = list(pod_uids)
        parts = [pods[start : start + MOST_PODS] for start in range(0, len(pods), MOST_PODS)]
        return await self._database.read(
            lambda db: {run for part in parts for run in logs.final_logs(db, part)}
        )

    async def store_logs(self, offered: Sequence[ContainerLog]) -> None:
        """If the fault is in a log and not in the database, all the others are still stored."""
        try:
            await self._database.write(lambda db: logs.store_logs(db, offered, self._clock()))
        except Exception as error:
            if isinstance(error, Unavailable) and not isinstance(error, Rejected):
                raise
            if len(offered) == 1:
                log.exception("the history cannot keep the log of pod %s", offered[0].pod)
            else:
                for each in offered:
                    await self.store_logs([each])
