"""Telling the scheduler of the node pools, and a job of what the autoscalers say about its pods."""

from collections.abc import Sequence

from muster.api.autoscalers.events import EVENT_KINDS, AutoscalerEvent
from muster.api.k8s.meta import seconds
from muster.api.k8s.pod import Pod
from muster.api.podspec.pod_info import role_of
from muster.controller.state.informers import Informers
from muster.controller.state.workloads import WorkloadSync
from muster.core.model.admission import Eviction
from muster.core.model.node_pools import NodePool
from muster.core.scheduler import scale_up
from muster.core.workload.info import WorkloadInfo
from muster.kube.informer import version_of


class ScaleUpSync:
    def __init__(self, informers: Informers, workloads: WorkloadSync) -> None:
        self._informers = informers
        self._workloads = workloads
        self._timeout = informers.settings.timeouts().to_scale_up
        # The namespace is part of the key, so that an Event says nothing about another's pod.
        self._events = {
            name: informers.of(kind).index(lambda e: (e.metadata.namespace, e.involved_object.uid))
            for name, kind in EVENT_KINDS.items()
        }
        for kind in EVENT_KINDS.values():
            informers.of(kind).listen(self._event_changed)

    def set_pools(self, pools: Sequence[NodePool]) -> None:
        self._workloads.scheduler.cache.scale_ups.set_pools(pools)
        self._workloads.request_schedule()

    def deadline(self, info: WorkloadInfo, now: float) -> tuple[float, Eviction] | None:
        """When a job that waits for new nodes is to give up, and why."""
        if not (info.admission and info.admission.awaits_nodes):
            return None
        pods = self._informers.pods_by_job[info.gang.job]
        seen = (pod for pod in pods if pod.live and not pod.spec.scheduling_gates)
        unbound = [self._read(pod) for pod in seen if not pod.spec.node_name]
        cache = self._workloads.scheduler.cache
        return scale_up.deadline(cache, info.gang.uid, unbound, self._timeout, now)

    def _read(self, pod: Pod) -> scale_up.UnboundPod:
        meta, refusals = pod.metadata, {}
        for name, events in self._events.items():
            latest = max(events[meta.namespace, meta.uid], key=version_of, default=None)
            if latest and (text := latest.refusal()):
                refusals[name] = text
        return scale_up.UnboundPod(role_of(pod), seconds(meta.creation_timestamp), refusals)

    def _event_changed(self, _: AutoscalerEvent | None, new: AutoscalerEvent | None) -> None:
        pod = new and self._informers.pods.get(new.metadata.namespace, new.involved_object.name)
        if pod and pod.job_uid and self._informers.workloads_by_job[pod.job_uid]:
            self._workloads.on_job(pod.job_uid)
