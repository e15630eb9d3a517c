"""Trying each gang alone on its cluster, under one controller. The clusters go side by side."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path

from benchmarks.kueue_parity.control_plane import running
from benchmarks.kueue_parity.driver import TIMEOUT, Stalled, is_active
from benchmarks.kueue_parity.scenario import GROUP, NAMESPACE, manifest
from benchmarks.kueue_parity.workloads import WORKLOADS, Workloads, is_admitted
from benchmarks.kueue_topology.generator import GPUS, LEVELS, Cluster, Gang, Node
from benchmarks.systems import System
from muster.api.kueue.grants import SYSTEM_NAMESPACE
from muster.integrations.workload.topology import stored_assignments
from muster.kube.client import Client
from muster.kube.parallel import for_each_parallel
from muster.kube.resource import PODS, Json, Key, Resource
from muster.local.child import Child

log = logging.getLogger(__name__)

Placement = dict[str, list[str]]  # the node of each rank, by pod set; empty if it was not admitted
GPU, POOL = "nvidia.com/gpu", "example.com/pool"
SECOND_THOUGHTS = 3.0  # seconds in which a gang that was turned down may yet be admitted
_NODES, _QUEUES = Resource("v1", "nodes"), Resource(GROUP, "clusterqueues")


async def drive(system: System, clusters: Sequence[Cluster], folder: Path) -> dict[str, Placement]:
    """By the name of the gang."""
    async with running(system, folder, fair=False) as (client, child), asyncio.TaskGroup() as tasks:
        driver = _Driver(client, child)
        following = tasks.create_task(driver.workloads.follow())
        await driver.set_up(clusters)
        placements: dict[str, Placement] = {}
        for gangs in zip(*(cluster.gangs for cluster in clusters), strict=True):
            placements |= await driver.try_out(gangs)
            log.info("%s: %d gangs", system.name, len(placements))
        following.cancel()
    return placements


class _Driver:
    def __init__(self, client: Client, child: Child) -> None:
        self.workloads = Workloads(client)
        self._client, self._child = client, child

    async def set_up(self, clusters: Sequence[Cluster]) -> None:
        levels = {"levels": [{"nodeLabel": level} for level in LEVELS]}
        await self._client.create(
            Resource(GROUP, "topologies"), "", manifest("Topology", "t", levels)
        )
        for cluster in clusters:
            await for_each_parallel([(cluster.name, n) for n in cluster.nodes], self._add_node)
        for body in (body for cluster in clusters for body in _queues(cluster.name)):
            resource = Resource(GROUP, f"{body['kind'].lower()}s")
            await self._client.create(resource, body["metadata"].get("namespace", ""), body)
        await self._until(lambda: self._all_queues(is_active))

    async def try_out(self, gangs: Sequence[Gang]) -> dict[str, Placement]:
        """It leaves the clusters as it found them."""
        seen = self.workloads.informer

        async def have_answers() -> bool:
            found = (seen.get(NAMESPACE, gang.name) for gang in gangs)
            return all(each and each.status.conditions for each in found)

        await for_each_parallel(gangs, self._submit)
        await self._until(have_answers)
        await asyncio.sleep(SECOND_THOUGHTS)
        placements = {gang.name: self._placement(gang.name) for gang in gangs}
        admitted = [name for name, placement in placements.items() if placement]

        async def are_counted() -> bool:
            return sum(map(_reserving, await self._client.list(_QUEUES, dict))) >= len(admitted)

        await self._until(are_counted)
        await for_each_parallel(admitted, self.workloads.finish)
        await for_each_parallel(placements.keys() - admitted, self._withdraw)
        await self._until(lambda: self._all_queues(lambda queue: not _reserving(queue)))
        return placements

    async def _add_node(self, placed: tuple[str, Node]) -> None:
        pool, node = placed
        capacity = {GPU: GPUS, "pods": 110}
        status = {"allocatable": capacity, "conditions": [{"type": "Ready", "status": "True"}]}
        labels = {POOL: pool, **dict(zip(LEVELS, node, strict=False))}
        body = {"metadata": {"name": node.name, "labels": labels}, "status": status}
        await self._client.create(_NODES, "", body)
        if node.used:  # in any other namespace, muster would charge its GPUs to a queue
            spec = _pod_spec(node.used) | {"nodeName": node.name}
            await self._client.create(
                PODS, SYSTEM_NAMESPACE, {"metadata": {"name": node.name}, "spec": spec}
            )

    async def _submit(self, gang: Gang) -> None:
        pod_sets = [
            {"name": name, "count": size, "topologyRequest": request}
            | {"template": {"spec": _pod_spec(gpus)}}
            for name, size, gpus, request in gang.pod_sets
        ]
        spec = {"queueName": gang.name.partition("-")[0], "priority": 0, "podSets": pod_sets}
        await self._client.create(WORKLOADS, NAMESPACE, manifest("Workload", gang.name, spec))

    async def _withdraw(self, name: str) -> None:
        await self._client.delete(WORKLOADS, Key(NAMESPACE, name))

    def _placement(self, name: str) -> Placement:
        workload = self.workloads.informer.get(NAMESPACE, name)
        if not (workload and is_admitted(workload)):
            return {}
        return {
            pod_set: [host for (host,), count in assigned.read() for _ in range(count)]
            for pod_set, assigned in stored_assignments(workload).items()
        }

    async def _all_queues(self, test: Callable[[Json], bool]) -> bool:
        return all(map(test, await self._client.list(_QUEUES, dict)))

    async def _until(self, ready: Callable[[], Awaitable[bool]]) -> None:
        deadline = time.monotonic() + TIMEOUT
        while not await ready():
            if self._child.died or time.monotonic() > deadline:
                raise Stalled(f"{self._child.name} does not respond. {self._child.log_tail()}")
            await asyncio.sleep(0.5)


def _queues(name: str) -> list[Json]:
    """The quota is never short."""
    quota = {"name": name, "resources": [{"name": GPU, "nominalQuota": 10**6}]}
    groups = [{"coveredResources": [GPU], "flavors": [quota]}]
    return [
        manifest("ResourceFlavor", name, {"nodeLabels": {POOL: name}, "topologyName": "t"}),
        manifest("ClusterQueue", name, {"namespaceSelector": {}, "resourceGroups": groups}),
        manifest("LocalQueue", name, {"clusterQueue": name}),
    ]


def _pod_spec(gpus: int) -> Json:
    resources = {"requests": {GPU: gpus}, "limits": {GPU: gpus}}
    return {"containers": [{"name": "main", "image": "none", "resources": resources}]}


def _reserving(queue: Json) -> int:
    return int(queue.get("status", {}).get("reservingWorkloads", 0))
