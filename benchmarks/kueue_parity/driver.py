"""Taking many scenarios through one controller, a step of each at a time.

Kueue orders by whole seconds and then by UID, which is random. So no two steps share a second, and
after each step its admissions are backdated, in order of name, to seconds of their own.
"""

import asyncio
import itertools
import logging
import time
from collections.abc import Awaitable, Callable, Iterable, Sequence
from functools import partial
from pathlib import Path

from benchmarks.kueue_parity.control_plane import running
from benchmarks.kueue_parity.generator import FLAVORS, STEPS
from benchmarks.kueue_parity.scenario import (
    ENDLESS,
    GROUP,
    NAMESPACE,
    Edit,
    Finish,
    Observation,
    Outcome,
    Scenario,
    Step,
    Submit,
    Trace,
    manifest,
    name_of,
    scenario_of,
)
from benchmarks.kueue_parity.workloads import WORKLOADS, Workloads, is_admitted, shares
from benchmarks.systems import System
from muster.kube.client import Client
from muster.kube.resource import Json, Key, Resource
from muster.local.child import Child

log = logging.getLogger(__name__)

TIMEOUT = 180.0
QUIET = 1.1  # seconds
PROBE = "probe"


class Stalled(Exception):
    pass


async def drive(system: System, scenarios: Sequence[Scenario], folder: Path) -> dict[str, Trace]:
    """The scenarios must agree on fair sharing, which is a setting of the controller."""
    async with running(system, folder, fair=scenarios[0].fair) as (client, child):
        workloads = Workloads(client)
        async with asyncio.TaskGroup() as tasks:
            following = tasks.create_task(workloads.follow())
            traces = await _Driver(client, child, workloads).run(scenarios)
            following.cancel()
    return traces


