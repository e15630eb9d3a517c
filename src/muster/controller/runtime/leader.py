"""What a replica does while it leads: it runs one leader session after another."""

import asyncio
import logging
import time
from typing import NoReturn

from muster.controller.config import Settings
from muster.controller.runtime.extension import Extension
from muster.controller.runtime.session import LeaderSession
from muster.controller.state import discovery
from muster.controller.state.dry_runs import DryRuns
from muster.controller.state.informers import Informers
from muster.controller.state.manager import Manager
from muster.controller.state.node_pools import NodePools
from muster.controller.state.quarantine import Quarantine
from muster.core.scheduler.errors import SchedulingError
from muster.integrations.batch import job as batch
from muster.integrations.clearml.controllers import service as clearml_service
from muster.integrations.clearml.controllers.cluster import ClusterClient
from muster.integrations.clearml.controllers.connection import Connection
from muster.integrations.clearml.settings import BridgeConfig
from muster.kube.client import Client

log = logging.getLogger(__name__)


class Leader:
    """It starts no thread, and belongs to no event loop between two calls of `lead`."""

    def __init__(
        self,
        settings: Settings,
        clearml: tuple[BridgeConfig, Connection] | None = None,
        extension: Extension | None = None,
    ) -> None:
        self.session: LeaderSession | None = None  # from when the cluster has been read
        self._settings = settings
        self._clearml = clearml
        self.extension = extension
        self._quarantine = Quarantine()

    async def lead(self, client: Client) -> NoReturn:
        """A gang that makes the scheduler raise is quarantined, so that it holds up no other."""
        while True:
            try:
                await self._run_session(client)
            except* SchedulingError as errors:
                log.exception("starting over without the job that this is about")
                for uid in _uids(errors):
                    self._quarantine.add(uid, time.time())
            except* discovery.Changed:
                log.info("starting over, since a CRD has come, gone or changed hands")

    async def _run_session(self, client: Client) -> NoReturn:
        """Each session starts from nothing, since another leader may have written anything."""
        try:
            async with asyncio.TaskGroup() as tasks:
                unmanaged = await discovery.wait_for_unmanaged_kinds(client)
                tasks.create_task(discovery.watch_discovery(client, unmanaged))
                informers = Informers(self._settings, self._quarantine, unmanaged)
                node_pools = NodePools(client)
                watches, _ = await asyncio.gather(informers.load(client), node_pools.read())
                for kind in informers.unlisted:
                    tasks.create_task(discovery.watch_unlisted(client, kind))
                dry_runs = DryRuns(client, informers, time.time)
                await dry_runs.prefetch()
                log_sink = self.extension.log_sink if self.extension else None
                self.session = LeaderSession(client, informers, dry_runs, log_sink)
                if self.extension:  # the first task, so that it misses no change
                    tasks.create_task(self.extension.lead(self.session.manager))
                self.session.set_node_pools(node_pools.pools)
                tasks.create_task(node_pools.follow(self.session.set_node_pools))
                for watch in watches:
                    tasks.create_task(watch.follow())
                cluster = _cluster_for_bridge(self.session.manager)
                tasks.create_task(
                    clearml_service.serve(self._settings.clearml, self._clearml, cluster)
                )
                log.info("ready, with %d Workloads", len(informers.workloads.values()))
                await tasks.create_task(self.session.run())
        finally:
            self.session = None


def _cluster_for_bridge(manager: Manager) -> ClusterClient:
    informers = manager.informers
    return ClusterClient(
        manager.client,
        informers.of(batch.Job),
        informers.pods_by_job.__getitem__,
        informers.workloads_by_job.first,
        lambda: manager.workloads.scheduler.cache.config,
    )


def _uids(error: BaseException) -> set[str]:
    if isinstance(error, BaseExceptionGroup):
        return {uid for inner in error.exceptions for uid in _uids(inner)}
    return {error.uid} if isinstance(error, SchedulingError) else set()
