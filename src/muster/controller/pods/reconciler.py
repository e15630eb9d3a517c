"""The next operation on a managed job's status, pods and dependents."""

from functools import partial

from msgspec.structs import replace

from muster.controller.operation import Operation, Purpose
from muster.controller.pods.create import PodCreator
from muster.controller.pods.dependents import Dependents
from muster.controller.pods.observe import ObservedJob
from muster.controller.pods.status import StatusWriter
from muster.controller.state.manager import Manager
from muster.core.lifecycle import desired_pods
from muster.core.lifecycle.policy import Cleanup
from muster.core.lifecycle.state import Phase
from muster.kube.parallel import for_each_parallel


class PodReconciler:
    def __init__(self, manager: Manager) -> None:
        self._manager = manager
        self._writer = manager.writer
        self._status = StatusWriter(manager)
        self._dependents = Dependents(manager.client, self._status.emit)
        self._creator = PodCreator(manager, self._dependents, self._status)
        self._recovery = manager.informers.settings.recovery_config()

    def sync_status(self, observed: ObservedJob, *, has_workload: bool) -> Operation | None:
        """Store the new job state before anything is done about it. Pod counts alone can wait.

        A new job's first status waits for its Workload, since the job's place in line is taken from
        its resourceVersion.
        """
        same = replace(observed.state, pod_counts=observed.stored.pod_counts) == observed.stored
        if same and (observed.job.status.muster.phase or not has_workload):
            return None
        store = partial(self._status.store, observed, observed.state)
        return Operation("UpdateStatus", store, Purpose.STORE_STATE)

    def sync_pods(self, observed: ObservedJob) -> Operation | float:
        """The next write that its stored state calls for, or else when to reconcile it again."""
        state, policy = observed.stored, observed.policy
        unwanted = [observed.pods[r] for r in sorted(state.to_delete) if r in observed.pods]
        unwanted += () if state.started else observed.unidentified
        if to_delete := [pod for pod in unwanted if not pod.metadata.deleting]:
            if until := self._manager.hold_for_logs(observed.job.metadata.uid, to_delete):
                return until
            delete = partial(for_each_parallel, to_delete, self._writer.delete_if_exists)
            return Operation("DeletePods", delete, Purpose.CHANGE_PODS)
        if observed.now >= desired_pods.expires_at(state, policy):
            return Operation("DeleteJob", partial(self._writer.delete, observed.job))
        if state.phase is Phase.ENDED and state.dependents and policy.cleanup is not Cleanup.NONE:
            return Operation("RemoveDependents", partial(self._remove_dependents, observed))
        if isinstance(create := self._creator.next_operation(observed), Operation):
            return create
        if observed.state != state or observed.job.is_outdated(observed.now):
            store = partial(self._status.store, observed, observed.state)
            return Operation("UpdateCounts", store, Purpose.STORE_COUNTS, low_priority=True)
        due = desired_pods.due_at(state, policy, observed.pod_states, self._recovery, observed.now)
        return min(create, due)

    async def _remove_dependents(self, observed: ObservedJob) -> None:
        if observed.policy.roles:
            await self._dependents.remove(observed.job)
        await self._status.store(observed, replace(observed.state, dependents=""))
