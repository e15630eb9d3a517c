"""The views that the pages ask for. A job's summary is computed again only when it has changed."""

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
    all_pods: bool  # if False, GPUs that look free may be used by pods that are hidden
    timeline: Timeline


class ViewCache:
    def __init__(self, cluster: ClusterCache) -> None:
        self._cluster = cluster
        self._jobs: dict[str, GenericJob] = {}
        self._workloads = cluster[Workload].index(lambda workload: workload.job_uid)
        self._pods = cluster[Pod].index(lambda pod: pod.job_uid)
        self._pod_usages: dict[str, PodUsage] = {}
        self._summaries: dict[str, JobSummary] = {}
        self._stale: set[str] = set()
        self._inputs: tuple[Routes, bool, bool] | None = None  # of every summary
        self._orders: dict[str, QueueOrder] | None = None
        for kind in JOB_KINDS:
            cluster[kind].listen(self._on_job)
        cluster[Workload].listen(self._on_workload)
        cluster[Pod].listen(self._on_pod)

    def summaries(self) -> Mapping[str, JobSummary]:
        routes = routes_of(self._cluster[LocalQueue].values())
        hidden = self._cluster.visibility(Workload).is_hidden
        no_controller = self._cluster.no_controller
        if self._inputs != (routes, hidden, no_controller):
            self._inputs, self._orders = (routes, hidden, no_controller), None
            self._stale.update(self._jobs)
        while self._stale:
            uid = self._stale.pop()
            job, workload = self._jobs.get(uid), self._workloads.first(uid)
            if job and (workload or job.queue_name()):
                pods = self._pods[uid]
                summary = summarize(job, workload, pods, routes, no_controller=no_controller)
                self._summaries[uid] = _with_hidden_workload(summary) if hidden else summary
            else:
                self._summaries.pop(uid, None)
        return self._summaries

    def queue_names(self) -> list[str]:
        """The visible queues. Only if there is none, the names that jobs give, typos and all."""
        names = {use.name for use in self._usage((), 0)}
        return sorted(names or {each.row.charged_to for each in self.summaries().values()})

    def overview(self, now: float) -> Overview:
        cluster, summaries = self._cluster, self.summaries()
        nodes = view_nodes(cluster[Node].values(), self._pod_usages.values(), summaries)
        return Overview(
            Counter(summary.row.job.state for summary in summaries.values()),
            self._usage(summaries.values(), now),
            None if cluster.visibility(Node).is_hidden else nodes,
            cluster.visibility(Pod) is Visibility.CLUSTER,
            view_timeline(summaries.values()),
        )

    def job_detail(self, uid: str, now: float) -> JobDetail | None:
        if (summary := self.summaries().get(uid)) is None:
            return None
        workload = self._workloads.first(uid)
        is_waiting = summary.row.job.state is State.WAITING
        order = self._queue_order(workload) if workload and is_waiting else None
        return view_job_detail(summary.row, self._jobs[uid], workload, self._pods[uid], order, now)

    def pods(self, uid: str) -> Collection[Pod]:
        return self._pods[uid] if uid in self.summaries() else ()

    def _usage(self, summaries: Iterable[JobSummary], now: float) -> list[QueueUse]:
        cluster = self._cluster
        cluster_queues, local_queues = cluster[ClusterQueue].values(), cluster[LocalQueue].values()
        uses = view_usage(cluster_queues, local_queues, cluster[Queue].values(), summaries, now)
        if cluster.no_controller:
            return [replace(use, reason=without_controller(use.reason)) for use in uses]
        return uses

    def _queue_order(self, workload: Workload) -> QueueOrder | None:
        if self._orders is None:
            cluster = self._cluster
            self._orders = queue_orders(
                cluster[Workload].values(),
                cluster[LocalQueue].values(),
                all_namespaces=cluster.visibility(Workload) is Visibility.CLUSTER,
            )
        return self._orders.get(workload.metadata.uid)

    def _on_job(self, old: GenericJob | None, new: GenericJob | None) -> None:
        if new:
            self._jobs[new.metadata.uid] = new
            self._stale.add(new.metadata.uid)
        elif old:
            del self._jobs[old.metadata.uid]
            self._summaries.pop(old.metadata.uid, None)
            self._stale.discard(old.metadata.uid)

    def _on_workload(self, old: Workload | None, new: Workload | None) -> None:
        self._orders = None
        self._mark_stale(old, new)

    def _on_pod(self, old: Pod | None, new: Pod | None) -> None:
        self._mark_stale(old, new)
        if old:
            self._pod_usages.pop(old.metadata.uid, None)
        if new and (usage := usage_of(new)):
            self._pod_usages[new.metadata.uid] = usage

    def _mark_stale(self, *versions: Workload | Pod | None) -> None:
        owners = (each.job_uid for each in versions if each)
        self._stale.update(uid for uid in owners if uid and uid in self._jobs)


def _with_hidden_workload(summary: JobSummary) -> JobSummary:
    """If the user may not see Workloads, a missing one does not mean that none exists."""
    if not summary.row.job.awaits_controller:
        return summary
    reason = "the reason is in its Workload, which is hidden"
    job = replace(summary.row.job, wait=None, reason=reason)
    return replace(summary, row=replace(summary.row, job=job))
