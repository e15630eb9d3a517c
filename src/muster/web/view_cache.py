"""The views that the pages ask for. A job's summary is computed again only when it has changed."""

from collections import Counter
from collections.abc import Iterable, Mapping

from msgspec import Struct
from msgspec.structs import replace

from muster.api.k8s.devices import ResourceClaim, ResourceSlice
from muster.api.k8s.meta import Object, seconds
from muster.api.k8s.node import Node
from muster.api.k8s.pod import Pod
from muster.api.kueue.queues import ClusterQueue, Cohort, LocalQueue
from muster.api.kueue.topology import Topology
from muster.api.kueue.workload import Workload
from muster.core.model.device_selector import DeviceId
from muster.integrations.interface import GenericJob
from muster.integrations.queue_order import QueueOrder, Routes, queue_orders, routes_of
from muster.integrations.volcano.names import queue_name
from muster.integrations.volcano.queue import Queue
from muster.integrations.volcano.topology.hyper_node import HyperNode
from muster.view.devices import capacity_with_gpus, claimed_gpus, nodes_of_gpus
from muster.view.domains import DomainView, ReservedDomain, view_domains, view_reserved
from muster.view.job_detail import JobDetail, view_job_detail
from muster.view.jobs import State
from muster.view.lending import kueue_members, loans, volcano_members
from muster.view.nodes import Capacity, NodeView, PodUsage, capacity_of, usage_of, view_nodes
from muster.view.preemptions import Preemptions, caused_by, view_preemptions
from muster.view.queues import without_controller
from muster.view.search import Lookup
from muster.view.summaries import JobSummary, summarize, without_reason
from muster.view.timeline import Timeline, view_timeline
from muster.view.usage import QueueUse, view_usage, with_loans
from muster.view.visibility import Visibility
from muster.web.cluster_cache import ClusterCache
from muster.web.logs import Subject

_HIDDEN = "the reason is in its Workload, which is hidden"


class Overview(Struct, frozen=True, rename="camel"):
    states: Mapping[State, int]
    queues: list[QueueUse]
    nodes: list[NodeView] | None  # None if they are hidden
    domains: DomainView | None  # None if no node is in any
    reserved: list[ReservedDomain]
    all_pods: bool  # if False, GPUs that look free may be used by pods that are hidden
    capacity: Capacity | None
    timeline: Timeline
    preemptions: Preemptions


class ViewCache:
    def __init__(self, cluster: ClusterCache) -> None:
        self._cluster = cluster
        self._jobs: dict[str, GenericJob] = {}
        self._workloads = cluster.workloads_by_job
        self._pods = cluster[Pod].index(lambda pod: pod.job_uid)
        self._pod_usages: dict[str, PodUsage] = {}
        self._summaries: dict[str, JobSummary] = {}
        self._stale: set[str] = set()
        self._inputs: tuple[Routes, bool, bool] | None = None  # of every summary
        self._orders: dict[str, QueueOrder] | None = None
        self._domains: DomainView | None = None
        self._gpus: dict[DeviceId, str] | None = None
        for jobs in cluster.jobs:
            jobs.listen(self._on_job)
        cluster[Workload].listen(self._on_workload)
        cluster[Pod].listen(self._on_pod)
        cluster[Node].listen(self._on_node)
        cluster[ResourceSlice].listen(self._on_slice)
        cluster[Topology].listen(self._on_topology)
        cluster[HyperNode].listen(self._on_topology)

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
                self._summaries[uid] = without_reason(summary, _HIDDEN) if hidden else summary
            else:
                self._summaries.pop(uid, None)
        return self._summaries

    def queue_names(self) -> list[str]:
        """The visible queues. Only if there is none, the names that jobs give, typos and all."""
        cluster = self._cluster
        born = {q.metadata.name: q.metadata for q in cluster[ClusterQueue].values()}
        born |= {queue_name(q.metadata.name): q.metadata for q in cluster[Queue].values()}
        ages = {name: seconds(meta.creation_timestamp) for name, meta in born.items()}
        names = {use.name for use in self._usage((), 0)}
        names = names or {each.row.charged_to for each in self.summaries().values()}
        return sorted(names, key=lambda name: (ages.get(name, 0), name))

    def overview(self, now: float) -> Overview:
        cluster, summaries = self._cluster, self.summaries()
        if self._gpus is None:
            self._gpus = nodes_of_gpus(cluster[ResourceSlice].values())
        claimed = claimed_gpus(self._gpus, cluster[ResourceClaim].values())
        nodes = view_nodes(cluster[Node].values(), self._pod_usages.values(), summaries, claimed)
        users = (Pod, ResourceClaim) if self._gpus else (Pod,)
        sees_nodes, domains = not cluster.visibility(Node).is_hidden, self._view_domains()
        members = list(kueue_members(cluster[ClusterQueue].values(), cluster[Cohort].values()))
        if sees_nodes:
            used = (name for each in cluster[Queue].values() for name in each.status.allocated)
            capacity = capacity_with_gpus(cluster[Node].values(), claimed, used)
            members += volcano_members(cluster[Queue].values(), capacity)
        return Overview(
            Counter(summary.row.job.state for summary in summaries.values()),
            with_loans(self._usage(summaries.values(), now), loans(members)),
            nodes if sees_nodes else None,
            domains if domains.domains else None,
            view_reserved(domains, summaries.values()) if domains.domains else [],
            all(cluster.visibility(kind) is Visibility.CLUSTER for kind in users),
            capacity_of(nodes) if sees_nodes else None,
            view_timeline(summaries.values()),
            view_preemptions(summaries.values(), now),
        )

    def job_detail(self, lookup: Lookup, now: float) -> JobDetail | None:
        """If several jobs have the name, the newest."""
        summaries = self.summaries().values()
        named = (each for each in summaries if lookup.matches(each.row))
        if (summary := max(named, key=lambda each: each.created, default=None)) is None:
            return None
        row, uid = summary.row, summary.row.job.uid
        workload = self._workloads.first(uid)
        order = self._queue_order(workload) if workload and row.job.state is State.WAITING else None
        victims = caused_by(uid, summaries, now)
        return view_job_detail(row, self._jobs[uid], workload, self._pods[uid], order, victims, now)

    def log_subject(self, namespace: str, uid: str) -> Subject | None:
        summary = self.summaries().get(uid)
        if summary is None or summary.row.job.namespace != namespace:
            return None
        version = [each.metadata.resource_version for each in self._pods[uid]], summary.attempts
        return Subject(self._jobs[uid], self._workloads.first(uid), summary.attempts, version)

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

    def _view_domains(self) -> DomainView:
        if self._domains is None:
            cluster = self._cluster
            nodes = (node.metadata for node in cluster[Node].values())
            topologies, hyper_nodes = cluster[Topology].values(), cluster[HyperNode].values()
            self._domains = view_domains(nodes, topologies, hyper_nodes)
        return self._domains

    def _on_node(self, old: Node | None, new: Node | None) -> None:
        if not (old and new and old.metadata.labels == new.metadata.labels):
            self._domains = None

    def _on_slice(self, old: ResourceSlice | None, new: ResourceSlice | None) -> None:
        self._gpus = None

    def _on_topology(self, old: Object | None, new: Object | None) -> None:
        self._domains = None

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
