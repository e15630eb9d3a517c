"""The controller as a process: its endpoints, its Lease, and its terms of leadership."""

import asyncio
import contextlib
import logging
import socket
import uuid
from typing import NoReturn

import prometheus_client
from aiohttp import web

from muster.clearml import service as bridge
from muster.clearml.cluster import Cluster
from muster.clearml.connection import Connection
from muster.clearml.settings import Plan
from muster.controller import served
from muster.controller import webhook as hooks
from muster.controller.install import require_crds
from muster.controller.listener import listening
from muster.controller.metrics import Metrics
from muster.controller.settings import Settings
from muster.controller.term import Term
from muster.controller.trust import Trust
from muster.controller.world import World
from muster.core.serving import Undecidable
from muster.formats import batch
from muster.formats.deploy.names import LEASE
from muster.kube.client import Client
from muster.kube.errors import KubeError
from muster.kube.kubeconfig import Access
from muster.kube.lease import Election
from muster.kube.resource import Key

log = logging.getLogger(__name__)


async def serve(
    access: Access,
    settings: Settings,
    *,
    listen: tuple[str, int] | None,
    webhook: tuple[str, int] | bool,
    leader_elect: bool,
    behind: Key | None = None,
    clearml: tuple[Plan, Connection] | None = None,
) -> None:
    """Runs until cancelled. `webhook=True` chooses an address for it.

    With `behind`, the API server calls the webhook through that Service, as it was installed to.
    """
    async with Client(access) as client, contextlib.AsyncExitStack() as servers:
        await served.refuse_kueues_ledger(client)
        await require_crds(client)
        service = _Service(settings, clearml, standby=leader_elect)
        address = webhook if isinstance(webhook, tuple) else None
        if behind and address:
            serving = hooks.serving_behind(behind, client, address)
            service.trust = await servers.enter_async_context(serving)
        elif webhook:
            service.webhook = await servers.enter_async_context(hooks.serving(client, address))
        if listen:
            await servers.enter_async_context(listening(service.endpoints(), *listen))
        if not leader_elect:
            await service.lead(client)
        lease = Key(settings.leader_election.resource_namespace, LEASE)
        identity = f"{socket.gethostname()}_{uuid.uuid4()}"
        log.info("standing for the Lease %s", lease)
        await Election(client, lease, identity, settings.lease_seconds()).run(service.lead)


def _cluster_for_bridge(client: Client, world: World) -> Cluster:
    pods_of = world.pods_by_job.__getitem__
    return Cluster(client, world.caches[batch.Job], pods_of, world.workloads_by_job.first)


def _uids(fault: BaseException) -> set[str]:
    if isinstance(fault, BaseExceptionGroup):
        return {uid for inner in fault.exceptions for uid in _uids(inner)}
    return {fault.uid} if isinstance(fault, Undecidable) else set()


class _Service:
    def __init__(
        self, settings: Settings, clearml: tuple[Plan, Connection] | None, *, standby: bool
    ) -> None:
        self.webhook: hooks.Webhook | None = None
        self.trust: Trust | None = None
        self._settings = settings
        self._clearml = clearml
        self._term: Term | None = None
        self._ready = standby
        self._set_aside: set[str] = set()

    async def lead(self, client: Client) -> NoReturn:
        """A gang that makes a decision fail is set aside, so that it holds up no other."""
        while True:
            try:
                await self._serve_term(client)
            except* Undecidable as faults:
                log.exception("starting over without the job that this is about")
                self._set_aside |= _uids(faults)
            except* served.Changed:
                log.info("starting over, with kinds that have become muster's")

    async def _serve_term(self, client: Client) -> NoReturn:
        """Each term starts from nothing, for another leader may have written anything since."""
        self._ready = False
        try:
            async with asyncio.TaskGroup() as tasks:
                registered = tasks.create_task(self._register(client))
                if alone := await served.left_alone_patiently(client):
                    tasks.create_task(served.mind(client, alone))
                world = World(self._settings, self._set_aside, alone)
                watches = await world.load(client)
                self._term = Term(client, world)
                for watch in watches:
                    tasks.create_task(watch.follow())
                running = tasks.create_task(self._term.run())
                if self._clearml:
                    tasks.create_task(
                        bridge.serve(*self._clearml, _cluster_for_bridge(client, world))
                    )
                await registered
                self._ready = True
                log.info("ready, with %d Workloads", len(world.workloads.values()))
                await running
        finally:
            self._term, self._ready = None, True

    async def _register(self, client: Client) -> None:
        if self.webhook:
            await self.webhook.register(client)
        else:
            with contextlib.suppress(KubeError):
                await hooks.unregister(client)

    def endpoints(self) -> web.Application:
        registry = prometheus_client.CollectorRegistry()
        registry.register(Metrics(lambda: self._term))
        prometheus_client.ProcessCollector(registry=registry)

        async def healthz(_: web.Request) -> web.Response:
            return web.Response(text="ok")

        async def readyz(_: web.Request) -> web.Response:
            # A new leader that left the Service while it loads would leave nobody in it.
            ready = self.trust.established if self.trust else self._ready
            return web.Response(text="ok") if ready else web.Response(status=503, text="loading")

        async def metrics(_: web.Request) -> web.Response:
            body = prometheus_client.generate_latest(registry)
            return web.Response(body=body, headers={"Content-Type": "text/plain; version=0.0.4"})

        app = web.Application()
        app.add_routes([web.get(f"/{each.__name__}", each) for each in (healthz, readyz, metrics)])
        return app
