"""The views that the pages ask for. A job is worked out again only when it has changed."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping

from msgspec import Struct
from msgspec.structs import replace

from muster.api.k8s.node import Node
from muster.api.k8s.pod import Pod
from muster.api.kueue.queues import ClusterQueue, LocalQueue
from muster.api.kueue.workload import Workload
from muster.integrations.interface import GenericJob
from muster.integrations.registry import JOB_KINDS
from muster.integrations.volcano.queue import Queue
from muster.view.job_detail import JobDetail, view_job_detail
from muster.view.jobs import State
from muster.view.nodes import NodeView, PodUsage, usage_of, view_nodes
from muster.view.queue_order import QueueOrder, Routes, queue_orders, routes_of
from muster.view.queues import without_controller
from muster.view.summaries import JobSummary, summarize
from muster.view.timeline import Timeline, view_timeline
from muster.view.usage import QueueUse, view_usage
from muster.view.visibility import Visibility
from muster.web.cluster_cache import ClusterCache


class Overview(Struct, frozen=True, rename="camel"):
    states: Mapping[State, int]
    queues: list[QueueUse]
    nodes: list[NodeView] | None  # None if they are hidden
    all_pods: bool  # if not, what looks free may be another's
    timeline: Timeline


class ViewCache:
    def __init__(self, mirror: ClusterCache) -> None:
        self._mirror = mirror
        self._jobs: dict[str, GenericJob] = {}
        self._workloads = mirror[Workload].index(lambda workload: workload.job_uid)
        self._pods = mirror[Pod].index(lambda pod: pod.job_uid)
        self._loads: dict[str, PodUsage] = {}
        self._entries: dict[str, JobSummary] = {}
        self._stale: set[str] = set()
        self._basis: tuple[Routes, bool, bool] | None = None  # what every entry depends on
        self._lines: dict[str, QueueOrder] | None = None
        for kind in JOB_KINDS:
            mirror[kind].listen(self._on_job)
        mirror[Workload].listen(self._on_workload)
        mirror[Pod].listen(self._on_pod)

    def summaries(self) -> Mapping[str, JobSummary]:
        routes = routes_of(self._mirror[LocalQueue].values())
        blind, absent = self._mirror.visibility(Workload).is_hidden, self._mirror.no_controller
        if self._basis != (routes, blind, absent):
            self._basis, self._lines = (routes, blind, absent), None
            self._stale.update(self._jobs)
        while self._stale:
            uid = self._stale.pop()
            job, workload = self._jobs.get(uid), self._workloads.first(uid)
            if job and (workload or job.queue_name()):
                entry = summarize(job, workload, self._pods[uid], routes, no_controller=absent)
                self._entries[uid] = _without_guess(entry) if blind else entry
            else:
                self._entries.pop(uid, None)
        return self._entries

    def queue_names(self) -> list[str]:
        """Those that jobs name count only if no queue can be seen, since a job may misspell one."""
        names = {use.name for use in self._usage((), 0)}
        return sorted(names or {each.row.charged_to for each in self.summaries().values()})

    def overview(self, now: float) -> Overview:
        mirror, entries = self._mirror, self.summaries()
        nodes = view_nodes(mirror[Node].values(), self._loads.values(), entries)
        return Overview(
            Counter(entry.row.job.state for entry in entries.values()),
            self._usage(entries.values(), now),
            None if mirror.visibility(Node).is_hidden else nodes,
            mirror.visibility(Pod) is Visibility.CLUSTER,
            view_timeline(entries.values()),
        )

    def job_detail(self, uid: str, now: float) -> JobDetail | None:
        if (entry := self.summaries().get(uid)) is None:
            return None
        workload = self._workloads.first(uid)
        line = self._line(workload) if workload and entry.row.job.state is State.WAITING else None
        return view_job_detail(entry.row, self._jobs[uid], workload, self._pods[uid], line, now)

    def pods(self, uid: str) -> Collection[Pod]:
        return self._pods[uid] if uid in self.summaries() else ()

    def _usage(self, entries: Iterable[JobSummary], now: float) -> list[QueueUse]:
        mirror = self._mirror
        queues = mirror[ClusterQueue].values(), mirror[LocalQueue].values(), mirror[Queue].values()
        uses = view_usage(*queues, entries, now)
        if mirror.no_controller:
            return [replace(use, reason=without_controller(use.reason)) for use in uses]
        return uses

    def _line(self, workload: Workload) -> QueueOrder | None:
        if self._lines is None:
            mirror = self._mirror
            workloads, whole = (
                mirror[Workload].values(),
                mirror.visibility(Workload) is Visibility.CLUSTER,
            )
            self._lines = queue_orders(workloads, mirror[LocalQueue].values(), whole=whole)
        return self._lines.get(workload.metadata.uid)

    def _on_job(self, old: GenericJob | None, new: GenericJob | None) -> None:
        if new:
            self._jobs[new.metadata.uid] = new
            self._stale.add(new.metadata.uid)
        elif old:
            del self._jobs[old.metadata.uid]
            self._entries.pop(old.metadata.uid, None)
            self._stale.discard(old.metadata.uid)

    def _on_workload(self, old: Workload | None, new: Workload | None) -> None:
        self._lines = None
        self._touch(old, new)

    def _on_pod(self, old: Pod | None, new: Pod | None) -> None:
        self._touch(old, new)
        if old:
            self._loads.pop(old.metadata.uid, None)
        if new and (load := usage_of(new)):
            self._loads[new.metadata.uid] = load

    def _touch(self, *versions: Workload | Pod | None) -> None:
        owners = (each.job_uid for each in versions if each)
        self._stale.update(uid for uid in owners if uid and uid in self._jobs)


def _without_guess(entry: JobSummary) -> JobSummary:
    """A Workload that cannot be seen is no sign that the controller has yet to make it."""
    if not entry.row.job.awaits_controller:
        return entry
    job = replace(entry.row.job, wait=None, reason="the reason is in its Workload, which is hidden")
    return replace(entry, row=replace(entry.row, job=job))
