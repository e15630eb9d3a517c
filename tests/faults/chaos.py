"""One long story, told to real controllers on a real control plane while both are ill-treated."""

import asyncio
import random
import time
from collections import Counter
from dataclasses import dataclass

from muster.kube import kubeconfig
from muster.kube.client import Client
from muster.kube.resource import NAMESPACES, Json
from muster.local.control_plane import Component
from tests.faults.promises import Broken, Promise, Witness, at_rest
from tests.faults.promises.picture import JOBS, outcome
from tests.faults.real import history
from tests.faults.real.crew import Crew
from tests.faults.story import Story
from tests.support.plane import furnish, prepared


@dataclass
class Chaos:
    seed: int = 0
    jobs: int = 2000
    kills: int = 100
    restarts: int = 5  # of the API server
    beat: int = 4
    beats: int = 250
    size: int = 8
    quiet: int = 70  # seconds without a write that count as rest
    patience: int = 1500  # for that, after the story
    all_heals: bool = False

    async def run(self, folder, on_change=None):
        """Raises `Broken`. Returns how often each thing happened."""
        self._chance, self.tally = random.Random(f"faults {self.seed}"), Counter()
        async with (
            prepared(folder, history.KEEPING) as plane,
            Client(kubeconfig.load([plane.kubeconfig])) as client,
        ):
            await furnish(plane)
            began = (await client.read(NAMESPACES.path(), Json))["metadata"]["resourceVersion"]
            unrest = await self._live_through(plane, client)
        self._review(await history.changes(folder, began), on_change)
        if unrest:
            raise unrest
        return self.tally

    async def _live_through(self, plane, client):
        story = Story(self.seed, client, beat=self.beat, size=self.size, all_heals=self.all_heals)
        await story.set_the_stage()
        async with Crew(client, self._chance).running(plane, story.settings) as crew:
            kubelets = asyncio.create_task(story.kubelets.run())
            await asyncio.gather(
                story.tell(self.jobs, self.jobs // 5, self.beats),
                self._now_and_then(self.kills, crew.kill_the_leader),
                self._now_and_then(self.kills // 10, crew.freeze_the_leader),
                self._now_and_then(self.beats * self.beat // 2, crew.disturb_the_network),
                self._now_and_then(self.restarts, lambda: self._restart(plane)),
            )
            unrest = await self._until_at_rest(client, crew)
            kubelets.cancel()
        self.tally += crew.tally + story.tally + Counter({"writes": crew.writes()})
        for replica in crew.replicas:
            before, found, after = replica.log.partition("Traceback")
            assert not found, f"muster met a fault of its own: {before[-300:]}{after[:3000]}"
        return unrest

    async def _now_and_then(self, times, act):
        start, span = time.monotonic(), self.beats * self.beat
        for n in range(times):
            await asyncio.sleep(
                start + (n + self._chance.random()) * span / times - time.monotonic()
            )
            await act()

    async def _restart(self, plane):
        await plane.restart(Component.API_SERVER, kill=self._chance.random() < 0.5)
        self.tally["API server restarts"] += 1

    async def _until_at_rest(self, client, crew):
        """What is still wrong when patience runs out, if anything is."""
        deadline = time.monotonic() + self.patience
        while True:
            writes = crew.writes()
            await asyncio.sleep(self.quiet)
            try:
                at_rest(await history.present(client))
                if crew.writes() == writes:
                    return None
                raise Broken(Promise.QUIET, None, f"{crew.writes() - writes} in {self.quiet} s")
            except Broken as unrest:
                if time.monotonic() > deadline:
                    return unrest

    def _review(self, changes, on_change):
        witness, ends = Witness(), {}
        for kind, stored, event in changes:
            if on_change:
                on_change(0, kind, stored, event)
            witness.see(kind, stored, event == "DELETED")
            self.tally["changes"] += 1
            if kind in JOBS:
                ends[stored["metadata"]["uid"]] = outcome(stored) or (
                    "deleted" if event == "DELETED" else "left"
                )
        self.tally.update(f"jobs {end.lower()}" for end in ends.values())
