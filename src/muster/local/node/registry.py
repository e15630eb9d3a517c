"""The Node objects, and the Leases which show that they are alive."""

import asyncio
import logging
import platform
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import NoReturn

from muster import keys
from muster.kube.client import Client
from muster.kube.errors import KubeError
from muster.kube.resource import LEASES, NODES, PODS, Json, Key
from muster.local.node.host import capacity
from muster.local.node.pod import GPU, Pod
from muster.local.node.status import now
from muster.local.ports import LOOPBACK
from muster.local.shape import racks
from muster.version import __version__

log = logging.getLogger(__name__)

HEARTBEAT = 10.0
_ARCH = {"x86_64": "amd64", "aarch64": "arm64"}.get(platform.machine(), platform.machine())
_TRANSIENT_TAINTS = ("node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable")
_CONDITIONS = {
    "MemoryPressure": ("False", "KubeletHasSufficientMemory"),
    "DiskPressure": ("False", "KubeletHasNoDiskPressure"),
    "PIDPressure": ("False", "KubeletHasSufficientPID"),
    "Ready": ("True", "KubeletReady"),
}


class Registry:
    def __init__(
        self,
        client: Client,
        nodes: Mapping[str, list[str]],
        version: str,
        log_port: int,
        disk: Path,
    ) -> None:
        self._client = client
        self._nodes = nodes
        self._version = version  # of Kubernetes
        self._log_port = log_port
        self._capacity = capacity(disk)

    async def register(self) -> dict[str, list[str]]:
        """Create the Nodes, and return each one's GPUs.

        Nodes that are left from an earlier, larger cluster are deleted. That would delete their
        pods and logs too, so one that has pods is kept, cordoned and without capacity.
        """
        surplus = {node["metadata"]["name"] for node in await self._list()} - self._nodes.keys()
        if surplus:
            in_use = {pod.spec.node_name for pod in await self._client.list(PODS, Pod)}
            for name in surplus - in_use:
                await self._client.delete(NODES, Key("", name))
            surplus &= in_use
        nodes = {**self._nodes, **{name: [] for name in sorted(surplus)}}
        await asyncio.gather(*(self._register(*each) for each in racks(nodes).items()))
        return nodes

    async def schedulable(self) -> bool:
        taints = (t for node in await self._list() for t in node["spec"].get("taints", ()))
        return not any(taint["key"] in _TRANSIENT_TAINTS for taint in taints)

    async def keep_alive(self) -> NoReturn:
        while True:
            await asyncio.sleep(HEARTBEAT)
            try:
                for node in await self._list():
                    name, conditions = node["metadata"]["name"], node["status"].get("conditions")
                    await self._renew(name)
                    if any(condition["status"] == "Unknown" for condition in conditions or ()):
                        await self._report(name)  # it missed heartbeats, as in a suspend
            except KubeError as error:
                log.warning("cannot renew the nodes' leases: %s", error)

    async def _list(self) -> list[Json]:
        return await self._client.list(NODES, Json, query={"labelSelector": keys.LOCAL})

    async def _register(self, name: str, rack: str) -> None:
        labels = {
            keys.LOCAL: "true",
            keys.RACK: rack,
            "kubernetes.io/hostname": name,
            "kubernetes.io/os": "linux",
            "kubernetes.io/arch": _ARCH,
        }
        node = {
            "apiVersion": "v1",
            "kind": "Node",
            "metadata": {"name": name, "labels": labels},
            "spec": {} if name in self._nodes else {"unschedulable": True},
        }
        await self._client.apply(NODES, Key("", name), node)
        await self._report(name)
        await self._renew(name)

    async def _report(self, name: str) -> None:
        gpus = len(self._nodes.get(name, ()))
        own = self._capacity if name in self._nodes else dict.fromkeys(self._capacity, "0")
        resources = {**own, GPU: str(gpus) if gpus else None}
        times = {"lastHeartbeatTime": now(), "lastTransitionTime": now()}
        status = {
            "capacity": resources,
            "allocatable": resources,
            "conditions": [
                {"type": kind, "status": holds, "reason": reason, **times}
                for kind, (holds, reason) in _CONDITIONS.items()
            ],
            "addresses": [
                {"type": "InternalIP", "address": LOOPBACK},
                {"type": "Hostname", "address": name},
            ],
            "daemonEndpoints": {"kubeletEndpoint": {"Port": self._log_port}},
            "nodeInfo": {
                "operatingSystem": "linux",
                "architecture": _ARCH,
                "kernelVersion": platform.release(),
                "kubeletVersion": f"v{self._version}",
                "containerRuntimeVersion": f"muster://{__version__}",
            },
        }
        await self._client.patch(NODES, Key("", name), {"status": status}, "status")

    async def _renew(self, name: str) -> None:
        renewed = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        lease = {
            "apiVersion": LEASES.api_version,
            "kind": "Lease",
            "metadata": {"name": name},
            "spec": {"holderIdentity": name, "leaseDurationSeconds": 40, "renewTime": renewed},
        }
        await self._client.apply(LEASES, Key("kube-node-lease", name), lease)
