"""One long scenario on a real control plane, with restarts and killed controllers."""

import asyncio
import random
import time
from collections import Counter
from dataclasses import dataclass

from muster.kube import kubeconfig
from muster.kube.client import Client
from muster.kube.resource import NAMESPACES, Json
from muster.local import binaries
from muster.local.control_plane import Component
from tests.faults.invariants.always import Checker
from tests.faults.invariants.rest import at_rest
from tests.faults.invariants.snapshot import JOBS, Invariant, Violation, outcome
from tests.faults.real import history
from tests.faults.real.replicas import Replicas
from tests.faults.scenario.scenario import Scenario
from tests.support.plane import install_muster, prepared


@dataclass
class Chaos:
    seed: int = 0
    jobs: int = 2000
    kills: int = 100
    restarts: int = 5  # of the API server
    tick: int = 4
    ticks: int = 250
    size: int = 8
    quiet: int = 70  # seconds without a write that count as rest
    timeout: int = 1500  # seconds to wait for rest, after the scenario
    all_heals: bool = False

    async def run(self, folder, on_change=None):
        """Raises `Violation`. Returns how often each thing happened."""
        self._chance, self.tally = random.Random(f"faults {self.seed}"), Counter()
        async with (
            prepared(folder, binaries.ensure(), history.KEEPING) as plane,
            Client(kubeconfig.load([plane.kubeconfig])) as client,
        ):
            await install_muster(plane)
            began = (await client.read(NAMESPACES.path(), Json))["metadata"]["resourceVersion"]
            violation = await self._run_scenario(plane, client)
        self._check_history(await history.changes(folder, began), on_change)
        if violation:
            raise violation
        return self.tally

    async def _run_scenario(self, plane, client):
        scenario = Scenario(
            self.seed, client, tick=self.tick, size=self.size, all_heals=self.all_heals
        )
        await scenario.create_objects()
        async with Replicas(client, self._chance).running(plane, scenario.settings) as replicas:
            kubelets = asyncio.create_task(scenario.kubelets.run())
            await asyncio.gather(
                scenario.run(self.jobs, self.jobs // 5, self.ticks),
                self._repeat(self.kills, replicas.kill_the_leader),
                self._repeat(self.kills // 10, replicas.freeze_the_leader),
                self._repeat(self.ticks * self.tick // 2, replicas.disturb_the_network),
                self._repeat(self.restarts, lambda: self._restart(plane)),
            )
            violation = await self._until_at_rest(client, replicas)
            kubelets.cancel()
        self.tally += replicas.tally + scenario.tally + Counter({"writes": replicas.writes()})
        for replica in replicas.proxies:
            before, found, after = replica.log.partition("Traceback")
            assert not found, f"muster met a fault of its own: {before[-300:]}{after[:3000]}"
        return violation

    async def _repeat(self, times, act):
        start, span = time.monotonic(), self.ticks * self.tick
        for n in range(times):
            await asyncio.sleep(
                start + (n + self._chance.random()) * span / times - time.monotonic()
            )
            await act()

    async def _restart(self, plane):
        await plane.restart(Component.API_SERVER, kill=self._chance.random() < 0.5)
        self.tally["API server restarts"] += 1

    async def _until_at_rest(self, client, replicas):
        """The violation that remains at the timeout, if there is one."""
        deadline = time.monotonic() + self.timeout
        while True:
            writes = replicas.writes()
            await asyncio.sleep(self.quiet)
            try:
                at_rest(await history.present(client))
                if replicas.writes() == writes:
                    return None
                raise Violation(
                    Invariant.QUIET, None, f"{replicas.writes() - writes} in {self.quiet} s"
                )
            except Violation as violation:
                if time.monotonic() > deadline:
                    return violation

    def _check_history(self, changes, on_change):
        checker, ends = Checker(), {}
        for kind, stored, event in changes:
            if on_change:
                on_change(0, kind, stored, event)
            checker.see(kind, stored, event == "DELETED")
            self.tally["changes"] += 1
            if kind in JOBS:
                ends[stored["metadata"]["uid"]] = outcome(stored) or (
                    "deleted" if event == "DELETED" else "left"
                )
        self.tally.update(f"jobs {end.lower()}" for end in ends.values())
