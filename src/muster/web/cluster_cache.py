"""The dashboard's informers, and the state of its connection to the cluster."""

import asyncio
import contextlib
import time
from typing import Any, NoReturn

from msgspec import Struct

from muster.api.k8s.meta import Object, ObjectT
from muster.api.kueue.workload import Workload
from muster.controller.runtime import heartbeat
from muster.controller.state.composer import Composer
from muster.integrations.interface import GenericJob
from muster.integrations.registry import COMPOSITIONS, JOB_KINDS, PARENT_KINDS
from muster.kube.client import Client
from muster.kube.errors import Forbidden, KubeError, NotFound
from muster.kube.informer import Informer
from muster.view.visibility import KINDS, Visibility, notices
from muster.web.kind_watch import KindWatch

PROBE_EVERY = 1.5  # seconds
LONGEST_SILENCE = 5.0  # after which the cluster is out of reach, though the probe still waits
# As a share of its Lease. By then the controller has missed three renewals, and a standby is due.
CONTROLLER_OVERDUE = 0.5
CONTROLLER_UNKNOWN = "You may not read the controller's Lease, so this page cannot tell if it runs."


class ConnectionStatus(Struct, frozen=True, rename="camel"):
    cluster: str
    ready: bool  # every kind has been asked for once
    outage: str | None
    heard_at: float
    notices: list[str]
    lagging: list[str]  # why each kind that is out of date is so
    no_controller: bool


class ClusterCache:
    """With `one_namespace`, it keeps to the client's namespace even if the user may see more."""

    def __init__(self, client: Client, *, one_namespace: bool = False) -> None:
        self.client = client
        self.watches: dict[type[Object], KindWatch[Any]] = {
            k: KindWatch(k, one_namespace=one_namespace) for k in (*KINDS, *PARENT_KINDS)
        }
        self.workloads_by_job = self[Workload].index(lambda workload: workload.job_uid)
        informers = {kind: watch.informer for kind, watch in self.watches.items()}
        composer = Composer(COMPOSITIONS, informers, self.workloads_by_job, shows_adopted=True)
        composer.flush()
        self.jobs: list[Informer[GenericJob]] = [informers[kind] for kind in JOB_KINDS]
        self.jobs += composer.stores.values()
        self._one_namespace = one_namespace
        self.no_controller = False
        self._may_read_lease = True
        self._error: str | None = None
        self._heard_at = time.time()

    @property
    def outage(self) -> str | None:
        """By the wall clock, which goes on while this machine sleeps."""
        if self._error is None and time.time() - self._heard_at > LONGEST_SILENCE:
            return f"no reply from {self.client.access.server.server}"
        return self._error

    def __getitem__(self, kind: type[ObjectT]) -> Informer[ObjectT]:
        return self.watches[kind].informer

    def visibility(self, kind: type[Object]) -> Visibility:
        return self.watches[kind].visibility or Visibility.FORBIDDEN

    def connection_status(self) -> ConnectionStatus:
        access, watches = self.client.access, self.watches
        visibilities = {
            kind: watch.visibility for kind, watch in watches.items() if watch.visibility
        }
        messages = list(notices(visibilities, access.namespace, chosen=self._one_namespace))
        messages += [] if self._may_read_lease else [CONTROLLER_UNKNOWN]
        return ConnectionStatus(
            access.server.server,
            all(watch.visibility or watch.error for watch in watches.values()),
            self.outage,
            self._heard_at,
            messages,
            [f"{each.informer.resource}: {each.error}" for each in watches.values() if each.error],
            self.no_controller,
        )

    async def run(self) -> None:
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(self._probe())
            for watch in self.watches.values():
                tasks.create_task(watch.run(self.client))

    async def _probe(self) -> NoReturn:
        """Ask the API server regularly.

        Watches retry silently, so an outage would look like calm.
        """
        while True:
            try:
                await self._ask()
                self._error, self._heard_at = None, time.time()
            except KubeError as error:
                self._error = str(error)
            await asyncio.sleep(PROBE_EVERY)

    async def _ask(self) -> None:
        """Read something that is in etcd, since an API server answers much else without it."""
        try:
            self.no_controller = await heartbeat.age(self.client) > CONTROLLER_OVERDUE
            self._may_read_lease = True
        except Forbidden:
            self.no_controller = self._may_read_lease = False
            visible = [w for kind, w in self.watches.items() if not self.visibility(kind).is_hidden]
            if watch := min(visible, key=lambda each: len(each.informer.values()), default=None):
                with contextlib.suppress(Forbidden, NotFound):  # the watch will soon find the same
                    await watch.ping(self.client, watch.visibility or Visibility.CLUSTER)
