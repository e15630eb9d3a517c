"""The kubelet of all the local nodes: it starts, stops and reports their pods."""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Mapping, Sequence
from functools import partial

import msgspec

from muster.kube.errors import Conflict, NotFound
from muster.kube.informer import Informer
from muster.kube.resource import CONFIG_MAPS, PODS, SECRETS, SERVICES, Json, Key
from muster.kube.watch import Watch
from muster.kube.workqueue import WorkQueue
from muster.local.layout import remove
from muster.local.node import admission, status
from muster.local.node.dns import HostsFiles
from muster.local.node.host import Host
from muster.local.node.log_archive import LogArchive
from muster.local.node.pod import Pod, PodRejected, Service, Source
from muster.local.node.pod_worker import PodWorker
from muster.local.node.sources import CONFIG_MAP, SECRET
from muster.local.node.status import FailureReason, PodState
from muster.local.node.workspace import Workspace

SHUTDOWN_GRACE = 5
STRATEGIC_MERGE = "application/strategic-merge-patch+json"


class Agent:
    def __init__(self, host: Host, nodes: Mapping[str, Sequence[str]]) -> None:
        """`nodes` gives each node's GPUs."""
        self.host = host
        self.pods = Informer(PODS, msgspec.json.Decoder(Pod).decode)
        self.workers: dict[str, PodWorker] = {}  # by UID, until the pod's end has been reported
        self._nodes = nodes
        self._archive = LogArchive(host.folder)
        self._services = Informer(SERVICES, msgspec.json.Decoder(Service).decode)
        self._hosts_files = HostsFiles(self.pods, self._services)
        self._by_uid = self.pods.index(lambda pod: pod.metadata.uid)
        self._reported: dict[str, Json] = {}
        self._queue = WorkQueue[str](workers=8)
        self._closing = False
        self.pods.listen(self._on_change)
        self._sources: list[Informer[Source]] = []
        for kind, resource in ((CONFIG_MAP, CONFIG_MAPS), (SECRET, SECRETS)):
            self._sources.append(Informer(resource, msgspec.json.Decoder(Source).decode))
            self._sources[-1].listen(partial(self._on_source_change, kind))

    @contextlib.asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """On leaving, pods are stopped and reported as in a kubelet's graceful node shutdown."""
        client = self.host.client
        pods, services = Watch(client, self.pods), Watch(client, self._services)
        await pods.relist()
        await services.relist()
        self.host.folder.mkdir(exist_ok=True)
        for folder in self.host.folder.iterdir():
            self._queue.add(folder.name, low_priority=True)
        loops = [pods.follow(), services.follow(), self._queue.run(self._reconcile)]
        loops += (Watch(client, informer).follow() for informer in self._sources)
        tasks = [asyncio.create_task(loop) for loop in loops]
        try:
            yield
        finally:
            await self._shut_down()
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)

    async def _shut_down(self) -> None:
        self._closing = True
        for uid in self.workers:
            self._queue.add(uid)
        # A pod that is not reported in time is reported as lost at the next start.
        deadline = time.monotonic() + SHUTDOWN_GRACE + 3
        while self.workers and time.monotonic() < deadline:  # noqa: ASYNC110
            await asyncio.sleep(0.02)

    def _on_change(self, old: Pod | None, new: Pod | None) -> None:
        if (pod := new or old) and pod.spec.node_name in self._nodes:
            self._queue.add(pod.metadata.uid)
            if new is None:
                self._archive.describe(pod)

    def _on_source_change(self, kind: str, old: Source | None, new: Source | None) -> None:
        if source := new or old:
            key = Key(source.metadata.namespace, source.metadata.name)
            for worker in self.workers.values():
                worker.workspace.on_source_change(kind, key)

    async def _reconcile(self, uid: str) -> None:
        pod, worker = self._by_uid.first(uid), self.workers.get(uid)
        if pod and not pod.ended and not worker:
            worker = await self._admit(pod)
        if worker:
            self._sync(worker, pod)
            over = worker.state.over
            if pod:
                await self._report(pod, worker.state)
            # The start is reported first, so that a crash cannot make the pod run twice.
            worker.start()
            if not over:
                return
            del self.workers[uid]
        await self._clean_up(uid)

    async def _admit(self, pod: Pod) -> PodWorker | None:
        """A worker for a new pod. None if the pod is rejected, or ran before the last `down`."""
        uid = pod.metadata.uid
        if pod.status.start_time:
            await self._report(pod, status.lost_state(pod))
            return None
        if self._closing:
            return None
        try:
            admission.check(pod, sandboxed=self.host.sandbox is not None)
            gpus = admission.assign_gpus(pod, self._nodes[pod.spec.node_name], self._gpus_in_use())
        except PodRejected as rejection:
            failure = FailureReason(rejection.reason, str(rejection))
            await self._report(pod, PodState(status.now(), failure=failure, over=True))
            return None
        self._archive.describe(pod)
        workspace = Workspace(self.host, self._hosts_files, pod, gpus)
        self.workers[uid] = PodWorker(pod, workspace, lambda: self._queue.add(uid))
        return self.workers[uid]

    def _gpus_in_use(self) -> set[str]:
        """A force-deleted pod's GPUs count as free, since the scheduler has given them away."""
        in_use: set[str] = set()
        for uid, worker in self.workers.items():
            if not worker.state.over and (pod := self._by_uid.first(uid)) and not pod.ended:
                in_use.update(*worker.workspace.gpus.values())
        return in_use

    def _sync(self, worker: PodWorker, pod: Pod | None) -> None:
        if pod is None or pod.ended:
            worker.stop(0)
            return
        worker.workspace.on_pod_change(pod)
        if (grace := pod.metadata.deletion_grace_period_seconds) is not None:
            worker.stop(grace)
        if self._closing:
            grace = min(pod.spec.termination_grace_period_seconds, SHUTDOWN_GRACE)
            worker.stop(grace, status.SHUTDOWN)
        if (allowed := pod.spec.active_deadline_seconds) is not None:
            if (left := worker.began + allowed - time.monotonic()) > 0:
                self._queue.add_after(pod.metadata.uid, left)
            else:
                worker.stop(failure=status.DEADLINE_EXCEEDED)

    async def _report(self, pod: Pod, state: PodState) -> None:
        uid = pod.metadata.uid
        rendered = status.render(pod, state, status.now())
        if rendered == self._reported.get(uid):
            return
        self._reported.pop(uid, None)  # a write that fails may yet have been applied
        # The UID cannot be changed, so with it the patch fails on a newer pod of the same name.
        seen = {"observedGeneration": pod.metadata.generation}
        patch = {"metadata": {"uid": uid}, "status": rendered | seen}
        path = PODS.path(*pod.key, "status")
        try:
            reply = await self.host.client.write("PATCH", path, patch, content_type=STRATEGIC_MERGE)
        except NotFound:
            self.pods.tombstone(pod.key, uid)
        else:
            self._reported[uid] = rendered
            self.pods.upsert(reply)

    async def _clean_up(self, uid: str) -> None:
        """Once no process is left, remove the pod's files, except for its logs."""
        pod = self._by_uid.first(uid)
        self._reported.pop(uid, None)
        self._queue.cancel_timer(uid)
        if pod and pod.ended and pod.metadata.deletion_grace_period_seconds:
            with contextlib.suppress(NotFound, Conflict):
                await self.host.client.delete(PODS, pod.key, uid=uid, grace=0)
        await asyncio.to_thread(remove, self.host.scratch(uid))
        if pod is None:
            await self._archive.take(uid)
