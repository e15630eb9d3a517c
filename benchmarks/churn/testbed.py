"""A real control plane, the real `muster controller`, and kubelets that only report."""

import asyncio
import contextlib
import sys
import tempfile
import time
from collections.abc import AsyncIterator, Callable, Sequence
from pathlib import Path

import aiohttp
import msgspec

from benchmarks.churn.kubelets import Kubelets, Meta
from benchmarks.churn.manifests import KUEUE
from muster.install.crds import install_crds
from muster.kube import kubeconfig
from muster.kube.client import Client
from muster.kube.informer import Informer
from muster.kube.resource import Json, Key, Resource
from muster.kube.watch import Watch
from muster.local import binaries
from muster.local.child import Child
from muster.local.control_plane import Component, ControlPlane
from muster.local.ports import Port

MUSTER = (sys.executable, "-m", "muster")
TIMEOUT = 240.0
_FLAGS = {
    Component.API_SERVER: ["--disable-admission-plugins=TaintNodesByCondition"],
    Component.CONTROLLER_MANAGER: ["--controllers=-node-lifecycle-controller"],
}


class _Owner(msgspec.Struct):
    name: str


class _WorkloadMeta(Meta):
    owner_references: tuple[_Owner, ...] = ()


class Workload(msgspec.Struct):
    metadata: _WorkloadMeta
    status: Json = {}

    @property
    def job(self) -> str | None:
        return next((owner.name for owner in self.metadata.owner_references), None)

    def reason(self, condition: str) -> str:
        """Empty unless the condition is true."""
        true = (c for c in self.status.get("conditions", ()) if c["status"] == "True")
        return next((c["reason"] for c in true if c["type"] == condition), "")


class Testbed:
    def __init__(self, plane: ControlPlane, client: Client) -> None:
        self.plane, self.client = plane, client
        self.kubelets = Kubelets(client)
        self.workloads = Informer(
            Resource(KUEUE, "workloads"), msgspec.json.Decoder(Workload).decode
        )
        self._by_job = self.workloads.index(lambda workload: workload.job)
        self._port = Port()
        flags = [f"--kubeconfig={plane.kubeconfig}", f"--listen={self._port}"]
        log = plane.folder / "logs" / "controller.log"
        self.controller = Child("muster", [*MUSTER, "controller", *flags], log)

    def workload(self, job: str) -> Workload | None:
        return self._by_job.first(job)

    def outcome(self, job: str) -> str:
        workload = self.workload(job)
        return workload.reason("Finished") if workload else ""

    async def create(self, *bodies: Json) -> None:
        for body in bodies:
            resource, key = _address(body)
            await self.client.create(resource, key.namespace, body)

    async def delete(self, *bodies: Json) -> None:
        for body in bodies:
            await self.client.delete(*_address(body))

    async def get(self, path: str) -> str:
        """The body of the controller's reply to a GET; empty if it does not answer."""
        with contextlib.suppress(aiohttp.ClientError):
            async with aiohttp.request("GET", f"http://{self._port}/{path}") as reply:
                return await reply.text()
        return ""

    async def is_ready(self) -> bool:
        return "muster_leader 1" in await self.get("metrics") and await self.get("readyz") == "ok"


async def eventually(test: Callable[[], object]) -> bool:
    deadline = time.monotonic() + TIMEOUT
    while not test() and time.monotonic() < deadline:  # noqa: ASYNC110
        await asyncio.sleep(0.2)
    return bool(test())


@contextlib.asynccontextmanager
async def running(etcd_flags: Sequence[str] = ()) -> AsyncIterator[Testbed]:
    first, flags = (Component.ETCD, Component.API_SERVER), {Component.ETCD: etcd_flags, **_FLAGS}
    with tempfile.TemporaryDirectory(prefix="churn-") as folder:
        async with (
            ControlPlane(Path(folder), binaries.ensure(), components=first, flags=flags) as plane,
            Client(kubeconfig.load([plane.kubeconfig]), timeout=120) as client,
            asyncio.TaskGroup() as tasks,
        ):
            await install_crds(client)
            # Started last, so that the garbage collector knows the CRDs from the outset.
            await plane.start_component(Component.CONTROLLER_MANAGER, Component.SCHEDULER)
            testbed = Testbed(plane, client)
            background = [
                tasks.create_task(Watch(client, testbed.workloads).follow()),
                tasks.create_task(Watch(client, testbed.kubelets.pods).follow()),
                tasks.create_task(testbed.kubelets.work.run(testbed.kubelets.sync_pod)),
            ]
            testbed.controller.start()
            try:
                await plane.until(testbed.is_ready, testbed.controller)
                yield testbed
            finally:
                await testbed.controller.stop()
                for task in background:
                    task.cancel()


def _address(body: Json) -> tuple[Resource, Key]:
    kind, meta = body["kind"].lower(), body["metadata"]
    plural = f"{kind}es" if kind.endswith("s") else f"{kind}s"
    return Resource(body["apiVersion"], plural), Key(meta["namespace"], meta["name"])
