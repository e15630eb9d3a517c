"""Users who create bare pods and pod groups, and who replace the pods that fail, or do not."""

import asyncio
import contextlib

from muster.kube.errors import KubeError
from tests.faults.invariants.snapshot import ADMISSION_GATE, MANAGED
from tests.faults.scenario import objects
from tests.support import manifests, pods
from tests.support.manifests import GPU, KUEUE

_MARKS = ({}, {}, {}, {"pod-group-fast-admission": "true"}, {"retriable-in-group": "false"})


class PodOwner:
    """It draws from a `chance` of its own, so that the rest of a seed's scenario stays the same."""

    def __init__(self, scenario, chance, name):
        self._scenario, self._chance, self._name = scenario, chance, name
        self._kubectl = chance.choice(list(scenario.kubectls.values()))
        self._queue, self._total = chance.choice(scenario.queues), chance.choice((0, 1, 2, 2, 3))
        self._marks, self._gpus = chance.choice(_MARKS), chance.choice((1, 1, 2))
        priority = chance.choice((None, *objects.PRIORITIES))
        self._labels = {MANAGED: "true"} | (
            {f"{KUEUE}/priority-class": priority} if priority else {}
        )
        self._made = []

    async def run(self):
        chance = self._chance
        await self._pause(2)
        for _ in range(max(self._total + chance.choice((0, 0, 0, 0, 1, -1)), 1)):
            await self._create()
            await self._pause(chance.choice((0, 0, 0.5)))
        self._scenario.tally["pod groups" if self._total else "single pods"] += 1
        for _ in range(chance.choice((0, 1, 3)) if self._total else 0):
            await self._pause(2)
            await self._create()  # a replacement, an excess pod, or the first of another group
        if chance.random() < 0.3:
            await self._pause(3)
            for name in self._made:
                await self._scenario.retry(self._kubectl.delete, "Pod", name)

    async def _create(self):
        """As the pod webhook leaves it. A ResourceQuota may refuse it."""
        chance, index = self._chance, len(self._made)
        program = chance.choice(("succeeds", "succeeds", "succeeds", "succeeds", "fails"))
        command = [program, f"{chance.uniform(0.1, 2) * self._scenario.tick:.1f}"]
        fields = {
            "queue": self._queue,
            "labels": self._labels,
            "containers": [manifests.container({"cpu": 1, GPU: self._gpus}, command=command)],
            "schedulingGates": [{"name": ADMISSION_GATE}],
        }
        if self._total:
            pod = pods.member(self._name, index, self._total, marks=self._marks, **fields)
        else:
            pod = pods.pod(f"{self._name}-{index}", **fields)
        self._made.append(pod["metadata"]["name"])
        with contextlib.suppress(KubeError):
            await self._kubectl.create(pod)

    async def _pause(self, most_ticks):
        await asyncio.sleep(self._chance.uniform(0, most_ticks * self._scenario.tick))
