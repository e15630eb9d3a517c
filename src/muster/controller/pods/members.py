"""The upkeep of a job that is made of pods: its Workload's owners, excess pods and finalizers."""

import contextlib
import math
from collections.abc import Iterator
from functools import partial

from muster.api.k8s.patch import conditional
from muster.api.k8s.pod import Pod
from muster.api.kueue import constants as kueue
from muster.api.kueue.workload import Workload
from muster.controller.operation import Operation, Purpose
from muster.controller.state.informers import subject_of
from muster.controller.state.manager import Manager
from muster.core.workload.info import WorkloadInfo
from muster.integrations.composed.finalizers import release_times
from muster.integrations.composed.job import ComposedJob
from muster.integrations.interface import GenericJob
from muster.kube.errors import Conflict, NotFound
from muster.kube.parallel import for_each_parallel


class MemberKeeper:
    def __init__(self, manager: Manager) -> None:
        self._informers = manager.informers
        self._writer = manager.writer
        self._events = manager.events

    def operations(
        self,
        job_uid: str,
        job: GenericJob | None,
        workload: Workload | None,
        info: WorkloadInfo | None,
        now: float,
    ) -> Iterator[Operation | float]:
        """The owners come first, or the Workload would be collected with the pods that go."""
        if isinstance(job, ComposedJob) and not (info and info.finished):
            if workload and (owners := job.workload_owners()) != workload.metadata.owner_references:
                patch = conditional(workload, {"metadata": {"ownerReferences": owners}})
                yield Operation("SetOwners", partial(self._writer.patch, workload, patch))
            if excess := job.excess_pods():
                delete = partial(for_each_parallel, excess, partial(self._delete_excess, job))
                yield Operation("DeleteExcessPods", delete, Purpose.CHANGE_PODS)
            if not self._informers.is_being_deleted(job.metadata.namespace):
                yield self._release(release_times(job), now)
                return
        yield self._release(((0.0, pod) for pod in self._informers.pods_by_job[job_uid]), now)

    def _release(self, times: Iterator[tuple[float, Pod]], now: float) -> Operation | float:
        kept = [(at, pod) for at, pod in times if kueue.MANAGED in pod.metadata.finalizers]
        if due := [pod for at, pod in kept if at <= now]:
            remove = partial(for_each_parallel, due, self._remove_finalizer)
            return Operation("ReleasePods", remove, Purpose.CHANGE_PODS)
        return min((at for at, _ in kept), default=math.inf)

    async def _remove_finalizer(self, pod: Pod) -> None:
        with contextlib.suppress(Conflict, NotFound):  # the next reconcile tries again
            await self._writer.remove_finalizer(pod, kueue.MANAGED)

    async def _delete_excess(self, job: ComposedJob, pod: Pod) -> None:
        await self._writer.delete_if_exists(pod)
        text = f"Deleted, because {job.WHY_EXCESS}"
        self._events.emit(subject_of(pod), "ExcessPodDeleted", text, warning=True)
