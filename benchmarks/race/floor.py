"""The `floor`: a controller that makes only the necessary writes, as a lower bound on cost.

For a Job those are its Workload, the admission and the start. For a gang, each pod and its binding.
"""

import argparse
import asyncio
import itertools
import sys
from collections.abc import Callable, Coroutine
from pathlib import Path
from typing import Any

import msgspec

from benchmarks.race import manifests
from benchmarks.race.manifests import FLAVOR, JOBS, KUEUE, QUEUE_LABEL, VOLCANO_JOBS, WORKLOADS
from benchmarks.race.testbed import FLOOR, NAMESPACE, changes
from benchmarks.systems import Command, install_musters_crds
from muster.kube import kubeconfig
from muster.kube.client import Client
from muster.kube.parallel import AT_ONCE, for_each_parallel
from muster.kube.resource import NODES, PODS, Json, Key, Resource


class Floor:
    name = FLOOR

    async def prepare(self, client: Client, folder: Path, settings: Json) -> list[Command]:
        await install_musters_crds(client)
        return [[sys.executable, "-m", __name__]]


async def _start(client: Client, job: Json) -> None:
    meta = job["metadata"]
    key, queue = Key(NAMESPACE, meta["name"]), meta["labels"][QUEUE_LABEL]
    kind = {"apiVersion": KUEUE, "kind": "Workload"}
    owner = {"apiVersion": JOBS.api_version, "kind": "Job", "name": key.name, "uid": meta["uid"]}
    pod_set = {"name": "main", "count": 1, "template": job["spec"]["template"]}
    workload = {
        "metadata": {"name": key.name, "ownerReferences": [owner]},
        "spec": {"queueName": queue, "podSets": [pod_set]},
    }
    await client.create(WORKLOADS, NAMESPACE, kind | workload)
    share = {"name": "main", "flavors": {"cpu": FLAVOR}, "resourceUsage": {"cpu": "1"}}
    held = {"status": "True", "lastTransitionTime": meta["creationTimestamp"], "message": ""}
    status = {
        "admission": {"clusterQueue": queue, "podSetAssignments": [share]},
        "conditions": [held | {"type": t, "reason": t} for t in ("QuotaReserved", "Admitted")],
    }
    await client.apply(WORKLOADS, key, kind | {"status": status}, "status", "kueue-admission")
    await client.patch(JOBS, key, {"spec": {"suspend": False}})


async def _bind(client: Client, job: Json) -> None:
    (task,) = job["spec"]["tasks"]
    nodes = itertools.cycle(range(len(await client.list(NODES, msgspec.Raw))))

    async def bind(rank: int) -> None:
        metadata = {"name": f"{job['metadata']['name']}-{rank}"}
        spec = task["template"]["spec"] | {"schedulerName": FLOOR}
        await client.create(PODS, NAMESPACE, {"metadata": metadata, "spec": spec})
        binding = {"metadata": metadata, "target": {"name": manifests.node_name(next(nodes))}}
        await client.write("POST", PODS.path(NAMESPACE, metadata["name"], "binding"), binding)

    await for_each_parallel(range(task["replicas"]), bind)


async def _serve(
    client: Client, resource: Resource, run: Callable[[Client, Json], Coroutine[Any, Any, None]]
) -> None:
    seen, slots = set[str](), asyncio.Semaphore(AT_ONCE)

    async def take(job: Json) -> None:
        if (uid := job["metadata"]["uid"]) not in seen:
            seen.add(uid)
            async with slots:
                await run(client, job)

    async with asyncio.TaskGroup() as tasks:
        later = await changes(client, resource, dict)
        for job in await client.list(resource, dict):
            tasks.create_task(take(job))
        async for job in later:
            tasks.create_task(take(job))


async def _main(path: Path) -> None:
    async with Client(kubeconfig.load([path]), timeout=120) as client:
        await asyncio.gather(_serve(client, JOBS, _start), _serve(client, VOLCANO_JOBS, _bind))


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--kubeconfig", type=Path, required=True)
    asyncio.run(_main(parser.parse_args().kubeconfig))
