"""The bridge is killed before and after each of its calls, and a new one takes over."""

import asyncio
import contextlib
import os
import sys
from pathlib import Path

from muster.controller.config import Settings
from muster.controller.state.informers import Informers
from muster.integrations.batch import job as batch
from muster.integrations.clearml.controllers import connection, settings
from muster.integrations.clearml.controllers import service as clearml_service
from muster.integrations.clearml.controllers.cluster import Cluster
from muster.integrations.clearml.controllers.runs import is_open
from muster.integrations.clearml.controllers.server import Server
from muster.integrations.clearml.job import DISRUPTED, QUEUE_NAME, TASK
from tests.support.manifests import queue
from tests.support.puppets import is_live
from tests.support.waiting import until


class Killed(BaseException):
    pass


class Victim:
    """A bridge for one queue, which dies once, at the point named, and loses all its memory."""

    def __init__(self, name, fatal, world, kubectl):
        self.name, self.fatal, self.phase = name, fatal, "start"
        self.points = {}
        self._world, self._kubectl = world, kubectl
        self._bridge = None
        self.exits = contextlib.AsyncExitStack()

    async def look(self):
        try:
            self._bridge = self._bridge or await self._assemble()
            await self._bridge.look()
        except Killed:
            self._bridge = self.fatal = None

    async def until(self, phase, probe):
        self.phase = phase

        async def looked():
            await self.look()
            await asyncio.sleep(0.2)  # many of these run at once, and the servers need time too
            return probe()

        return await until(looked, f"{self.name} to be {phase}")

    def jobs(self):
        jobs = self._world.by_kind[batch.Job].values()
        return [job for job in jobs if job.metadata.annotations.get(QUEUE_NAME) == self.name]

    async def _assemble(self):
        world, flag = self._world, f"{self.name}={self._kubectl.namespace}/team"
        plan = settings.plan(
            settings.ClearmlSettings(abort_timeout="0s"), Path(), [flag], None, 100
        )
        keys = connection.find(os.environ, Path.home())
        server = await self.exits.enter_async_context(Server(keys))
        cluster = Cluster(
            self._kubectl.client,
            world.by_kind[batch.Job],
            world.pods_by_job.__getitem__,
            world.workloads_by_job.first,
        )
        cluster.jobs = self.jobs
        server._post = self._mortal(server._post)
        for call in ("create", "store_secret", "halt", "rearm", "close", "forget_disruption"):
            setattr(cluster, call, self._mortal(getattr(cluster, call), call))
        return clearml_service.assemble(plan, keys, cluster, server)

    def _mortal(self, call, name=None):
        async def mortal(*arguments):
            self._pass(name or arguments[0], "before")
            result = await call(*arguments)
            self._pass(name or arguments[0], "after")
            return result

        return mortal

    def _pass(self, call, side):
        self.points[point := (self.phase, call, side)] = None
        if point == self.fatal:
            raise Killed


async def life_of_a_task(victim, clearml, kubectl, puppets):
    """It is enqueued, loses its first pod, and completes in its second."""
    task = await clearml.enqueue(await clearml.queue(victim.name))

    def live():
        return [
            p for p in puppets.pods.values() if p["metadata"]["labels"][TASK] == task and is_live(p)
        ]

    def running(other_than=None):
        assert len(live()) <= 1
        return next(
            (
                p
                for p in live()
                if p["status"]["phase"] == "Running" and p["metadata"]["name"] != other_than
            ),
            None,
        )

    def counted_once():
        return not any(DISRUPTED in job.metadata.annotations for job in victim.jobs())

    async with victim.exits:
        first = (await victim.until("started", running))["metadata"]["name"]
        assert await clearml.begin(task)
        await kubectl.delete("Pod", first)
        await victim.until("started again", lambda: running(first) and counted_once())
        assert (await clearml.task(task))["status"] == "queued"
        assert await clearml.begin(task)
        await clearml.call("tasks.completed", task=task)
        # Its agent hangs on, so only the bridge can end its Job.
        await victim.until("closed", lambda: not any(map(is_open, victim.jobs())))
        await victim.look()

    assert (await clearml.task(task))["status"] == "completed"
    # One Job and one pod for each of its two enqueueings.
    assert [puppets.seen[job.metadata.name] for job in victim.jobs()] == [1, 1]


async def test_each_enqueueing_runs_once(
    controller, clearml, gateway, kubectl, puppets, queue_name
):
    await kubectl.create(*queue())
    controller.program = (sys.executable, "-m", "tests.integrations.clearml.no_cleanup")
    await controller.start()
    informers = Informers(Settings())
    watches = [
        asyncio.create_task(watch.follow()) for watch in await informers.load(kubectl.client)
    ]
    try:
        unharmed = Victim(queue_name, None, informers, kubectl)
        await life_of_a_task(unharmed, clearml, kubectl, puppets)
        victims = [
            Victim(f"{queue_name} {n}", p, informers, kubectl)
            for n, p in enumerate(unharmed.points)
        ]
        for start in range(0, len(victims), 16):
            await asyncio.gather(
                *(life_of_a_task(v, clearml, kubectl, puppets) for v in victims[start : start + 16])
            )
    finally:
        for watch in watches:
            watch.cancel()

    writes = {"create", "halt", "close", "forget_disruption"}
    writes |= {"tasks.update", "tasks.dequeue", "tasks.enqueue"}
    assert {call for _, call, _ in unharmed.points} >= writes
    assert [victim.fatal for victim in victims if victim.fatal] == []