class _Driver:
    def __init__(self, client: Client, child: Child, workloads: Workloads) -> None:
        self._client, self._child, self._workloads = client, child, workloads
        self._probes = itertools.count()
        self._holder = f"{PROBE}-first"  # the probe that has the quota
        self._past = itertools.count(int(time.time()) - 86400)
        self._seniority: dict[str, int] = {}

    async def run(self, scenarios: Sequence[Scenario]) -> dict[str, Trace]:
        await _all(map(self._create, [*FLAVORS, *(q for s in scenarios for q in s.queues)]))
        await self._until_queues_are_active()
        await self._set_up_probe()
        traces: dict[str, Trace] = {scenario.name: [] for scenario in scenarios}
        for index in range(STEPS):
            # An edit makes muster redo its pending preemptions, so edits go before most exist.
            steps = [scenario.steps[index] for scenario in scenarios]
            await _all(map(self._take, sorted(steps, key=lambda step: not isinstance(step, Edit))))
            await self._until_quiet()
            for scenario in scenarios:
                traces[scenario.name].append(await self._observe(scenario.name))
            scenarios = [s for s in scenarios if not traces[s.name][-1].outcome.endless]
            log.info("%s: step %d of %d", self._child.name, index + 1, STEPS)
        return traces

    async def _create(self, body: Json) -> None:
        await self._client.create(_resource(body), _key(body).namespace, body)

    async def _take(self, step: Step) -> None:
        match step:
            case Submit(workload):
                await self._create(workload)
            case Finish(name):
                await self._workloads.finish(name)
            case Edit(queue):
                await self._client.patch(_resource(queue), _key(queue), {"spec": queue["spec"]})

    async def _observe(self, scenario: str) -> Observation:
        seen = self._workloads
        endless, evicted = seen.is_endless(scenario), seen.evictions.pop(scenario)
        decisions = tuple(seen.decisions.pop(scenario, ()))
        ours = {w.metadata.name: w for w in seen.informer.values()}
        ours = {name: w for name, w in ours.items() if scenario_of(name) == scenario}
        if endless:
            await _all(self._client.delete(WORKLOADS, Key(NAMESPACE, name)) for name in ours)
            return Observation(ENDLESS, decisions=decisions)
        admitted = {name: shares(w) for name, w in sorted(ours.items()) if is_admitted(w)}
        for name in sorted(admitted.keys() & seen.admissions.pop(scenario, ())):
            self._seniority[name] = next(self._past)
            await seen.backdate(name, self._seniority[name])
        names = {w.metadata.uid: name for name, w in ours.items()}
        displaced_by = {
            name: tuple(names[uid] for uid in w.status.muster.displaced_by)
            for name, w in ours.items()
        }
        seniority = tuple(sorted(admitted, key=self._seniority.__getitem__))
        outcome = Outcome(admitted, tuple(sorted(evicted)))
        return Observation(outcome, seniority, displaced_by, decisions)

    async def _until_queues_are_active(self) -> None:
        deadline = time.monotonic() + TIMEOUT
        for plural in ("clusterqueues", "localqueues"):
            while not all(map(is_active, await self._client.list(Resource(GROUP, plural), dict))):
                self._check(deadline)
                await asyncio.sleep(1)

    async def _set_up_probe(self) -> None:
        quota = {"name": "plain", "resources": [{"name": "cpu", "nominalQuota": 1}]}
        groups = [{"coveredResources": ["cpu"], "flavors": [quota]}]
        spec = {"namespaceSelector": {}, "resourceGroups": groups}
        await self._create(manifest("ClusterQueue", PROBE, spec))
        await self._create(manifest("LocalQueue", PROBE, {"clusterQueue": PROBE}))
        await _all(self._create(_probe(f"ballast{n}", cpus=2 + n)) for n in range(STEPS))
        await self._create(_probe("first", cpus=1))
        await self._until(lambda: self._workloads.has_admitted(self._holder))

    async def _until_quiet(self) -> None:
        """Wait until nothing is decided for as long as a probe Workload takes to be admitted.

        Kueue retries what waits a second after a change, and then one gang of a queue in each
        cycle. A probe waits behind more inadmissible gangs than any scenario has, so its admission
        shows that all that were due have had their turn, however slow the machine.
        """
        while True:
            started = time.monotonic()
            successor = _probe(str(next(self._probes)), cpus=1)
            name = name_of(successor)
            await self._create(successor)
            await self._until(partial(self._is_inadmissible, name))
            await self._workloads.finish(self._holder)
            self._holder = name
            await self._until(lambda: self._workloads.has_admitted(self._holder))
            await asyncio.sleep(started + QUIET - time.monotonic())
            if all(at < started for s, at in self._workloads.changed_at.items() if s != PROBE):
                return

    def _is_inadmissible(self, name: str) -> bool:
        workload = self._workloads.informer.get(NAMESPACE, name)
        return workload is not None and bool(workload.status.conditions)

    async def _until(self, ready: Callable[[], bool]) -> None:
        deadline = time.monotonic() + TIMEOUT
        while not ready():
            self._check(deadline)
            await asyncio.sleep(0.02)

    def _check(self, deadline: float) -> None:
        if self._child.died or time.monotonic() > deadline:
            what = "has exited" if self._child.died else "does not respond"
            raise Stalled(f"{self._child.name} {what}. {self._child.log_tail()}")


def _probe(name: str, cpus: int) -> Json:
    container = {"name": "main", "image": "none", "resources": {"requests": {"cpu": cpus}}}
    pod_set = {"name": "main", "count": 1, "template": {"spec": {"containers": [container]}}}
    spec = {"queueName": PROBE, "priority": cpus, "podSets": [pod_set]}
    return manifest("Workload", f"{PROBE}-{name}", spec)


def is_active(queue: Json) -> bool:
    conditions = queue.get("status", {}).get("conditions", ())
    return any((each["type"], each["status"]) == ("Active", "True") for each in conditions)


def _resource(body: Json) -> Resource:
    return Resource(GROUP, f"{body['kind'].lower()}s")


def _key(body: Json) -> Key:
    return Key(body["metadata"].get("namespace", ""), name_of(body))


async def _all(actions: Iterable[Awaitable[object]]) -> None:
    """A few at a time, so that the controller is not starved of the API server."""
    remaining = iter(actions)

    async def work() -> None:
        for action in remaining:
            await action

    await asyncio.gather(*(work() for _ in range(4)))
