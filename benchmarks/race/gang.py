"""One large job, from its creation until its last pod is bound."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable
from contextlib import aclosing

import msgspec

from benchmarks.race import audits, manifests
from benchmarks.race.manifests import JOBS, WORKLOADS
from benchmarks.race.testbed import Result, Testbed, changes, costs
from muster.kube.informer import Envelope
from muster.kube.resource import NODES, PODS, Json

PODS_A_NODE = 5


class _Spec(msgspec.Struct, rename="camel"):
    node_name: str = ""


class _Pod(Envelope):
    spec: _Spec


async def gang(testbed: Testbed, size: int) -> Result:
    return await _run(testbed, size, manifests.volcano_job, {})


async def indexed(testbed: Testbed, size: int) -> Result:
    def job(name: str, pods: int) -> Json:
        body = manifests.job(name, "queue")
        body["spec"] |= {"parallelism": pods, "completions": pods, "completionMode": "Indexed"}
        return body

    result = await _run(testbed, size, job, {"queue": size + 1})
    stored = [await testbed.list(resource) for resource in (JOBS, WORKLOADS, PODS)]
    result.figures["KiB of JSON a pod"] = len(msgspec.json.encode(stored)) / 1024 / size
    return result


async def _run(
    testbed: Testbed, size: int, job: Callable[[str, int], Json], quotas: dict[str, int]
) -> Result:
    await manifests.populate(testbed, math.ceil(size / PODS_A_NODE), quotas)
    testbed.start()
    await time_to_bind(testbed, testbed.create([job("warm-up", 1)]), "warm-up", 1)
    await testbed.meter().until_quiet()
    meter = testbed.meter()
    seconds = await time_to_bind(testbed, testbed.create([job("gang", size)]), "gang", size)
    result = await costs(meter, size, "pod")
    result.figures = {"s to bind": seconds} | result.figures
    result.faults = audits.pods(await testbed.list(PODS), await testbed.list(NODES), size + 1)
    return result


async def time_to_bind(testbed: Testbed, submit: Awaitable[None], stem: str, count: int) -> float:
    """Seconds from submitting until that many pods whose names start with `stem` are bound."""

    async def all_bound() -> float:
        bound = set[str]()
        while len(bound) < count:
            if (pod := await anext(pods)).spec.node_name and pod.metadata.name.startswith(stem):
                bound.add(pod.metadata.name)
        return time.perf_counter()

    async with aclosing(await changes(testbed.client, PODS, _Pod)) as pods:
        began = time.perf_counter()
        ended, _ = await asyncio.gather(testbed.wait_for(all_bound()), submit)
    return ended - began
