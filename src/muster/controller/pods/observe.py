"""Observing a managed job: its pods, and the job state that follows from them."""

from collections.abc import Mapping

from msgspec import Struct
from msgspec.structs import replace

from muster.api.errors import BadField
from muster.api.k8s.pod import Pod
from muster.api.podspec.inject import pinned_node
from muster.controller.state.manager import Manager
from muster.controller.state.nodes import NodeSync
from muster.core import reasons
from muster.core.lifecycle import desired_pods, sync, time_limit
from muster.core.lifecycle.policy import JobPolicy
from muster.core.lifecycle.state import Ending, JobState, PodStates, ReplicaId
from muster.core.model.admission import Admission
from muster.core.model.causes import Cause
from muster.core.placement.pod_info import NodeCounts
from muster.core.workload.info import WorkloadInfo
from muster.integrations.managed import pods as managed_pods
from muster.integrations.managed.job import ManagedJob


class ObservedJob(Struct, frozen=True):
    job: ManagedJob
    workload: WorkloadInfo | None
    policy: JobPolicy  # with no roles, if the job cannot be run as written
    pods: Mapping[ReplicaId, Pod]
    unidentified: list[Pod]  # somebody has taken off the label that says which pods they are
    pod_states: PodStates
    assumed_pods: NodeCounts
    stored: JobState  # as in the job's status. Only this one is used to create and delete pods
    state: JobState  # as it should be stored next
    now: float


class JobObserver:
    def __init__(self, manager: Manager, nodes: NodeSync) -> None:
        self._informers = manager.informers
        self._cluster = manager.workloads.scheduler.cache.cluster
        self._command_for = manager.command_for
        self._shapes = manager.workloads.shapes
        self._nodes = nodes
        self._raised_at = manager.tracebacks.raised_at
        self._recovery = manager.informers.settings.recovery_config()

    def observe(
        self, job: ManagedJob, info: WorkloadInfo | None, assumed: Admission | None, now: float
    ) -> ObservedJob:
        try:
            policy, invalid = job.policy(), ""
        except BadField as error:
            policy, invalid = JobPolicy(()), "" if job.unresolved() else str(error)
        if info and not info.charged:
            invalid = invalid or self._shapes.malformed(info.gang.uid)
        owned = (p for p in self._informers.pods_by_job[job.metadata.uid] if p.metadata.controller)
        found = [(managed_pods.replica_of(pod), pod) for pod in owned]
        pods = {replica: pod for replica, pod in found if replica}
        unidentified = [pod for replica, pod in found if replica is None and pod.live]
        assumed_pods = self._cluster.assumed_pods(info.gang) if info else {}
        containers = {role.name: role.container for role in policy.roles}

        def is_misplaced(replica: ReplicaId, pod: Pod) -> bool:
            node, charged = pinned_node(pod), bool(info and info.charged)
            return bool(node) and charged and node not in assumed_pods.get(replica.role, {})

        states = {
            replica: managed_pods.read_pod_state(
                pod,
                containers.get(replica.role, ""),
                self._nodes.not_ready_since(pod),
                is_misplaced(replica, pod),
                self._nodes.failed_mounts(pod),
                seen_deleted_at=self._nodes.seen_deleted_at(pod),
                raised_at=self._raised_at.get(pod.metadata.uid),
            )
            for replica, pod in pods.items()
        }
        if assumed and info:
            for replica in desired_pods.over_admission(states, assumed.counts(info.gang)):
                states[replica] = replace(states[replica], misplaced=True)
        stored, options = job.state(), job.run_options()
        if info and info.charged and (options.signal or options.requeues):
            lead = options.signal and options.signal.lead
            policy = time_limit.as_admitted(policy, stored, info, lead)
        if self._informers.is_being_deleted(job.metadata.namespace):  # its pods go before it does
            why = reasons.namespace_deleted().text
            state = sync.fail(stored, states, why, now, Ending.TERMINATED)
        elif invalid:
            state = sync.fail(stored, states, invalid, now, cause=Cause.FAILED)
        else:
            command = self._command_for(job)
            state = sync.next_state(stored, policy, states, command, self._recovery, now)
        return ObservedJob(
            job, info, policy, pods, unidentified, states, assumed_pods, stored, state, now
        )
