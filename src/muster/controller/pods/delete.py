"""Removing pods that stay too long: by a forced delete, or by taking off their finalizers."""

import contextlib
import math
from collections.abc import Collection, Iterator
from functools import partial

from muster import keys
from muster.api.k8s.pod import Pod
from muster.controller.operation import Operation, Purpose
from muster.controller.pods.observe import ObservedJob
from muster.controller.state.manager import Manager
from muster.controller.state.nodes import NodeSync
from muster.core.lifecycle import desired_pods
from muster.core.workload.observed import RunState
from muster.integrations.interface import GenericJob
from muster.integrations.managed import pods as managed_pods
from muster.kube.errors import Conflict, NotFound
from muster.kube.parallel import for_each_parallel

SHORTEST_GRACE = 1  # with 0 a pod would be forgotten while its processes still ran


class PodDeleter:
    """Each method gives an operation or, with nothing to do, when to come back."""

    def __init__(self, manager: Manager, nodes: NodeSync) -> None:
        self._informers = manager.informers
        self._writer = manager.writer
        self._nodes = nodes
        self._longest_grace = manager.informers.settings.longest_grace()

    def force_delete(self, job_uid: str, now: float) -> Operation | float:
        """Delete a terminating pod again if its node is lost, or its grace period is too long.

        A lost node's kubelet would never confirm that the pod has ended. But the node may only be
        cut off, so a StatefulSet's pod stays until Kubernetes or an admin knows better.
        """
        pods = self._informers.pods_by_job[job_uid]
        deadlines = [(at, pod, grace) for pod in pods for at, grace in self._deadlines(pod)]
        for grace, name in ((0, "DeleteLostPods"), (SHORTEST_GRACE, "KillPods")):
            due = [p for at, p, g in deadlines if at <= now and g == grace and p.metadata.deleting]
            if due := [pod for pod in due if grace or not pod.has_identity]:
                delete = partial(self._writer.delete_if_exists, grace=grace)
                return Operation(name, partial(for_each_parallel, due, delete), Purpose.CHANGE_PODS)
        return min((at for at, _, _ in deadlines if at > now), default=math.inf)

    def delete_gated(self, job_uid: str) -> Operation | float:
        """The gated pods of a job that is gone have never run, and nobody would place them."""
        pods = self._informers.pods_by_job[job_uid]
        if not (gated := [p for p in pods if p.spec.is_gated and not p.metadata.deleting]):
            return math.inf
        delete = partial(for_each_parallel, gated, self._writer.delete_if_exists)
        return Operation("DeleteGatedPods", delete, Purpose.CHANGE_PODS)

    def delete_strays(self, job: GenericJob | None) -> Operation | float:
        """They go once the job is stopped, so that it starts again whole under its controller."""
        strays = job.stray_pods(self._informers.pods_by_job[job.metadata.uid]) if job else ()
        staying = [pod for pod in strays if not pod.metadata.deleting]
        if not (job and staying) or job.progress().run_state is RunState.RUNNING:
            return math.inf
        delete = partial(for_each_parallel, staying, self._writer.delete_if_exists)
        return Operation("DeleteStrayPods", delete, Purpose.CHANGE_PODS)

    def remove_finalizers(self, job_uid: str, observed: ObservedJob | None) -> Operation | float:
        """Once the stored job state has recorded how a pod ended, or at once if its job is gone."""
        awaited = desired_pods.awaited(observed.stored) if observed else frozenset()
        done = [
            pod
            for pod in self._informers.pods_by_job[job_uid]
            if keys.JOB_TRACKING in pod.metadata.finalizers
            and (observed is None or pod.metadata.deleting or pod.ended)
            and not (managed_pods.replica_of(pod) in awaited and pod.metadata.controller)
        ]
        # One that is being deleted may have a name that its successor is waiting for.
        can_wait = not any(pod.metadata.deleting for pod in done)
        return self._take_off(keys.JOB_TRACKING, done, "RemovePodFinalizers", low_priority=can_wait)

    def untrack_disrupted(self, job: GenericJob | None) -> Operation | float:
        """Keep a job's own controller from counting a machine's fault against its retries."""
        if job is None or not job.queue_name():
            return math.inf
        lost = job.disrupted_pods(self._informers.pods_by_job[job.metadata.uid])
        return self._take_off(job.TRACKING_FINALIZER, lost, "UntrackPods", low_priority=False)

    def _deadlines(self, pod: Pod) -> Iterator[tuple[float, int]]:
        """When it is deleted again if it is still terminating, and with what grace period."""
        if (lost_at := self._nodes.lost_at(pod)) is not None:
            yield lost_at, 0
        grace = pod.metadata.deletion_grace_period_seconds or 0
        if pod.live and grace > max(self._longest_grace, SHORTEST_GRACE):
            yield pod.grace_began_at + self._longest_grace, SHORTEST_GRACE

    def _take_off(
        self, finalizer: str, pods: Collection[Pod], name: str, *, low_priority: bool
    ) -> Operation | float:
        async def remove(pod: Pod) -> None:
            with contextlib.suppress(Conflict, NotFound):  # the next reconcile tries again
                await self._writer.remove_finalizer(pod, finalizer)

        if not pods:
            return math.inf
        run = partial(for_each_parallel, pods, remove)
        return Operation(name, run, Purpose.CHANGE_PODS, low_priority)
