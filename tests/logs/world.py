"""The real leader on the model of Kubernetes, whose containers here write a line every second."""

import asyncio
import inspect
import math
import random
import time
from dataclasses import dataclass
from datetime import UTC, datetime

import msgspec

from muster.api.k8s.meta import reader
from muster.api.logs.kept_log import KeptLog
from muster.controller import config
from muster.controller.runtime.leader import Leader
from muster.kube.errors import NotFound
from tests.faults.model.loop import VirtualLoop
from tests.faults.model.network import Network
from tests.faults.model.server import Server, route
from tests.faults.model.store import Store
from tests.faults.scenario.kubelets import Kubelets
from tests.faults.simulation import KUBERNETES
from tests.support import manifests
from tests.support.kubectl import Kubectl, dig


@dataclass
class LogFile:
    started: float
    ended: float = math.inf
    code: int | None = None

    def lines(self, name):
        seconds = range(int(min(time.time(), self.ended) - self.started) + 1)
        written = [(self.started + n, f"{name} step {n}") for n in seconds]
        written += [(self.ended, f"exit {self.code}")] * (self.code is not None)
        return [f"{_stamp(at)} {text}\n".encode() for at, text in written]


def _stamp(at):
    return datetime.fromtimestamp(at, UTC).strftime("%Y-%m-%dT%H:%M:%S.%f000Z")


class KubeletNetwork(Network):
    """A log is gone the moment that the container of a deleted pod stops."""

    def __init__(self, world):
        super().__init__(world.server, random.Random(0))
        self._world = world

    async def chunks(self, request, silence):
        _, key, part = route(request.path)
        source = self._log(request, key) if part == "log" else super().chunks(request, silence)
        async for chunk in source:
            yield chunk

    async def _log(self, request, key):
        world, query = self._world, request.query
        world.log_reads.append(time.time())
        await asyncio.sleep(world.latency)
        pod = world.store.objects["Pod"].get(key)
        if not pod or (
            dig(pod, "metadata.deletionTimestamp") and pod["status"]["phase"] != "Running"
        ):
            raise NotFound(404, "NotFound", "no such container")
        node = pod["spec"]["nodeName"]
        while node in world.kubelets.dead:  # noqa: ASYNC110
            await asyncio.sleep(100)
        run = pod["status"]["containerStatuses"][0]["restartCount"] - ("previous" in query)
        file = world.files[pod["metadata"]["uid"], run]
        request.on_open()
        sent = max(len(file.lines(key[1])) - int(query["tailLines"]), 0)
        while True:
            if node not in world.kubelets.dead:
                if new := file.lines(key[1])[sent:]:
                    sent, ended = sent + len(new), file.code is not None
                    yield b"".join(new)
                if "follow" not in query or ended:
                    return
            await asyncio.sleep(0.5)


class Sink:
    """A history that has only logs."""

    def __init__(self):
        self.logs, self.calls, self.down = {}, 0, False
        self.log_sink = self

    async def lead(self, manager):
        await asyncio.Event().wait()

    async def final_logs(self, pod_uids):
        self._answer()
        return {key for key, log in self.logs.items() if log.final and log.pod_uid in pod_uids}

    async def store_logs(self, logs):
        self._answer()
        for log in logs:
            self.calls += 1
            if log.id not in self.logs or log.supersedes(self.logs[log.id]):
                self.logs[log.id] = log

    def _answer(self):
        if self.down:
            raise ConnectionError("the database is down")


class World:
    def __init__(self):
        self.store, chance = Store(), random.Random(0)
        self.server = Server(self.store)
        client = Network(self.server, chance).connect()
        self.kubectl, self.kubelets = Kubectl(client, "lab", None), Kubelets(client, chance)
        self.files, self.log_reads, self.log_writes = {}, [], 0
        self.latency, self.sink = 0.01, None
        self.store.listeners.append(self._see)
        for controller in KUBERNETES:
            controller(self.store, chance)

    async def start(self, nodes=2):
        await self.kubectl.create(
            manifests.manifest("v1", "Namespace", "lab"),
            *(manifests.node(f"node-{n}") for n in range(nodes)),
            *manifests.queue(cpu=1000, preemption={"withinClusterQueue": "LowerPriority"}),
        )
        self._kubelets = asyncio.create_task(self.kubelets.run())
        self.lead()

    def lead(self):
        self._network = KubeletNetwork(self)
        leader = Leader(config.parse({}), extension=self.sink)
        self._leader = asyncio.create_task(leader.lead(self._network.connect()))

    def kill(self):
        self._network.unplug()
        self._leader.cancel()

    async def hold(self, name, kind="vcjob"):
        workload = await self.kubectl.workload(name, kind=kind)
        await self.kubectl.patch("Workload", workload["metadata"]["name"], spec={"active": False})

    def kept(self):
        stored = map(msgspec.json.encode, self.store.all("KeptLog"))
        return [log for each in stored for log in reader(KeptLog)(each).logs()]

    def whole(self, log):
        return b"".join(self.files[log.pod_uid, log.run].lines(log.pod))

    def _see(self, kind, stored, event):
        self.log_writes += kind == "KeptLog"
        for status in dig(stored, "status.containerStatuses") or ():
            uid, run = stored["metadata"]["uid"], status["restartCount"]
            self.files.setdefault((uid, run), LogFile(time.time()))
            for state, of_run in (("state", run), ("lastState", run - 1)):
                code = dig(status, f"{state}.terminated.exitCode")
                if code is not None and (file := self.files[uid, of_run]).code is None:
                    file.ended, file.code = time.time(), code


def in_virtual_time(test):
    """Runs an async test that takes a `World`. It fails if muster logs a traceback."""

    def run(caplog, **parameters):
        random.seed(0)  # for the jitter of muster's own retries
        runner = asyncio.Runner(loop_factory=VirtualLoop)
        with runner.get_loop().as_the_clock(), runner:
            runner.run(test(World(), **parameters))
        assert [record.exc_text for record in caplog.records if record.exc_info] == []

    names = ["caplog", *list(inspect.signature(test).parameters)[1:]]
    run.__signature__ = inspect.Signature(
        [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY) for name in names]
    )
    run.__name__ = test.__name__
    return run
