"""The bridge is killed before and after each of its calls, and a new one takes over."""

import asyncio
import contextlib
import os
import sys
from pathlib import Path

from muster import keys
from muster.controller.config import Settings
from muster.controller.state.informers import Informers
from muster.integrations.batch import job as batch
from muster.integrations.clearml import settings
from muster.integrations.clearml.controllers import config as clearml_config
from muster.integrations.clearml.controllers import connection
from muster.integrations.clearml.controllers import service as clearml_service
from muster.integrations.clearml.controllers.client import ClearmlClient
from muster.integrations.clearml.controllers.cluster import ClusterClient
from muster.integrations.clearml.task_run import is_open
from tests.support.kubelets import is_live
from tests.support.manifests import queue
from tests.support.waiting import until


class Killed(BaseException):
    pass


class CrashingBridge:
    """A bridge for one queue, which dies once, at the point named, and loses all its memory."""

    def __init__(self, name, crash_at, informers, kubectl):
        self.name, self.crash_at, self.phase = name, crash_at, "start"
        self.points = {}
        self._informers, self._kubectl = informers, kubectl
        self._bridge = None
        self.exits = contextlib.AsyncExitStack()

    async def poll(self):
        try:
            self._bridge = self._bridge or await self._assemble()
            await self._bridge.poll()
        except Killed:
            self._bridge = self.crash_at = None

    async def until(self, phase, probe):
        self.phase = phase

        async def looked():
            await self.poll()
            await asyncio.sleep(0.2)  # many of these run at once, and the servers need time too
            return probe()

        return await until(looked, f"{self.name} to be {phase}")

    def jobs(self):
        jobs = self._informers.by_kind[batch.Job].values()
        return [
            job for job in jobs if job.metadata.annotations.get(keys.CLEARML_QUEUE) == self.name
        ]

    async def _assemble(self):
        informers, flag = self._informers, f"{self.name}={self._kubectl.namespace}/team"
        plan = clearml_config.load(
            settings.ClearmlSettings(abort_timeout="0s"), Path(), [flag], None, 100
        )
        keys = connection.find(os.environ, Path.home())
        server = await self.exits.enter_async_context(ClearmlClient(keys))
        cluster = ClusterClient(
            self._kubectl.client,
            informers.by_kind[batch.Job],
            informers.pods_by_job.__getitem__,
            informers.workloads_by_job.first,
        )
        cluster.jobs = self.jobs
        server._post = self._with_crash_points(server._post)
        for call in (
            "create",
            "store_secret",
            "halt",
            "allow_restart",
            "close",
            "forget_disruption",
        ):
            setattr(cluster, call, self._with_crash_points(getattr(cluster, call), call))
        return clearml_service.build_bridge(plan, keys, cluster, server)

    def _with_crash_points(self, call, name=None):
        async def wrapped(*arguments):
            self._reach(name or arguments[0], "before")
            result = await call(*arguments)
            self._reach(name or arguments[0], "after")
            return result

        return wrapped

    def _reach(self, call, side):
        self.points[point := (self.phase, call, side)] = None
        if point == self.crash_at:
            raise Killed


async def run_one_task(bridge, clearml, kubectl, kubelets):
    """It is enqueued, loses its first pod, and completes in its second."""
    task = await clearml.enqueue(await clearml.queue(bridge.name))

    def live():
        return [
            p
            for p in kubelets.pods.values()
            if p["metadata"]["labels"][keys.CLEARML_TASK] == task and is_live(p)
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
        return not any(keys.CLEARML_DISRUPTED in job.metadata.annotations for job in bridge.jobs())

    async with bridge.exits:
        first = (await bridge.until("started", running))["metadata"]["name"]
        assert await clearml.begin(task)
        await kubectl.delete("Pod", first)
        await bridge.until("started again", lambda: running(first) and counted_once())
        assert (await clearml.task(task))["status"] == "queued"
        assert await clearml.begin(task)
        await clearml.call("tasks.completed", task=task)
        # The pod never exits, so only the bridge can end the Job. Every run therefore calls `halt`,
        # and none can miss that crash point.
        await bridge.until("closed", lambda: not any(map(is_open, bridge.jobs())))
        await bridge.poll()

    assert (await clearml.task(task))["status"] == "completed"
    # One Job and one pod for each of its two enqueueings.
    assert [kubelets.seen[job.metadata.name] for job in bridge.jobs()] == [1, 1]


async def test_each_enqueueing_runs_once(
    controller, clearml, gateway, kubectl, kubelets, queue_name
):
    await kubectl.create(*queue())
    controller.program = (sys.executable, "-m", "tests.integrations.clearml.no_cleanup")
    await controller.start()
    informers = Informers(Settings())
    watches = [
        asyncio.create_task(watch.follow()) for watch in await informers.load(kubectl.client)
    ]
    try:
        uncrashed = CrashingBridge(queue_name, None, informers, kubectl)
        await run_one_task(uncrashed, clearml, kubectl, kubelets)
        bridges = [
            CrashingBridge(f"{queue_name} {n}", p, informers, kubectl)
            for n, p in enumerate(uncrashed.points)
        ]
        for start in range(0, len(bridges), 16):
            await asyncio.gather(
                *(run_one_task(v, clearml, kubectl, kubelets) for v in bridges[start : start + 16])
            )
    finally:
        for watch in watches:
            watch.cancel()

    writes = {"create", "halt", "close", "forget_disruption"}
    writes |= {"tasks.update", "tasks.dequeue", "tasks.enqueue"}
    assert {call for _, call, _ in uncrashed.points} >= writes
    # Each bridge has reached its crash point, with no exception.
    assert [bridge.crash_at for bridge in bridges if bridge.crash_at] == []
