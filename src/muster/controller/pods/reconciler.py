"""The next move for a job whose pods muster makes."""

from collections.abc import Callable
from functools import partial

from msgspec.structs import replace

from muster.controller.operation import Operation
from muster.controller.pods.create import PodCreator
from muster.controller.pods.dependents import Dependents
from muster.controller.pods.observe import JobObserver, ObservedJob
from muster.controller.pods.status import StatusWriter
from muster.controller.state.informers import Informers
from muster.controller.state.writer import Writer
from muster.core.lifecycle import desired_pods
from muster.core.lifecycle.policy import Cleanup
from muster.core.lifecycle.state import Phase
from muster.kube.parallel import for_each_parallel


class PodReconciler:
    def __init__(
        self,
        informers: Informers,
        observer: JobObserver,
        writer: Writer,
        dependents: Dependents,
        status: StatusWriter,
        clock: Callable[[], float],
    ) -> None:
        self.observer = observer
        self._writer = writer
        self._dependents = dependents
        self._status = status
        self._creator = PodCreator(informers, writer, dependents, status, clock)
        self._recovery = informers.settings.recovery_config()

    def sync_status(self, observed: ObservedJob, *, has_workload: bool) -> Operation | None:
        """What has happened is stored before anything is done about it. Mere counts can wait.

        So does the first status, for the entry: a job's place in line is by its resourceVersion.
        """
        same = replace(observed.state, pod_counts=observed.stored.pod_counts) == observed.stored
        if same and (observed.job.status.muster.phase or not has_workload):
            return None
        return Operation("UpdateStatus", partial(self._status.store, observed, observed.state))

    def sync_pods(self, observed: ObservedJob) -> Operation | float:
        """Or, with nothing to do, when to look again."""
        state, policy = observed.stored, observed.policy
        doomed = [
            observed.pods[replica]
            for replica in sorted(state.to_delete)
            if replica in observed.pods
        ]
        doomed += () if state.started else observed.unidentified
        if leaving := [pod for pod in doomed if not pod.metadata.deleting]:
            return Operation(
                "DeletePods", partial(for_each_parallel, leaving, self._writer.delete_if_exists)
            )
        if observed.now >= desired_pods.expires_at(state, policy):
            return Operation("DeleteJob", partial(self._writer.delete, observed.job))
        if state.phase is Phase.ENDED and state.dependents and policy.cleanup is not Cleanup.NONE:
            return Operation("RemoveFixtures", partial(self._tidy, observed))
        if isinstance(hiring := self._creator.next_operation(observed), Operation):
            return hiring
        if observed.state != state or observed.job.is_outdated(observed.now):
            return Operation(
                "UpdateCounts",
                partial(self._status.store, observed, observed.state),
                low_priority=True,
            )
        return min(
            hiring,
            desired_pods.due_at(state, policy, observed.pod_states, self._recovery, observed.now),
        )

    async def _tidy(self, observed: ObservedJob) -> None:
        if observed.policy.roles:
            await self._dependents.remove(observed.job)
        await self._status.store(observed, replace(observed.state, dependents=""))
