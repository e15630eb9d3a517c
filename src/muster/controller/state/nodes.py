"""Keeping the scheduler's cluster state in step with the nodes, pods and ResourceQuotas."""

import asyncio
from collections.abc import Callable

from msgspec.structs import replace

from muster import keys
from muster.api.devices.amounts import with_claim_usage
from muster.api.k8s.disruption_budget import DisruptionBudget
from muster.api.k8s.event import Event
from muster.api.k8s.meta import seconds
from muster.api.k8s.node import Node
from muster.api.k8s.pod import Pod
from muster.api.k8s.resource_quota import ResourceQuota
from muster.api.kueue import constants as kueue
from muster.api.podspec.pod_info import read_pod_info
from muster.api.podspec.resize import spec_in_effect
from muster.controller.state.informers import Informers, read_or_skip
from muster.core.placement.cluster import ClusterState
from muster.core.placement.pod_info import PodInfo
from muster.integrations.managed.pod_failures import FailedCreate, is_healthy
from muster.integrations.volcano.topology.tree import HyperNodeTree
from muster.kube.informer import version_of

# Reconciling a job reads all of its pods. So while a large gang starts, the changes to its pods
# are collected for a moment, and the job is reconciled once for all of them.
LARGE_GANG = 16
DELAY_PER_POD = 0.001
LONGEST_DELAY = 1.0


