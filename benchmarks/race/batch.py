"""The three cases with batch Jobs: a burst, one at a time, and a backlog."""

import asyncio
import math
import statistics
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing

import msgspec

from benchmarks.race import audits, scenery
from benchmarks.race.meter import resident_mib
from benchmarks.race.scenery import CLUSTER_QUEUES, JOBS, NODE_CPUS, WORKLOADS
from benchmarks.race.track import FLOOR, Result, Track, changes, costs
from muster.kube.informer import Envelope
from muster.kube.resource import NODES, PODS, Key
from muster.local.control_plane import Component

LEAST_NODES = 150
QUEUES = [f"queue-{number}" for number in range(10)]
WARM_UP = "warm-up"
IDLE = 0.5  # seconds between single Jobs, in which the last one's Events and statuses are written
RESTARTS = 3


class _Spec(msgspec.Struct):
    suspend: bool = False


class _Job(Envelope):
    spec: _Spec


class _Starts:
    def __init__(self, track: Track, jobs: AsyncGenerator[_Job, None]) -> None:
        self._track, self._jobs = track, jobs
        self._started = set[str]()

    async def after(self, more: int) -> float:
        """The moment at which that many more Jobs have been seen unsuspended."""
        return await self._track.reach(self._count(len(self._started) + more))

    async def _count(self, goal: int) -> float:
        while len(self._started) < goal:
            if not (job := await anext(self._jobs)).spec.suspend:
                self._started.add(job.metadata.name)
        return time.perf_counter()


async def burst(track: Track, size: int) -> Result:
    """The quota is just enough, and one more Job for each queue shows that it is respected."""
    quotas = {name: len(range(n, size, len(QUEUES))) for n, name in enumerate(QUEUES)}
    async with aclosing(await changes(track.client, JOBS, _Job)) as jobs:
        starts = await _warm_up(track, jobs, quotas)
        meter, began = track.meter(), time.perf_counter()
        ended, _ = await asyncio.gather(starts.after(size), _submit(track, "job", size))
    result = await costs(meter, size, "job")
    result.figures = {"jobs/s": size / (ended - began)} | result.figures
    if track.name != FLOOR:
        await _submit(track, "surplus", len(QUEUES))
        await track.meter().until_quiet()
    return await _audited(track, result, quotas)


async def single(track: Track, size: int) -> Result:
    quotas, times = {QUEUES[0]: size}, []
    async with aclosing(await changes(track.client, JOBS, _Job)) as jobs:
        starts = await _warm_up(track, jobs, quotas)
        meter = track.meter()
        for number in range(size):
            started = asyncio.ensure_future(starts.after(1))
            await asyncio.sleep(IDLE)
            began = time.perf_counter()
            await track.create([scenery.job(f"job-{number}", QUEUES[0])])
            times.append(await started - began)
    result = await costs(meter, size, "job")
    result.figures = {"ms to start": statistics.median(times) * 1000} | result.figures
    return await _audited(track, result, quotas)


async def backlog(track: Track, size: int) -> Result:
    """Each queue runs one Job. While the contender is dead, one of them gets room for another."""
    quotas, times, memory = dict.fromkeys(QUEUES, 1), [], []
    async with aclosing(await changes(track.client, JOBS, _Job)) as jobs:
        starts = await _warm_up(track, jobs, quotas)
        meter = track.meter()
        await asyncio.gather(starts.after(len(QUEUES)), _submit(track, "job", size + len(QUEUES)))
    result = await costs(meter, size, "job")
    memory.append(resident_mib(track.programs))
    for queue in QUEUES[:RESTARTS]:
        await track.kill()
        quotas[queue] += 1
        spec = scenery.cluster_queue(queue, quotas[queue])["spec"]
        await track.client.patch(CLUSTER_QUEUES, Key("", queue), {"spec": spec})
        async with aclosing(await changes(track.client, JOBS, _Job)) as jobs:
            began = time.perf_counter()
            track.start()
            times.append(await _Starts(track, jobs).after(1) - began)
        await track.meter().until_quiet()
        memory.append(resident_mib(track.programs))
    own = {"MiB": max(memory), "s from restart to start": statistics.median(times)}
    result.figures = own | result.figures
    return await _audited(track, result, quotas)


async def _warm_up(
    track: Track, jobs: AsyncGenerator[_Job, None], quotas: dict[str, int]
) -> _Starts:
    """A first Job shows that the contender is at work."""
    nodes = max(LEAST_NODES, math.ceil((sum(quotas.values()) + len(QUEUES)) / NODE_CPUS))
    await scenery.furnish(track, nodes, quotas | {WARM_UP: 1})
    starts = _Starts(track, jobs)
    track.start()
    await track.create([scenery.job(WARM_UP, WARM_UP)])
    await starts.after(1)
    await track.meter().until_quiet()
    return starts


async def _submit(track: Track, stem: str, count: int) -> None:
    await track.create(scenery.job(f"{stem}-{n}", QUEUES[n % len(QUEUES)]) for n in range(count))


async def _audited(track: Track, result: Result, quotas: dict[str, int]) -> Result:
    result.faults = audits.jobs(await track.list(JOBS), await track.list(WORKLOADS), quotas)
    if track.plane.children[Component.CONTROLLER_MANAGER].pid:
        result.faults += await track.reach(_audit_pods(track, sum(quotas.values()) + 1))
    return result


async def _audit_pods(track: Track, expected: int) -> list[str]:
    """Kubernetes may be far behind with making and binding them, so they are given time."""
    deadline = time.monotonic() + 120
    while True:
        faults = audits.pods(await track.list(PODS), await track.list(NODES), expected)
        if not faults or time.monotonic() > deadline:
            return faults
        await asyncio.sleep(2)
