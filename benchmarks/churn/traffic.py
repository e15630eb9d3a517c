"""Tenants that come, submit jobs for a minute and go, and an audit of what became of each job."""

import asyncio
import math
import random
import time
from collections import Counter

from benchmarks.churn import manifests
from benchmarks.churn.manifests import KINDS, Order
from benchmarks.churn.rig import Rig, Workload, comes_true

JOBS_A_TENANT = 30
BETWEEN_JOBS = 2.0  # of one tenant
# A machine that falls behind gets fewer jobs, since a growing backlog would pass for a leak.
TENANTS_AT_ONCE = 3  # for each job a second
JOBS_AT_ONCE = 10  # of one tenant
QUOTA = 3  # CPUs, which is so few that jobs wait and are preempted
KEPT_FOR = 5.0  # once it has ended
FATES = {"Succeeded": 6, "Failed": 2, "Deleted": 2}


class Traffic:
    def __init__(self, rig: Rig, rate: float) -> None:
        self.submitted = self.tenants = self.preemptions = 0
        self.fates = Counter[tuple[str, str]]()  # by kind and fate
        self.faults: list[str] = []
        self.rig = rig
        self._rate = rate
        self._chance = random.Random(0)
        rig.workloads.listen(self._workload_changed)

    async def run(self, seconds: float) -> None:
        """Returns when the last tenant has gone."""
        await self.rig.create(manifests.urgency())
        end = time.monotonic() + seconds
        room = asyncio.Semaphore(math.ceil(TENANTS_AT_ONCE * self._rate))
        async with asyncio.TaskGroup() as tenants:
            while await room.acquire() and time.monotonic() < end:
                tenants.create_task(self._tenant()).add_done_callback(lambda _: room.release())
                await asyncio.sleep(JOBS_A_TENANT / self._rate)
        workloads, pods = self.rig.workloads, self.rig.kubelets.pods
        if not await comes_true(lambda: not (workloads.values() or pods.values())):
            self.faults.append(
                f"{len(workloads.values())} Workloads and {len(pods.values())} pods are left"
            )
        if not self.preemptions:
            self.faults.append("no job was preempted")

    async def _tenant(self) -> None:
        self.tenants += 1
        name, room = f"tenant-{self.tenants}", asyncio.Semaphore(JOBS_AT_ONCE)
        nodes = (manifests.node(name, f"{name}-{n}", QUOTA) for n in range(2))
        quota = manifests.manifest("v1", "ResourceQuota", name, name, spec={"hard": {"pods": 50}})
        belongings = [*manifests.tenancy(name, QUOTA), quota, *nodes]
        await self.rig.create(*belongings)
        async with asyncio.TaskGroup() as jobs:
            for _ in range(JOBS_A_TENANT):
                await asyncio.sleep(BETWEEN_JOBS)
                await room.acquire()
                jobs.create_task(self._job(name)).add_done_callback(lambda _: room.release())
        await self.rig.delete(*reversed(belongings))

    async def _job(self, tenant: str) -> None:
        self.submitted += 1
        rig, chance, name = self.rig, self._chance, f"job-{self.submitted}"
        kind = chance.choice(list(KINDS))
        (fate,) = chance.choices(list(FATES), list(FATES.values()))
        pods, seconds = chance.randint(1, 2), chance.uniform(1, 5)
        order = Order(tenant, name, pods, seconds, int(fate == "Failed"), chance.random() < 0.3)
        body = KINDS[kind](order)
        await rig.create(body)
        if fate == "Deleted":
            await asyncio.sleep(chance.uniform(0, seconds))
        else:
            await comes_true(lambda: rig.outcome(name))
            await asyncio.sleep(KEPT_FOR)
            if rig.outcome(name) != fate or not rig.kubelets.exited[name]:
                self.faults.append(
                    f"{kind} {name} is {rig.outcome(name) or 'unfinished'}, and should be {fate};"
                    f" {rig.kubelets.exited[name]} of its pods ran to their end"
                )
        await rig.delete(body)
        self.fates[kind, fate] += 1

    def _workload_changed(self, old: Workload | None, new: Workload | None) -> None:
        if old and new and new.reason("Evicted") == "Preempted" != old.reason("Evicted"):
            self.preemptions += 1
