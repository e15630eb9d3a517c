"""Whether a pod that is not ready is getting anywhere.

A pod's status does not tell an image that is being pulled from a volume or a network that cannot be
set up. Only its Events do, so a pod is taken to be pulling unless one of those is recent.
"""

from collections.abc import Iterable

from muster.api.k8s.conditions import true_condition
from muster.api.k8s.event import Event
from muster.api.k8s.meta import seconds
from muster.api.k8s.pod import ContainerStatus, Pod
from muster.core.workload.startup import Startup
from muster.integrations.managed import name_wait

RECENT = 600.0  # seconds; a kubelet repeats an Event at least every five minutes
CRASH_LOOP = 3  # restarts
_BEING_CREATED = ("ContainerCreating", "PodInitializing")
# Init containers that only wait for another pod: muster's, Volcano's, and the training operator's.
_WAITERS = (name_wait.CONTAINER, "wait-for-master", "init-pytorch")


class FailedSandbox(Event):
    """A kubelet's Event about a pod whose network or runtime it cannot set up."""

    SELECTOR = "reason=FailedCreatePodSandBox"


class FailedAttach(Event):
    SELECTOR = "reason=FailedAttachVolume"


def read_startup(pod: Pod, failures: Iterable[Event], now: float) -> Startup:
    """`failures` are the pod's Events about its sandbox and its volumes."""
    status = pod.status
    if not pod.spec.node_name:
        return Startup(seconds(pod.metadata.creation_timestamp), stuck=True)
    if true_condition(status.conditions, "Ready"):
        return Startup(last_step(pod))
    if any(map(_is_failing, status.init_container_statuses + status.container_statuses)):
        return Startup(last_step(pod), stuck=True)
    if status.phase != "Pending":
        return Startup(last_step(pod))
    sidecars = {each.name for each in pod.spec.init_containers if each.is_sidecar}
    for each in status.init_container_statuses:
        if each.state.running and each.name not in sidecars:
            return Startup(last_step(pod), busy=each.name not in _WAITERS)
    if any(now < seconds(event.last_timestamp) + RECENT for event in failures):
        return Startup(last_step(pod), stuck=True)
    return Startup(last_step(pod), busy=any(c.state.waiting for c in status.container_statuses))


def last_step(pod: Pod) -> float:
    """When an init container last succeeded, or a container was first started. 0 if never."""
    inits, mains = pod.status.init_container_statuses, pod.status.container_statuses
    ends = (each.state.terminated for each in inits)
    runs = (each.state.running for each in mains + inits if not each.restart_count)
    steps = [end.finished_at for end in ends if end and not end.exit_code]
    steps += (run.started_at for run in runs if run)
    return max(map(seconds, steps), default=0.0)


def _is_failing(container: ContainerStatus) -> bool:
    state = container.state
    if state.waiting:
        return state.waiting.reason not in _BEING_CREATED
    if state.terminated:
        return bool(state.terminated.exit_code)
    return container.restart_count >= CRASH_LOOP
