"""One large Volcano Job, from its creation until its last pod is bound."""

import asyncio
import math
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing

import msgspec

from benchmarks.race import audits, manifests
from benchmarks.race.testbed import Result, Testbed, changes, costs
from muster.kube.informer import Envelope
from muster.kube.resource import NODES, PODS

PODS_A_NODE = 5


class _Spec(msgspec.Struct, rename="camel"):
    node_name: str = ""


class _Pod(Envelope):
    spec: _Spec


async def gang(testbed: Testbed, size: int) -> Result:
    await manifests.populate(testbed, math.ceil(size / PODS_A_NODE), {})
    async with aclosing(await changes(testbed.client, PODS, _Pod)) as pods:
        testbed.start()
        await _run(testbed, pods, "warm-up", 1)
        await testbed.meter().until_quiet()
        meter = testbed.meter()
        seconds = await _run(testbed, pods, "gang", size)
    result = await costs(meter, size, "pod")
    result.figures = {"s to bind": seconds} | result.figures
    result.faults = audits.pods(await testbed.list(PODS), await testbed.list(NODES), size + 1)
    return result


async def _run(testbed: Testbed, pods: AsyncGenerator[_Pod, None], name: str, size: int) -> float:
    async def all_bound() -> float:
        bound = set[str]()
        while len(bound) < size:
            if (pod := await anext(pods)).spec.node_name and pod.metadata.name.startswith(name):
                bound.add(pod.metadata.name)
        return time.perf_counter()

    began = time.perf_counter()
    created = testbed.create([manifests.volcano_job(name, size)])
    ended, _ = await asyncio.gather(testbed.wait_for(all_bound()), created)
    return ended - began
