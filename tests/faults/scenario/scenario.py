"""What users, operators and machines do to a cluster, drawn from a seed.

A scenario uses only a client, so the same one runs on the model and on a real control plane.
"""

import asyncio
import contextlib
import random
from collections import Counter

from muster.kube.errors import Conflict, Invalid, KubeError, NotFound
from tests.faults.scenario import cluster_faults, jobs, objects
from tests.faults.scenario.kubelets import Kubelets
from tests.faults.scenario.sweeps import Sweeps
from tests.support.kubectl import Kubectl

LAST_TICKS = 8  # a fault that begins this near the end may never heal


class Scenario:
    """`tick` is in seconds: about as long as a program runs. `size` multiplies nodes and quotas."""

    def __init__(
        self,
        seed,
        client,
        *,
        tick,
        size=1,
        kinds=jobs.KINDS,
        programs=jobs.PROGRAMS,
        all_heals=False,
        sweeps=False,
    ):
        self.chance = random.Random(seed)
        self.tick, self.size, self._all_heals = tick, size, all_heals
        self.settings = objects.settings(self.chance, tick)
        self.kubelets = Kubelets(client, random.Random(seed))
        self.kubectls = {name: Kubectl(client, name, None) for name in objects.NAMESPACES}
        self.admin = self.kubectls[objects.NAMESPACES[0]]
        self.queues = objects.QUEUES[: self.chance.choice((1, 2, 2, 3)) if size == 1 else None]
        self.cluster_objects = objects.cluster_objects(self.chance, self.queues, size)
        self.jobs = []  # the kubectl, kind and name of each that has been submitted
        self.on_submit = []  # functions that may edit the manifest of each job
        self.tally = Counter()
        self._sweeps = Sweeps(random.Random(seed)) if sweeps else None
        self._kinds, self._programs, self._last_ticks_at = kinds, programs, 0.0

    async def create_objects(self):
        await self.admin.create(*self.cluster_objects)
        for namespace, kubectl in self.kubectls.items():
            await kubectl.create(
                *objects.namespaced_objects(self.chance, namespace, self.queues, self.size)
            )

    async def run(self, job_count, fault_count, ticks, among=cluster_faults.ALL):
        """Returns when every fault that will heal has healed."""
        chance, span = self.chance, ticks * self.tick
        self._last_ticks_at = asyncio.get_running_loop().time() + span - LAST_TICKS * self.tick
        async with asyncio.TaskGroup() as tasks:
            for n in range(job_count):
                at = chance.uniform(0, span - min(span * 0.6, 3 * self.tick))
                tasks.create_task(self._at(at, self.submit(f"j{n}")))
            for fault in chance.choices(among, k=fault_count):
                tasks.create_task(self._at(chance.uniform(0, span), fault(self)))
                self.tally[fault.__name__.replace("_", " ")] += 1

    async def submit(self, name, kubectl=None, kind=None):
        kubectl = kubectl or self.chance.choice(list(self.kubectls.values()))
        kind = kind or self.chance.choice(self._kinds)
        manifest, ends = jobs.draw(self.chance, kind, name, self.tick, self.queues, self._programs)
        if self._sweeps:
            self._sweeps.tie(kubectl.namespace, manifest)
        for edit in self.on_submit:
            edit(manifest)
        created = await self.retry(kubectl.create, manifest)
        if self._sweeps:
            self._sweeps.note(created)
        if kind == "TrainJob":  # so a namespace's first one has to wait for its runtime
            await self.retry(kubectl.create, jobs.runtime(self.chance, self.tick))
        self.tally["jobs"] += 1
        self.jobs.append((kubectl, kind, name))
        if kind == "RayCluster":
            await self._autoscale(kubectl, name)
        if not ends and not self._is_near_the_end():
            await self.pause(4)
            await self.retry(kubectl.delete, kind, name)

    async def _autoscale(self, kubectl, name):
        for _ in range(3):
            await self.pause(1)
            if cluster := await self.retry(kubectl.get, "RayCluster", name):
                (group,) = cluster["spec"]["workerGroupSpecs"]
                spec = {"workerGroupSpecs": [group | {"replicas": self.chance.randint(0, 4)}]}
                read = {"resourceVersion": cluster["metadata"]["resourceVersion"]}
                await self.retry(kubectl.patch, "RayCluster", name, metadata=read, spec=spec)

    async def pause(self, most_ticks):
        await asyncio.sleep(self.chance.uniform(0, most_ticks * self.tick))

    async def heals(self):
        """Wait until a fault heals, and say whether it did. Early ones do, or nothing would run."""
        if self._is_near_the_end() and self.chance.random() < 0.3:
            self.tally["faults that never heal"] += 1
            return False
        await self.pause(5)
        return True

    async def retry(self, act, *arguments, **options):
        """Retry through an outage. A call that another fault has made impossible is skipped."""
        while True:
            try:
                with contextlib.suppress(NotFound, Conflict):
                    return await act(*arguments, **options)
                return None
            except Invalid:
                raise
            except KubeError:
                await asyncio.sleep(0.5)

    def pick(self, kind):
        return self.chance.choice([each for each in self.cluster_objects if each["kind"] == kind])

    def _is_near_the_end(self):
        return not self._all_heals and asyncio.get_running_loop().time() >= self._last_ticks_at

    async def _at(self, delay, event):
        with contextlib.closing(event):
            await asyncio.sleep(delay)
            await event
