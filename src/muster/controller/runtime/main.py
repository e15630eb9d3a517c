"""The controller's main loop: Lease, webhook and probes. The leader runs on the decision thread."""

import asyncio
import contextlib
import logging
import math
import socket
import uuid
from collections.abc import Callable, Sequence
from functools import partial
from typing import NoReturn

import prometheus_client
from aiohttp import web

from muster.api.installation.names import LEASE
from muster.controller.aggregation.app import ApiGroup
from muster.controller.aggregation.server import AggregatedServer
from muster.controller.config import Settings
from muster.controller.http import listening
from muster.controller.metrics.collector import Metrics, Sources
from muster.controller.runtime import heartbeat
from muster.controller.runtime.decision_thread import DecisionThread
from muster.controller.runtime.extension import Extension
from muster.controller.runtime.leader import Leader
from muster.controller.state import discovery
from muster.controller.state.discovery import require_crds
from muster.controller.visibility import routes as visibility
from muster.controller.visibility.positions import Snapshot
from muster.controller.visibility.snapshots import Snapshots
from muster.controller.webhook import server as webhook_server
from muster.controller.webhook.certs import CertRotator
from muster.integrations.clearml.controllers.connection import Connection
from muster.integrations.clearml.settings import BridgeConfig
from muster.kube.client import Client
from muster.kube.errors import KubeError
from muster.kube.kubeconfig import Access
from muster.kube.lease import Election
from muster.kube.resource import Key

log = logging.getLogger(__name__)

# A command's higher threshold would keep each replaced quota tree in memory for minutes.
GC_THRESHOLD = 5_000


async def serve(
    access: Access,
    settings: Settings,
    *,
    listen: tuple[str, int] | None,
    webhook: tuple[str, int] | bool,
    leader_elect: bool,
    behind: Key | None = None,
    apis: Sequence[ApiGroup] = (),
    api_address: tuple[str, int] | None = None,
    clearml: tuple[BridgeConfig, Connection] | None = None,
    extension: Extension | None = None,
) -> None:
    """Runs until cancelled. `webhook=True` chooses an address for it.

    With `behind`, the API server calls the webhook and the `apis` through that Service.
    """
    async with (
        Client(access) as client,
        DecisionThread(access) as thread,
        contextlib.AsyncExitStack() as servers,
    ):
        await thread.run(_check_crds)  # on the thread, so that the leader finds connections open
        identity = f"{socket.gethostname()}_{uuid.uuid4()}"
        leader, duration = Leader(settings, clearml, extension), settings.lease_seconds()
        # Nothing says that the API server can reach a controller which was given none of these.
        if settings.serve_visibility_api and (behind or api_address or apis):
            snapshots = Snapshots(client, partial(_snapshot_of, leader, thread))
            servers.callback(snapshots.stop_watching)
            apis = [*apis, *visibility.api_groups(visibility.PositionCache(snapshots.take))]
        aggregated = AggregatedServer(client, apis, api_address, behind)
        await servers.enter_async_context(aggregated.serving())
        replica = _Replica(leader, thread, aggregated, identity, duration, standby=leader_elect)
        address = webhook if isinstance(webhook, tuple) else None
        if behind and address:
            serving = webhook_server.serving_behind(behind, client, address)
            replica.certs = await servers.enter_async_context(serving)
        elif webhook:
            replica.webhook = await servers.enter_async_context(
                webhook_server.serving(client, address)
            )
        if listen:
            await servers.enter_async_context(listening(replica.endpoints(), *listen))
        if not leader_elect:
            await replica.lead(client, lambda: math.inf)
        lease = Key(settings.leader_election.resource_namespace, LEASE)
        log.info("standing for the Lease %s", lease)
        election = Election(client, lease, identity, duration)
        await election.run(lambda fenced: replica.lead(fenced, election.seconds_left))


async def _snapshot_of(leader: Leader, thread: DecisionThread) -> Snapshot | None:
    return await thread.ask(lambda: leader.session.snapshot() if leader.session else None)


async def _check_crds(client: Client) -> None:
    """If both checks fail, the first one's error is raised, since it has the better advice."""
    checks = (discovery.refuse_kueues_crds(client), require_crds(client))
    for failure in await asyncio.gather(*checks, return_exceptions=True):
        if failure:
            raise failure


class _Replica:
    """One controller process: whether it leads, and what its probes and metrics say."""

    def __init__(
        self,
        leader: Leader,
        thread: DecisionThread,
        aggregated: AggregatedServer,
        identity: str,
        duration: int,
        *,
        standby: bool,
    ) -> None:
        self.webhook: webhook_server.Webhook | None = None
        self.certs: CertRotator | None = None
        self._leader = leader  # only the decision thread may read inside its session
        self._thread = thread
        self._aggregated = aggregated
        self._identity = identity
        self._duration = duration
        self._standby = self._elected = standby
        self._registered = False

    async def lead(self, client: Client, seconds_left: Callable[[], float]) -> NoReturn:
        self._standby = self._registered = False
        try:
            async with asyncio.TaskGroup() as tasks:
                tasks.create_task(self._register(client))
                tasks.create_task(self._aggregated.lead(client))
                tasks.create_task(heartbeat.renew(client, self._identity, self._duration))
                await self._thread.run(lambda own: self._leader.lead(own.fenced(seconds_left)))
        finally:
            self._standby = True

    async def _register(self, client: Client) -> None:
        if self.webhook:
            await self.webhook.register(client)
        else:
            with contextlib.suppress(KubeError):
                await webhook_server.unregister(client)
        self._registered = True

    def _ready(self) -> bool:
        if self.certs:
            # Stay ready while loading, or after a failover the Service could have no endpoint.
            return self.certs.established
        registered = self._registered and self._aggregated.settled
        return self._standby or (registered and self._leader.session is not None)

    def _metric_sources(self) -> Sources | None:
        session = self._leader.session
        return session.metric_sources() if session else None

    def endpoints(self) -> web.Application:
        registry = prometheus_client.CollectorRegistry()
        registry.register(Metrics(self._metric_sources, elected=self._elected))
        if self._leader.extension:
            registry.register(self._leader.extension.metrics)
        prometheus_client.ProcessCollector(registry=registry)

        async def healthz(_: web.Request) -> web.Response:
            return web.Response(text="ok")

        async def readyz(_: web.Request) -> web.Response:
            ready = self._ready()
            return web.Response(text="ok") if ready else web.Response(status=503, text="loading")

        async def metrics(_: web.Request) -> web.Response:
            body = await self._thread.ask(lambda: prometheus_client.generate_latest(registry))
            return web.Response(body=body, headers={"Content-Type": "text/plain; version=0.0.4"})

        app = web.Application()
        app.add_routes([web.get(f"/{each.__name__}", each) for each in (healthz, readyz, metrics)])
        return app
