"""Summing up a job's pods, for the choice of its next action."""

from collections import Counter
from collections.abc import Callable

from muster.api.k8s.conditions import find_condition, true_condition
from muster.api.k8s.meta import seconds
from muster.api.k8s.pod import Pod
from muster.api.kueue.workload import Workload
from muster.api.podspec.inject import pinned_node
from muster.api.podspec.pod_info import role_of
from muster.controller.state.informers import Informers
from muster.controller.state.nodes import NodeSync
from muster.controller.state.refusals import LONGEST_REFUSAL
from muster.core.model.wait_reason import WaitCode, WaitReason
from muster.core.workload.observed import PodSummary
from muster.core.workload.startup import Startup
from muster.integrations.interface import GenericJob
from muster.integrations.managed.pod_startup import read_startup
from muster.integrations.managed.pods import is_unschedulable, scheduler_message
from muster.kube.informer import version_of


class PodSummarizer:
    def __init__(self, informers: Informers, nodes: NodeSync, clock: Callable[[], float]) -> None:
        self._informers = informers
        self._nodes = nodes
        # When each unbound pod lost its last scheduling gate, which the pod does not record.
        self._ungated_at = {
            pod.metadata.uid: clock()
            for pod in informers.pods.values()
            if pod.live and not pod.spec.node_name and pod.metadata.generation != 1
        }
        self._last_gone: dict[str, float] = {}  # by the job's UID, while it has a Workload
        self._clock = clock
        self._failed_creates = informers.failed_creates.index(
            lambda event: (event.metadata.namespace, event.involved_object.uid)
        )
        self._failed_setups = [
            events.index(lambda event: event.involved_object.uid)
            for events in informers.failed_setups
        ]
        informers.pods.listen(self._pod_changed)
        informers.workloads.listen(self._workload_changed)

    def refused_pod(self, job: GenericJob, since: float) -> WaitReason | None:
        """Why the API server last refused one of the pods that are created for this job."""
        if stated := job.create_refusal():
            return WaitReason(WaitCode.REFUSED, stated[:LONGEST_REFUSAL])
        events = self._failed_creates[job.metadata.namespace, job.metadata.uid]
        latest = max(events, key=version_of, default=None)
        if latest is None or seconds(latest.last_timestamp) < since:
            return None
        return WaitReason(WaitCode.REFUSED, latest.message[:LONGEST_REFUSAL])

    def summarize(self, job_uid: str, now: float) -> PodSummary:
        pods = self._informers.pods_by_job[job_uid]
        live = [pod for pod in pods if pod.live]
        gated = [pod for pod in live if pod.spec.scheduling_gates]
        unbound = [pod for pod in live if not (pod.spec.node_name or pod.spec.scheduling_gates)]
        refused = [pod for pod in unbound if is_unschedulable(pod)]
        # A nominated pod waits for its victims, whose grace period may outlast the bind timeout.
        not_nominated = [pod for pod in unbound if not pod.status.nominated_node_name]
        starting = [pod for pod in live if not (pod.metadata.deleting or pod.spec.is_gated)]
        lost = [pod for pod in live if self._nodes.is_lost(pod, now)]
        return PodSummary(
            Counter(map(role_of, live)),
            any_ended=len(live) < len(pods),
            any_staying=not all(pod.metadata.deleting for pod in live),
            newest=max((_created_before(pod) for pod in live), default=0.0),
            last_gone=self._last_gone.get(job_uid, 0.0),
            ready=sum(bool(true_condition(pod.status.conditions, "Ready")) for pod in live),
            gated=sum(pod.spec.is_gated for pod in gated),
            other_gate=next((name for pod in gated for name in pod.spec.other_gates), ""),
            unbound_since=min(map(self._schedulable_since, not_nominated), default=None),
            unschedulable=bool(refused),
            why_unbound=next(map(scheduler_message, refused or unbound), "")[:LONGEST_REFUSAL],
            unschedulable_since=self._stalled_since(live, unbound) if refused else None,
            refused_on=frozenset(filter(None, map(pinned_node, refused))),
            lost=frozenset(pod.spec.node_name for pod in lost),
            lost_roles=frozenset(map(role_of, lost)),
            startup=Startup.of_all(self._startup(pod, now) for pod in starting),
            ungated=Counter(role_of(pod) for pod in live if not pod.spec.is_gated),
            any_ungated_staying=bool(starting),
        )

    def _schedulable_since(self, pod: Pod) -> float:
        return max(_created_before(pod), self._ungated_at.get(pod.metadata.uid, 0.0))

    def _stalled_since(self, live: list[Pod], unbound: list[Pod]) -> float | None:
        """Since when kube-scheduler has bound none, unless a pod awaits something else."""
        if any(map(self._may_yet_fit, unbound)):
            return None
        decisions = filter(
            None, (find_condition(p.status.conditions, "PodScheduled") for p in live)
        )
        decided = (seconds(each.last_transition_time) + 1 for each in decisions)
        return max(*decided, *map(self._schedulable_since, live))

    def _may_yet_fit(self, pod: Pod) -> bool:
        """Whether it waits for its victims to end, or for a volume to be provisioned."""
        namespace, volumes = pod.metadata.namespace, pod.spec.volumes or ()
        claims = filter(
            None, (self._informers.claims.get(namespace, n) for n in pod.spec.claim_names)
        )
        return bool(
            pod.status.nominated_node_name
            or any(volume.ephemeral is not None for volume in volumes)
            or any(not claim.spec.volume_name for claim in claims)
        )

    def _startup(self, pod: Pod, now: float) -> Startup:
        failures = (event for events in self._failed_setups for event in events[pod.metadata.uid])
        return read_startup(pod, failures, now)

    def _pod_changed(self, old: Pod | None, new: Pod | None) -> None:
        if old and new is None and old.job_uid and self._informers.workloads_by_job[old.job_uid]:
            self._last_gone[old.job_uid] = self._clock()
        if old and (new is None or new.spec.node_name):
            self._ungated_at.pop(old.metadata.uid, None)
        elif old and new and old.spec.scheduling_gates and not new.spec.scheduling_gates:
            self._ungated_at[new.metadata.uid] = self._clock()

    def _workload_changed(self, old: Workload | None, new: Workload | None) -> None:
        if old and new is None:
            self._last_gone.pop(old.job_uid, None)


def _created_before(pod: Pod) -> float:
    """The timestamp is rounded down, and a deadline that counts from it must not come early."""
    return seconds(pod.metadata.creation_timestamp) + 1
