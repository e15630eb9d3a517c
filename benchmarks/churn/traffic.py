"""Tenants that come, submit jobs for a minute and go, and an audit of what became of each job."""

import asyncio
import math
import random
import time
from collections import Counter

from benchmarks.churn import manifests
from benchmarks.churn.manifests import KINDS, JobSpec
from benchmarks.churn.testbed import Testbed, Workload, eventually

JOBS_A_TENANT = 30
BETWEEN_JOBS = 2.0  # seconds, within one tenant
# A machine that falls behind gets fewer jobs, since a growing backlog would pass for a leak.
TENANTS_AT_ONCE = 3  # for each job a second
JOBS_AT_ONCE = 10  # of one tenant
QUOTA = 3  # CPUs, which is so few that jobs wait and are preempted
KEPT_FOR = 5.0  # seconds from a job's end to its deletion
OUTCOMES = {"Succeeded": 6, "Failed": 2, "Deleted": 2}


class Traffic:
    def __init__(self, testbed: Testbed, rate: float) -> None:
        self.submitted = self.tenants = self.preemptions = 0
        self.outcomes = Counter[tuple[str, str]]()  # by kind and outcome
        self.faults: list[str] = []
        self.testbed = testbed
        self._rate = rate
        self._rng = random.Random(0)
        testbed.workloads.listen(self._workload_changed)

    async def run(self, seconds: float) -> None:
        """Returns when the last tenant has gone."""
        await self.testbed.create(manifests.priority_class())
        end = time.monotonic() + seconds
        room = asyncio.Semaphore(math.ceil(TENANTS_AT_ONCE * self._rate))
        async with asyncio.TaskGroup() as tenants:
            while await room.acquire() and time.monotonic() < end:
                tenants.create_task(self._tenant()).add_done_callback(lambda _: room.release())
                await asyncio.sleep(JOBS_A_TENANT / self._rate)
        workloads, pods = self.testbed.workloads, self.testbed.kubelets.pods
        if not await eventually(lambda: not (workloads.values() or pods.values())):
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
        objects = [*manifests.tenant_objects(name, QUOTA), quota, *nodes]
        await self.testbed.create(*objects)
        async with asyncio.TaskGroup() as jobs:
            for _ in range(JOBS_A_TENANT):
                await asyncio.sleep(BETWEEN_JOBS)
                await room.acquire()
                jobs.create_task(self._job(name)).add_done_callback(lambda _: room.release())
        await self.testbed.delete(*reversed(objects))

    async def _job(self, tenant: str) -> None:
        self.submitted += 1
        testbed, rng, name = self.testbed, self._rng, f"job-{self.submitted}"
        kind = rng.choice(list(KINDS))
        (outcome,) = rng.choices(list(OUTCOMES), list(OUTCOMES.values()))
        pods, seconds = rng.randint(1, 2), rng.uniform(1, 5)
        job_spec = JobSpec(
            tenant, name, pods, seconds, int(outcome == "Failed"), rng.random() < 0.3
        )
        body = KINDS[kind](job_spec)
        await testbed.create(body)
        if outcome == "Deleted":
            await asyncio.sleep(rng.uniform(0, seconds))
        else:
            await eventually(lambda: testbed.outcome(name))
            await asyncio.sleep(KEPT_FOR)
            actual = testbed.outcome(name)
            if actual != outcome or not testbed.kubelets.exited[name]:
                self.faults.append(
                    f"{kind} {name} is {actual or 'unfinished'}, and should be {outcome};"
                    f" {testbed.kubelets.exited[name]} of its pods ran to their end"
                )
        await testbed.delete(body)
        self.outcomes[kind, outcome] += 1

    def _workload_changed(self, old: Workload | None, new: Workload | None) -> None:
        if old and new and new.reason("Evicted") == "Preempted" != old.reason("Evicted"):
            self.preemptions += 1
