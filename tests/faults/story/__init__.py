"""What users, operators and machines do to a cluster, drawn from a seed.

A story knows the cluster only through a client, so the same one is told on the model and for real.
"""

import asyncio
import contextlib
import random
from collections import Counter

from muster.kube.errors import Conflict, Invalid, KubeError, NotFound
from tests.faults.story import jobs, mishaps, stage
from tests.faults.story.kubelets import Kubelets
from tests.support.kubectl import Kubectl

FINALE = 8  # beats from the end, within which what goes wrong may stay so


class Story:
    """`beat` is in seconds: about as long as a program runs. `size` multiplies nodes and quotas."""

    def __init__(self, seed, client, *, beat, size=1, kinds=jobs.KINDS, all_heals=False):
        self.chance = random.Random(seed)
        self.beat, self.size, self._all_heals = beat, size, all_heals
        self.settings = stage.settings(self.chance, beat)
        self.kubelets = Kubelets(client, random.Random(seed))
        self.kubectls = {name: Kubectl(client, name, None) for name in stage.NAMESPACES}
        self.admin = self.kubectls[stage.NAMESPACES[0]]
        self.queues = stage.QUEUES[: self.chance.choice((1, 2, 2, 3)) if size == 1 else None]
        self.scenery = stage.scenery(self.chance, self.queues, size)
        self.jobs = []  # the kubectl, kind and name of each that has been submitted
        self.tally = Counter()
        self._kinds, self._finale_at = kinds, 0.0

    async def set_the_stage(self):
        await self.admin.create(*self.scenery)
        for namespace, kubectl in self.kubectls.items():
            await kubectl.create(*stage.furniture(self.chance, namespace, self.queues, self.size))

    async def tell(self, job_count, mishap_count, beats, among=mishaps.ALL):
        """Returns when all that will heal has."""
        chance, span = self.chance, beats * self.beat
        self._finale_at = asyncio.get_running_loop().time() + span - FINALE * self.beat
        async with asyncio.TaskGroup() as tasks:
            for n in range(job_count):
                at = chance.uniform(0, span - min(span * 0.6, 3 * self.beat))
                tasks.create_task(self._at(at, self.submit(f"j{n}")))
            for mishap in chance.choices(among, k=mishap_count):
                tasks.create_task(self._at(chance.uniform(0, span), mishap(self)))
                self.tally[mishap.__name__.replace("_", " ")] += 1

    async def submit(self, name, kubectl=None, kind=None):
        kubectl = kubectl or self.chance.choice(list(self.kubectls.values()))
        kind = kind or self.chance.choice(self._kinds)
        manifest, ends = jobs.draw(self.chance, kind, name, self.beat, self.queues)
        await self.insist(kubectl.create, manifest)
        self.tally["jobs"] += 1
        self.jobs.append((kubectl, kind, name))
        if not ends and not self._is_finale():
            await self.pause(4)
            await self.insist(kubectl.delete, kind, name)

    async def pause(self, most_beats):
        await asyncio.sleep(self.chance.uniform(0, most_beats * self.beat))

    async def heals(self):
        """Wait until it does, and say whether. Before the finale all does, or nothing would run."""
        if self._is_finale() and self.chance.random() < 0.3:
            self.tally["faults that never heal"] += 1
            return False
        await self.pause(5)
        return True

    async def insist(self, act, *arguments, **options):
        """Through an outage. What another mishap has made impossible is passed over."""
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
        return self.chance.choice([each for each in self.scenery if each["kind"] == kind])

    def _is_finale(self):
        return not self._all_heals and asyncio.get_running_loop().time() >= self._finale_at

    async def _at(self, delay, event):
        with contextlib.closing(event):
            await asyncio.sleep(delay)
            await event
