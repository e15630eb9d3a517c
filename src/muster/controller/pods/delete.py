"""Seeing that a job's pods go when they should, and that nothing of muster's keeps them."""

import contextlib
import math
from collections.abc import Collection, Iterator
from functools import partial

from muster import keys
from muster.api.k8s.meta import seconds
from muster.api.k8s.pod import Pod
from muster.controller.operation import Operation
from muster.controller.pods.observe import ObservedJob
from muster.controller.state.informers import Informers
from muster.controller.state.nodes import NodeSync
from muster.controller.state.writer import Writer
from muster.core.lifecycle import desired_pods
from muster.integrations.interface import GenericJob
from muster.integrations.managed import pods as managed_pods
from muster.kube.errors import Conflict, NotFound
from muster.kube.parallel import for_each_parallel

SHORTEST_GRACE = 1  # with 0 a pod would be forgotten while its processes still ran


class PodDeleter:
    """Each method gives a move or, with nothing to do, when to look again."""

    def __init__(self, informers: Informers, nodes: NodeSync, writer: Writer) -> None:
        self._informers = informers
        self._nodes = nodes
        self._writer = writer
        self._longest_grace = informers.settings.longest_grace()

    def force_delete(self, job_uid: str, now: float) -> Operation | float:
        """A pod on a lost node has nobody to say that it ended. Another may just not want to."""
        pods = self._informers.pods_by_job[job_uid]
        deadlines = [(at, pod, grace) for pod in pods for at, grace in self._deadlines(pod)]
        for grace, what in ((0, "GiveUpPods"), (SHORTEST_GRACE, "KillPods")):
            due = [p for at, p, g in deadlines if at <= now and g == grace and p.metadata.deleting]
            if due:
                return Operation(
                    what,
                    partial(
                        for_each_parallel, due, partial(self._writer.delete_if_exists, grace=grace)
                    ),
                )
        return min((at for at, _, _ in deadlines if at > now), default=math.inf)

    def release(self, job_uid: str, observed: ObservedJob | None) -> Operation | float:
        """Once the stored life has no more to learn from them. Without a job, that is at once."""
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
        return self._without(keys.JOB_TRACKING, done, "ReleasePods", low_priority=can_wait)

    def excuse(self, job: GenericJob | None) -> Operation | float:
        """Keep a job's own controller from counting a machine's fault against its retries."""
        if job is None or not job.queue_name():
            return math.inf
        lost = job.disrupted_pods(self._informers.pods_by_job[job.metadata.uid])
        return self._without(job.TRACKING_FINALIZER, lost, "ExcusePods", low_priority=False)

    def _deadlines(self, pod: Pod) -> Iterator[tuple[float, int]]:
        """When it is deleted again if it is still terminating, and with what grace period."""
        if (lost_at := self._nodes.lost_at(pod)) is not None:
            yield lost_at, 0
        grace = pod.metadata.deletion_grace_period_seconds or 0
        if pod.live and grace > max(self._longest_grace, SHORTEST_GRACE):
            told_at = seconds(pod.metadata.deletion_timestamp) - grace
            yield told_at + self._longest_grace, SHORTEST_GRACE

    def _without(
        self, finalizer: str, pods: Collection[Pod], what: str, *, low_priority: bool
    ) -> Operation | float:
        async def remove(pod: Pod) -> None:
            with contextlib.suppress(Conflict, NotFound):  # the next look has it as it is now
                await self._writer.remove_finalizer(pod, finalizer)

        return (
            Operation(what, partial(for_each_parallel, pods, remove), low_priority)
            if pods
            else math.inf
        )
