"""Placing the pods that another controller creates: each gets its node, and loses its gate."""

import math
from functools import partial

from msgspec.structs import replace

from muster.api.k8s.pod import Pod
from muster.api.kueue.workload import Workload
from muster.api.podspec import inject
from muster.api.podspec.pod_info import role_of
from muster.controller.operation import Operation, Purpose
from muster.controller.pods.create import PODS_IN_ONE_STEP
from muster.controller.pods.stop import PodStopper
from muster.controller.state.manager import Manager
from muster.controller.state.nodes import NodeSync
from muster.core.model.admission import Assignment, Pin
from muster.core.workload import gates
from muster.core.workload.info import WorkloadInfo
from muster.core.workload.observed import Observed
from muster.integrations.composed.job import ComposedJob
from muster.integrations.interface import GenericJob
from muster.integrations.managed.pod_failures import NODE_LOST
from muster.integrations.managed.pods import is_unschedulable
from muster.integrations.workload.attempts import present_attempt
from muster.integrations.workload.builder import pod_labels
from muster.integrations.workload.topology import stored_assignments
from muster.kube.parallel import for_each_parallel

_NODE_LOST = NODE_LOST, "Its node has stopped answering"
_MISPLACED = "Unschedulable", "It no longer fits on the node that it was sent to"


class GateOpener:
    def __init__(self, manager: Manager, nodes: NodeSync) -> None:
        self._informers = manager.informers
        self._cluster = manager.workloads.scheduler.cache.cluster
        self._scheduler = manager.workloads.scheduler
        self._workloads = manager.workloads
        self._writer = manager.writer
        self._nodes = nodes
        self._stopper = PodStopper(manager)

    def next_operation(
        self, job: GenericJob, workload: Workload, observed: Observed, now: float
    ) -> Operation | float:
        info, summary = observed.workload, observed.pods
        if info is None or not (summary.gated or summary.unschedulable or summary.lost):
            return math.inf
        live = (pod for pod in self._informers.pods_by_job[job.metadata.uid] if pod.live)
        # Pods that wait for room go in the order in which they were created.
        pods = {pod.metadata.name: pod for pod in sorted(live, key=_age)}
        placements = [self._placement(pod, info, now) for pod in pods.values()]
        if subgroups := job.subgroups():
            placements = gates.in_subgroups(placements, subgroups)
        assumed = self._cluster.assumed_pods(info.gang)
        if doomed := [pods[name] for name in gates.to_replace(observed, placements, assumed)]:
            run = partial(for_each_parallel, doomed, partial(self._replace, job))
            return Operation("ReplacePods", run, Purpose.CHANGE_PODS)
        if self._scheduler.is_mischarged(info.gang.uid):
            return math.inf  # the scheduler has yet to correct the charge, or has no quota for it
        if due := [(pods[n], own) for n, own in gates.to_ungate(observed, placements, assumed)]:
            ungate = partial(self._ungate, job, workload, info)
            run = partial(for_each_parallel, due[:PODS_IN_ONE_STEP], ungate)
            return Operation("UngatePods", run, Purpose.START_JOB)
        return math.inf

    def _placement(self, pod: Pod, info: WorkloadInfo, now: float) -> gates.PodPlacement:
        return gates.PodPlacement(
            pod.metadata.name,
            role_of(pod),
            pod.spec.is_gated,
            inject.pinned_node(pod),
            is_unschedulable(pod),
            pod.metadata.deleting,
            self._nodes.is_lost(pod, now),
            labels=pod.metadata.labels,
            bound=pod.spec.node_name,
            barred=pod.spec.is_gated and not self._workloads.claims.is_ready(pod, info),
        )

    async def _ungate(
        self,
        job: GenericJob,
        workload: Workload,
        info: WorkloadInfo,
        placed: tuple[Pod, Assignment],
    ) -> None:
        pod, own = placed
        if own.pin is not Pin.NONE and (stored := stored_assignments(workload).get(own.role)):
            (node,) = own.nodes
            domain = stored.selector(self._informers.node_labels(node))
            own = replace(own, node_labels={**domain, **own.node_labels})
        patch = inject.ungate(pod, own, present_attempt(job, workload))
        if isinstance(job, ComposedJob) and info.admission:  # no template has given it these
            labels = pod_labels(job, workload.local_queue, info.admission)
            metadata = patch.body["metadata"]
            metadata |= job.marks_for(pod, metadata.get("labels", {}) | labels)
        await self._writer.patch(pod, patch)

    async def _replace(self, job: GenericJob, pod: Pod) -> None:
        """Without its conditions, a composed job's pod would look as if its user had deleted it."""
        if isinstance(job, ComposedJob):
            await self._stopper.stop(*(_NODE_LOST if pod.spec.node_name else _MISPLACED), pod)
        else:
            await self._writer.delete_pod_of(job, pod)


def _age(pod: Pod) -> tuple[object, str]:
    return pod.metadata.creation_timestamp, pod.metadata.name
