"""Stopping a job that is made of pods. It has nothing to suspend, so its pods are deleted."""

import contextlib
from functools import partial

import msgspec

from muster.api.k8s.conditions import Conditions, true_condition
from muster.api.k8s.patch import conditional
from muster.api.k8s.pod import Pod
from muster.api.kueue.workload import Workload
from muster.controller.state.informers import subject_of
from muster.controller.state.manager import Manager
from muster.core.workload import actions
from muster.integrations.composed.headcount import is_staying
from muster.integrations.composed.job import NOT_ADMITTED
from muster.integrations.interface import GenericJob
from muster.kube.errors import NotFound
from muster.kube.parallel import for_each_parallel

# Clients of Kueue look for the first. The second tells a pod's owner that it was not at fault.
_CONDITIONS = ("TerminationTarget", "DisruptionTarget")


class PodStopper:
    def __init__(self, manager: Manager) -> None:
        self._informers = manager.informers
        self._writer = manager.writer
        self._events = manager.events
        self._clock = manager.clock

    async def carry_out(
        self, action: actions.JobAction, job: GenericJob, workload: Workload | None
    ) -> None:
        """Such a job is never told to start or to reset: its admission opens its gates."""
        pods = list(filter(is_staying, self._informers.pods_by_job[job.metadata.uid]))
        if isinstance(action, actions.Fail):
            stop = partial(self.stop, "DependencyFailed", action.message)
        else:
            pods = [pod for pod in pods if not pod.spec.is_gated]
            evicted = workload and true_condition(workload.status.conditions, "Evicted")
            why = (
                (f"WorkloadEvictedDueTo{evicted.reason}", evicted.message or "")
                if evicted
                else None
            )
            stop = partial(self.stop, *(why or (NOT_ADMITTED, "Its job has to give back its room")))
        await for_each_parallel(pods, stop)

    async def stop(self, reason: str, message: str, pod: Pod) -> None:
        with contextlib.suppress(NotFound):
            if not true_condition(pod.status.conditions, _CONDITIONS[0]):
                conditions = Conditions(
                    pod.status.conditions, pod.metadata.generation, self._clock()
                )
                for kind in _CONDITIONS:
                    conditions.set(kind, True, reason, message)
                status = {"conditions": msgspec.to_builtins(conditions.done())}
                await self._writer.patch(pod, conditional(pod, {"status": status}, "status"))
            await self._writer.delete_if_exists(pod)
            self._events.emit(subject_of(pod), "Stopped", message)
