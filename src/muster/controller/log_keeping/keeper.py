"""Deciding when each log is read, and handing it to the cluster and to the history."""

import asyncio
import logging
import time
from collections import defaultdict
from collections.abc import Collection
from functools import partial
from typing import NoReturn

from msgspec.structs import replace

from muster.api.k8s.conditions import find_condition
from muster.api.k8s.node import Node
from muster.api.k8s.pod import Pod
from muster.api.logs.container_log import HISTORY_PER_RUN, KEPT_PER_RUN, ContainerLog, RunId
from muster.api.logs.kept_log import KeptLog
from muster.controller.log_keeping.capture import Capture
from muster.controller.log_keeping.cluster_writer import ClusterWriter
from muster.controller.log_keeping.forwarder import Forwarder
from muster.controller.log_keeping.pod_logs import PodLogs
from muster.controller.log_keeping.reader import LogReader
from muster.controller.state.manager import Manager
from muster.core.model.gang import PodControl
from muster.integrations.interface import GenericJob
from muster.integrations.workload.container_runs import Run, blank_log

log = logging.getLogger(__name__)

LONGEST_HOLD = 2.0  # seconds for which a deletion waits for the logs to be opened
EXPECTED_FOR = 30.0  # seconds for which a log stays open for a deletion that does not come
MOST_PEERS = 64  # pods of a job whose logs are opened just because one of them has failed
MOST_IN_FLIGHT = 64 * 2**20  # bytes for a history, shared by the logs that are being read


