"""One large Volcano Job, from its creation until its last pod is bound."""

import asyncio
import math
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing

import msgspec

from benchmarks.race import audits, scenery
from benchmarks.race.track import Result, Track, changes, costs
from muster.kube.informer import Envelope
from muster.kube.resource import NODES, PODS

PODS_A_NODE = 5


class _Spec(msgspec.Struct, rename="camel"):
    node_name: str = ""


class _Pod(Envelope):
    spec: _Spec


async def gang(track: Track, size: int) -> Result:
    await scenery.furnish(track, math.ceil(size / PODS_A_NODE), {})
    async with aclosing(await changes(track.client, PODS, _Pod)) as pods:
        track.start()
        await _run(track, pods, "warm-up", 1)
        await track.meter().until_quiet()
        meter = track.meter()
        seconds = await _run(track, pods, "gang", size)
    result = await costs(meter, size, "pod")
    result.figures = {"s to bind": seconds} | result.figures
    result.faults = audits.pods(await track.list(PODS), await track.list(NODES), size + 1)
    return result


async def _run(track: Track, pods: AsyncGenerator[_Pod, None], name: str, size: int) -> float:
    async def all_bound() -> float:
        bound = set[str]()
        while len(bound) < size:
            if (pod := await anext(pods)).spec.node_name and pod.metadata.name.startswith(name):
                bound.add(pod.metadata.name)
        return time.perf_counter()

    began = time.perf_counter()
    created = track.create([scenery.volcano_job(name, size)])
    ended, _ = await asyncio.gather(track.reach(all_bound()), created)
    return ended - began
