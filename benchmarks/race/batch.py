"""The three cases with batch Jobs: a burst, one at a time, and a backlog."""

import asyncio
import math
import statistics
import time
from collections.abc import AsyncGenerator
from contextlib import aclosing

import msgspec

from benchmarks.race import audits, manifests
from benchmarks.race.gang import time_to_bind
from benchmarks.race.manifests import CLUSTER_QUEUES, JOBS, NODE_CPUS, WORKLOADS
from benchmarks.race.meter import resident_mib
from benchmarks.race.testbed import FLOOR, Result, Testbed, changes, costs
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
    def __init__(self, testbed: Testbed, jobs: AsyncGenerator[_Job, None]) -> None:
        self._track, self._jobs = testbed, jobs
        self._started = set[str]()

    async def after(self, more: int) -> float:
        """The moment at which that many more Jobs have been seen unsuspended."""
        return await self._track.wait_for(self._count(len(self._started) + more))

    async def _count(self, goal: int) -> float:
        while len(self._started) < goal:
            if not (job := await anext(self._jobs)).spec.suspend:
                self._started.add(job.metadata.name)
        return time.perf_counter()


async def burst(testbed: Testbed, size: int) -> Result:
    """The quota is just enough, and one more Job for each queue shows that it is respected."""
    quotas = {name: len(range(n, size, len(QUEUES))) for n, name in enumerate(QUEUES)}
    async with aclosing(await changes(testbed.client, JOBS, _Job)) as jobs:
        starts = await _warm_up(testbed, jobs, quotas)
        meter, began = testbed.meter(), time.perf_counter()
        ended, _ = await asyncio.gather(starts.after(size), _submit(testbed, "job", size))
    result = await costs(meter, size, "job")
    result.figures = {"jobs/s": size / (ended - began)} | result.figures
    if testbed.name != FLOOR:
        await _submit(testbed, "surplus", len(QUEUES))
        await testbed.meter().until_quiet()
    return await _audited(testbed, result, quotas)


async def bound(testbed: Testbed, size: int) -> Result:
    quotas = {name: len(range(n, size, len(QUEUES))) for n, name in enumerate(QUEUES)}
    async with aclosing(await changes(testbed.client, JOBS, _Job)) as jobs:
        await _warm_up(testbed, jobs, quotas)
    meter = testbed.meter()
    seconds = await time_to_bind(testbed, _submit(testbed, "job", size), "job", size)
    result = await costs(meter, size, "job")
    result.figures = {"s to bind": seconds} | result.figures
    return await _audited(testbed, result, quotas)


async def single(testbed: Testbed, size: int) -> Result:
    quotas, times = {QUEUES[0]: size}, []
    async with aclosing(await changes(testbed.client, JOBS, _Job)) as jobs:
        starts = await _warm_up(testbed, jobs, quotas)
        meter = testbed.meter()
        for number in range(size):
            started = asyncio.ensure_future(starts.after(1))
            await asyncio.sleep(IDLE)
            began = time.perf_counter()
            await testbed.create([manifests.job(f"job-{number}", QUEUES[0])])
            times.append(await started - began)
    result = await costs(meter, size, "job")
    result.figures = {"ms to start": statistics.median(times) * 1000} | result.figures
    return await _audited(testbed, result, quotas)


async def backlog(testbed: Testbed, size: int) -> Result:
    """Each queue runs one Job. While the system is down, one queue gets quota for another."""
    quotas, times, memory = dict.fromkeys(QUEUES, 1), [], []
    async with aclosing(await changes(testbed.client, JOBS, _Job)) as jobs:
        starts = await _warm_up(testbed, jobs, quotas)
        meter = testbed.meter()
        await asyncio.gather(starts.after(len(QUEUES)), _submit(testbed, "job", size + len(QUEUES)))
    result = await costs(meter, size, "job")
    memory.append(resident_mib(testbed.programs))
    for queue in QUEUES[:RESTARTS]:
        await testbed.kill()
        quotas[queue] += 1
        spec = manifests.cluster_queue(queue, quotas[queue])["spec"]
        await testbed.client.patch(CLUSTER_QUEUES, Key("", queue), {"spec": spec})
        async with aclosing(await changes(testbed.client, JOBS, _Job)) as jobs:
            began = time.perf_counter()
            testbed.start()
            times.append(await _Starts(testbed, jobs).after(1) - began)
        await testbed.meter().until_quiet()
        memory.append(resident_mib(testbed.programs))
    own = {"MiB": max(memory), "s from restart to start": statistics.median(times)}
    result.figures = own | result.figures
    return await _audited(testbed, result, quotas)


async def _warm_up(
    testbed: Testbed, jobs: AsyncGenerator[_Job, None], quotas: dict[str, int]
) -> _Starts:
    """A first Job shows that the system has started."""
    nodes = max(LEAST_NODES, math.ceil((sum(quotas.values()) + len(QUEUES)) / NODE_CPUS))
    await manifests.populate(testbed, nodes, quotas | {WARM_UP: 1})
    starts = _Starts(testbed, jobs)
    testbed.start()
    await testbed.create([manifests.job(WARM_UP, WARM_UP)])
    await starts.after(1)
    await testbed.meter().until_quiet()
    return starts


async def _submit(testbed: Testbed, stem: str, count: int) -> None:
    await testbed.create(
        manifests.job(f"{stem}-{n}", QUEUES[n % len(QUEUES)]) for n in range(count)
    )


async def _audited(testbed: Testbed, result: Result, quotas: dict[str, int]) -> Result:
    result.faults = audits.jobs(await testbed.list(JOBS), await testbed.list(WORKLOADS), quotas)
    if testbed.plane.children[Component.CONTROLLER_MANAGER].pid:
        result.faults += await testbed.wait_for(_audit_pods(testbed, sum(quotas.values()) + 1))
    return result


async def _audit_pods(testbed: Testbed, expected: int) -> list[str]:
    """Kubernetes may be far behind in creating and binding the pods, so it is given time."""
    deadline = time.monotonic() + 120
    while True:
        faults = audits.pods(await testbed.list(PODS), await testbed.list(NODES), expected)
        if not faults or time.monotonic() > deadline:
            return faults
        await asyncio.sleep(2)