class LogKeeper:
    def __init__(self, manager: Manager, history: Forwarder | None) -> None:
        self.pods: dict[str, PodLogs] = {}  # by UID: the bound pods of muster's jobs
        self._reader = LogReader(manager.client, manager.informers)
        self._informers = informers = manager.informers
        self._enqueue_job = manager.enqueue_job
        self._cluster = None if KeptLog in informers.unmanaged_kinds else ClusterWriter(manager)
        self._history = history
        self._captures: dict[RunId, Capture] = {}
        self._new = asyncio.Queue[RunId]()
        self._unopened = defaultdict[str, set[RunId]](set)  # by job
        self._by_node = informers.pods.index(lambda pod: pod.spec.node_name or None)
        for pod in informers.pods.values():
            if (known := self._track(pod)) and known.is_going:
                self.check(known)
        informers.pods.listen(self._pod_changed)
        informers.nodes.listen(self._node_changed)
        for jobs in informers.jobs:
            jobs.listen(self._job_changed)

    async def run(self) -> NoReturn:
        async with asyncio.TaskGroup() as tasks:
            while True:
                tasks.create_task(self._capture(await self._new.get()))

    def hold(self, job_uid: str, pods: Collection[Pod]) -> float | None:
        """Call this before deleting pods, and until it no longer gives a time to wait for.

        The job is reconciled as soon as their logs are open. Meanwhile it occupies no worker.
        """
        now, until = time.time(), 0.0
        for pod in self._expect(pods):
            pod.held_until = pod.held_until or now + LONGEST_HOLD
            until = max(until, pod.held_until)
        return until if job_uid in self._unopened and now < until else None

    def check(self, pod: PodLogs) -> bool:
        """Begin to read whichever of its logs must be kept now. Returns whether there is any."""
        now, found = time.time(), False
        for run in pod.runs():
            id_ = run.log.id
            if capture := self._captures.get(id_):
                capture.on_pod_change()
            elif self._is_wanted(pod, run, now):
                self._captures[id_], found = Capture(pod, run), True
                self._unopened[run.log.job_uid].add(id_)
                self._new.put_nowait(id_)
            elif run.ended:
                pod.tails.pop(id_, None)
        return found

    def _is_wanted(self, pod: PodLogs, run: Run, now: float) -> bool:
        if not (run.ended or pod.is_going or now < pod.expected_until):
            return False
        if self._history and run.log.id not in pod.in_history:
            return True
        job = self._informers.job(run.log.job_uid)
        return self._cluster is not None and pod.is_for_cluster(run.log, job, now)

    async def _capture(self, id_: RunId) -> None:
        capture = self._captures[id_]
        opened = partial(self._opened, capture.pod.blank.job_uid, id_)
        try:
            self._keep(capture.pod, await capture.read(self._reader, self._most_bytes, opened))
        except Exception:  # a log is never worth stopping the controller for
            log.exception("cannot keep the log of pod %s", capture.pod.blank.pod)
        del self._captures[id_]
        opened()

    def _opened(self, job_uid: str, id_: RunId) -> None:
        if id_ in self._unopened.get(job_uid, ()):
            self._unopened[job_uid].remove(id_)
            if not self._unopened[job_uid]:
                del self._unopened[job_uid]
                self._enqueue_job(job_uid)

    def _most_bytes(self) -> int:
        share = min(MOST_IN_FLIGHT // len(self._captures), HISTORY_PER_RUN)
        return max(share, KEPT_PER_RUN) if self._history else KEPT_PER_RUN

    def _keep(self, pod: PodLogs, read: ContainerLog) -> None:
        if read.exit_code is None and not pod.is_going:
            pod.tails[read.id] = read.last_bytes(KEPT_PER_RUN)
            return
        read = replace(read, stopped=True) if read.exit_code is None else read
        # A lost node may come back, and a run that goes on may be read again.
        is_over = read.exit_code is not None and not pod.node_lost
        done, has_news = {read.id} if is_over else set(), bool(read.text) or read.final
        job = self._informers.job(read.job_uid)
        if self._cluster and pod.is_for_cluster(read, job, time.time()):
            pod.in_cluster |= done
            if has_news:
                self._cluster.add(read)
        if self._history and (not has_news or self._history.add(read)):
            pod.in_history |= done
        pod.tails.pop(read.id, None)

    def _track(self, pod: Pod) -> PodLogs | None:
        if known := self.pods.get(pod.metadata.uid):
            known.pod = pod
        elif pod.spec.node_name and (job_uid := pod.job_uid):
            job = self._informers.job(job_uid)
            workload = self._informers.workloads_by_job.first(job_uid)
            ours = workload or (job if job and job.queue_name() else None)
            if ours and ours.metadata.namespace == pod.metadata.namespace:  # a label can name any
                known = self.pods[pod.metadata.uid] = PodLogs(pod, blank_log(pod, job, workload))
                known.node_lost = _is_lost(self._informers.nodes.get("", pod.spec.node_name))
        return known

    def _expect(self, pods: Collection[Pod]) -> list[PodLogs]:
        now, expected = time.time(), [*filter(None, (self.pods.get(p.metadata.uid) for p in pods))]
        for pod in expected:
            is_open, pod.expected_until = now < pod.expected_until, now + EXPECTED_FOR
            if not is_open:
                self.check(pod)
        return expected

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if new is None:
            if old and (gone := self.pods.pop(old.metadata.uid, None)):
                gone.gone_at = time.time()
                self.check(gone)
        elif known := self._track(new):
            self.check(known)
            if new.status.phase == "Failed" and not (old and old.ended):
                self._expect_peers(known.blank.job_uid)

    def _expect_peers(self, job_uid: str) -> None:
        """A job's own controller may now delete its other pods, and it waits for nobody."""
        job, peers = self._informers.job(job_uid), self._informers.pods_by_job[job_uid]
        if job and job.pod_control() is not PodControl.MANAGED and len(peers) <= MOST_PEERS:
            self._expect([pod for pod in peers if pod.live])

    def _job_changed(self, old: GenericJob | None, new: GenericJob | None) -> None:
        if self._history and old and (new is None or new.metadata.deleting):
            self._expect(self._informers.pods_by_job[old.metadata.uid])

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if (node := new or old) and _is_lost(old) != _is_lost(new):
            for pod in self._by_node[node.metadata.name]:
                if known := self.pods.get(pod.metadata.uid):
                    known.node_lost = _is_lost(new)
                    self.check(known)


def _is_lost(node: Node | None) -> bool:
    """A kubelet which says that it is not ready, as when its node shuts down, still answers."""
    ready = node and find_condition(node.status.conditions, "Ready")
    return node is None or (ready is not None and ready.status == "Unknown")
