"""A pod's status, in the words of a real kubelet, since the Job controller reads them."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import NamedTuple

from msgspec.structs import replace

from muster.kube.resource import Json
from muster.local.node.pod import Container, ContainerStatus, Pod
from muster.local.ports import LOOPBACK


class FailureReason(NamedTuple):
    """Why a pod has failed, whatever its containers' exit codes."""

    reason: str
    message: str


SHUTDOWN = FailureReason("Terminated", "Pod was terminated in response to imminent node shutdown.")
DEADLINE_EXCEEDED = FailureReason(
    "DeadlineExceeded", "Pod was active on the node longer than the specified deadline"
)
_UNKNOWN_END = {
    "exitCode": 137,
    "reason": "ContainerStatusUnknown",
    "message": "The container could not be located when the pod was terminated",
}


@dataclass
class PodState:
    """All that a node knows of a pod. A pod that was rejected has no containers."""

    start_time: str
    containers: dict[str, ContainerStatus] = field(default_factory=dict)
    mounted: bool = False
    initialized: bool = False
    failure: FailureReason | None = None
    over: bool = False  # no process is left, and none will start


def now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def initial_state(pod: Pod, time: str) -> PodState:
    reason = "PodInitializing" if pod.spec.init_containers else "ContainerCreating"
    waiting = {"waiting": {"reason": reason}}
    containers = {c.name: ContainerStatus(c.name, waiting) for c in pod.all_containers}
    return PodState(time, containers, initialized=not pod.spec.init_containers)


def lost_state(pod: Pod) -> PodState:
    """For a pod that was started before the local cluster last stopped."""
    state = initial_state(pod, pod.status.start_time)
    for known in (*pod.status.init_container_statuses, *pod.status.container_statuses):
        state.containers[known.name] = known
    state.initialized |= pod.status.phase == "Running"
    state.failure, state.over = SHUTDOWN, True
    return state


def should_restart(pod: Pod, container: Container, code: int) -> bool:
    if container.is_sidecar:
        return True
    if code == 0:
        return pod.spec.restart_policy == "Always" and container in pod.spec.containers
    return pod.spec.restart_policy != "Never"


def restart_delay(crashes: int) -> int:
    """Seconds to wait after this many short runs in a row."""
    return 0 if crashes <= 1 else min(10 << min(crashes - 2, 5), 300)


def phase(pod: Pod, state: PodState) -> str:
    if pod.ended:
        return pod.status.phase
    if state.over and state.failure:
        return "Failed"
    main = [state.containers[container.name] for container in pod.spec.containers]
    if state.over:
        codes = {(c.state.get("terminated") or {}).get("exitCode") for c in main}
        return "Succeeded" if codes == {0} else "Failed"
    return "Running" if all("waiting" not in c.state or c.last_state for c in main) else "Pending"


def render(pod: Pod, state: PodState, time: str) -> Json:
    """A strategic merge patch of the status, which leaves others' conditions as they are."""
    status: Json = {
        "phase": phase(pod, state),
        "startTime": state.start_time,
        "observedGeneration": pod.metadata.generation,
    }
    if state.over and state.failure:
        status |= state.failure._asdict()
    if not state.containers:
        return status
    inits = [_container(pod, c, state) for c in pod.spec.init_containers]
    main = [_container(pod, c, state) for c in pod.spec.containers]
    sidecars = [s for s, c in zip(inits, pod.spec.init_containers, strict=True) if c.is_sidecar]
    unready = [s["name"] for s in (*sidecars, *main) if not s["ready"]]
    pending = [s["name"] for s in inits if not s["ready"]]
    conditions = _conditions(state, status["phase"], unready, pending)
    return status | {
        "hostIP": LOOPBACK,
        "hostIPs": [{"ip": LOOPBACK}],
        "podIP": LOOPBACK,
        "podIPs": [{"ip": LOOPBACK}],
        "initContainerStatuses": inits,
        "containerStatuses": main,
        "conditions": [_with_transition_time(pod, condition, time) for condition in conditions],
    }


def _container(pod: Pod, container: Container, state: PodState) -> Json:
    known = state.containers[container.name]
    if state.over and "terminated" not in known.state:
        if "running" in known.state:
            known = replace(known, state={"terminated": _UNKNOWN_END | known.state["running"]})
        elif known.last_state:
            known = replace(known, state=known.last_state, last_state={})
        elif state.failure or pod.metadata.deletion_grace_period_seconds is not None:
            known = replace(known, state={"terminated": _UNKNOWN_END})
    running = "running" in known.state
    runs_once = container in pod.spec.init_containers and not container.is_sidecar
    status = {
        "name": known.name,
        "state": known.state,
        "lastState": known.last_state,
        "restartCount": known.restart_count,
        "started": running,
        "ready": known.state.get("terminated", {}).get("exitCode") == 0 if runs_once else running,
        "image": container.image,
        "imageID": "",
    }
    if "waiting" not in known.state or known.last_state:
        status["containerID"] = f"muster://{pod.metadata.uid}-{known.name}-{known.restart_count}"
    return status


def _conditions(state: PodState, phase: str, unready: list[str], pending: list[str]) -> list[Json]:
    def condition(kind: str, holds: bool, reason: str = "", message: str = "") -> Json:
        return {
            "type": kind,
            "status": str(holds),
            "reason": reason or None,
            "message": message or None,
        }

    not_ready: tuple[str, ...] = ()
    if state.over:
        not_ready = ("PodCompleted" if phase == "Succeeded" else "PodFailed",)
    elif unready:
        not_ready = ("ContainersNotReady", f"containers with unready status: [{' '.join(unready)}]")
    why: tuple[str, ...] = ("PodCompleted",) if phase == "Succeeded" else ()
    if not state.initialized:
        names = " ".join(pending)
        why = ("ContainersNotInitialized", f"containers with incomplete status: [{names}]")
    conditions = [
        condition("PodReadyToStartContainers", state.mounted and not state.over),
        condition("Initialized", state.initialized, *why),
        condition("Ready", not not_ready, *not_ready),
        condition("ContainersReady", not not_ready, *not_ready),
        condition("PodScheduled", True),
    ]
    if state.over and state.failure == SHUTDOWN:
        cause = ("TerminationByKubelet", SHUTDOWN.message)
        conditions.append(condition("DisruptionTarget", True, *cause))
    return conditions


def _with_transition_time(pod: Pod, condition: Json, time: str) -> Json:
    for old in pod.status.conditions:
        if (old["type"], old["status"]) == (condition["type"], condition["status"]):
            time = old.get("lastTransitionTime") or time
    return condition | {"lastTransitionTime": time, "observedGeneration": pod.metadata.generation}