class NodeSync:
    def __init__(self, informers: Informers, cluster: ClusterState) -> None:
        self.on_job: Callable[[str], None] = lambda job_uid: None
        self.request_schedule: Callable[[], None] = lambda: None
        self._informers = informers
        self._cluster = cluster
        self._debounced = set[str]()  # jobs, by UID
        self._deleted_at: dict[str, float] = {}  # of pods, by UID, seen terminating but not ended
        self._lost_node_timeout = informers.settings.recovery_config().lost_node
        self._pods_by_node = informers.pods.index(lambda pod: pod.spec.node_name or None)
        self._failed_mounts = informers.failed_mounts.index(lambda event: event.involved_object.uid)
        self._hyper_nodes = self._hyper_node_specs()
        self._tree = HyperNodeTree(informers.hyper_nodes.values())
        for node in informers.nodes.values():
            self._node_changed(None, node)
        for pod in informers.pods.values():
            self._pod_changed(None, pod)
        for quota in informers.resource_quotas.values():
            self._quota_changed(None, quota)
        for budget in informers.disruption_budgets.values():
            self._budget_changed(None, budget)
        informers.disruption_budgets.listen(self._budget_changed)
        informers.nodes.listen(self._node_changed)
        informers.pods.listen(self._pod_changed)
        for events in informers.failed_setups:
            events.listen(self._setup_failed)
        informers.failed_creates.listen(self._create_failed)
        informers.resource_quotas.listen(self._quota_changed)

    def not_ready_since(self, pod: Pod) -> float | None:
        """Since when a live pod's node has not been ready, or has not existed."""
        if not (pod.live and pod.spec.node_name):
            return None
        node = self._informers.nodes.get("", pod.spec.node_name)
        since = node.not_ready_since if node else 0.0
        return None if since is None else max(since, seconds(pod.metadata.creation_timestamp))

    def lost_at(self, pod: Pod) -> float | None:
        since = self.not_ready_since(pod)
        return None if since is None else since + self._lost_node_timeout

    def is_lost(self, pod: Pod, now: float) -> bool:
        return (lost_at := self.lost_at(pod)) is not None and lost_at <= now

    def seen_deleted_at(self, pod: Pod) -> float | None:
        return self._deleted_at.get(pod.metadata.uid)

    def failed_mounts(self, pod: Pod) -> str:
        """All that its kubelet has said of volumes that it could not mount, the latest first."""
        events = sorted(self._failed_mounts[pod.metadata.uid], key=version_of, reverse=True)
        return "\n".join(event.message for event in events)

    def follow_hyper_nodes(self) -> None:
        """Called as the queue config is replaced, so that its tiers and the nodes' labels agree."""
        if (specs := self._hyper_node_specs()) == self._hyper_nodes:
            return
        self._hyper_nodes, self._tree = specs, HyperNodeTree(self._informers.hyper_nodes.values())
        for node in self._informers.nodes.values():
            self._cluster.set_node(node.metadata.name, read_or_skip(self._tree.read_node, node))

    def _hyper_node_specs(self) -> object:
        return {each.metadata.name: each.spec for each in self._informers.hyper_nodes.values()}

    def claim_changed(self, pod: Pod) -> None:
        """Its gate may have been waiting for that claim."""
        if pod.spec.is_gated:
            self._pod_changed(pod, pod)

    def _read_pod(self, pod: Pod) -> PodInfo:
        """Its claims count in ResourceQuotas at once, though they are created a moment later."""
        info, claims = read_pod_info(pod), self._informers.device_claims
        if not claims.classes:
            return info
        own = claims.of_existing(pod, set()).claims
        amounts = with_claim_usage(info.quota_usage.amounts, own, info.requests, claims)
        return replace(info, quota_usage=replace(info.quota_usage, amounts=amounts))

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        if (either := new or old) is None:
            return
        name = either.metadata.name
        self._cluster.set_node(name, read_or_skip(self._tree.read_node, new))
        if old is None or new is None or old.not_ready_since != new.not_ready_since:
            for pod in self._pods_by_node[name]:
                self._enqueue_job_of(pod)
        self.request_schedule()

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if (either := new or old) is None:
            return
        if new is None:
            self._deleted_at.pop(either.metadata.uid, None)
        elif new.metadata.deleting and not new.ended:
            self._deleted_at.setdefault(new.metadata.uid, new.grace_began_at)
        if moved := _placement_inputs(old) != _placement_inputs(new):
            info = read_or_skip(self._read_pod, new if new and new.live else None)
            self._cluster.set_pod(either.metadata.uid, info)
        if new and (old is None or old.job_uid == new.job_uid) and self._debounce(new):
            return
        if moved:
            self.request_schedule()
        for pod in filter(None, (old, new)):
            self._enqueue_job_of(pod)

    def _debounce(self, pod: Pod) -> bool:
        """Returns whether the pod's job will be reconciled later, and so need not be now.

        A pod with a fault is never delayed, since it may be deleted before its fault has been read.
        """
        uid = pod.job_uid
        size = len(self._informers.pods_by_job[uid])
        if not uid or size < LARGE_GANG or not is_healthy(pod):
            return False

        def fire() -> None:
            self._debounced.remove(uid)
            self.request_schedule()
            self._enqueue_job_of(pod)

        if uid not in self._debounced:
            self._debounced.add(uid)
            asyncio.get_running_loop().call_later(min(size * DELAY_PER_POD, LONGEST_DELAY), fire)
        return True

    def _setup_failed(self, _: Event | None, new: Event | None) -> None:
        pod = new and self._informers.pods.get(new.metadata.namespace, new.involved_object.name)
        if pod:
            self._enqueue_job_of(pod)

    def _create_failed(self, _: FailedCreate | None, new: FailedCreate | None) -> None:
        if new and self._informers.workloads_by_job[new.involved_object.uid]:
            self.on_job(new.involved_object.uid)

    def _quota_changed(self, old: ResourceQuota | None, new: ResourceQuota | None) -> None:
        if either := new or old:
            quota = read_or_skip(ResourceQuota.read, new)
            self._cluster.set_resource_quota(either.metadata.namespace, either.metadata.name, quota)
            self.request_schedule()

    def _budget_changed(self, old: DisruptionBudget | None, new: DisruptionBudget | None) -> None:
        if either := new or old:
            selector = new.read() if new else None
            self._cluster.set_budget(either.metadata.namespace, either.metadata.name, selector)
            self.request_schedule()

    def _enqueue_job_of(self, pod: Pod) -> None:
        uid, tracked = pod.job_uid, is_tracked(pod)
        if uid and (tracked or self._informers.workloads_by_job[uid] or self._informers.job(uid)):
            self.on_job(uid)


def is_tracked(pod: Pod) -> bool:
    """Whether it has a finalizer that muster has to take off, even if its job is gone."""
    return keys.JOB_TRACKING in pod.metadata.finalizers or kueue.MANAGED in pod.metadata.finalizers


def _placement_inputs(pod: Pod | None) -> object:
    """All of a pod that the cluster state depends on."""
    if not (pod and pod.live):
        return None
    return spec_in_effect(pod), pod.metadata.labels, pod.metadata.deleting, pod.job_uid
