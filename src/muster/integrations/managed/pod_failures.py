"""Whose fault a pod's failure is: its machine's, its program's or its manifest's.

The exit code cannot tell. A drained pod may exit 0, and a pod that its kubelet rejected has no exit
code and no DisruptionTarget. So the signs of a machine's fault are looked for first.
"""

import re
from typing import NamedTuple

from muster.api.k8s.conditions import true_condition
from muster.api.k8s.event import Event
from muster.api.k8s.meta import seconds
from muster.api.k8s.pod import ContainerState, ContainerStatus, Pod
from muster.core.lifecycle.state import Fault, FaultKind, Restarts
from muster.integrations.managed import exits, torchrun

LONGEST_TEXT = 400
LONGEST_SEARCHED = 2000  # the patterns take quadratic time, and a user can write an Event

NODE_LOST = "NodeLost"  # as muster marks a pod that somebody else has to replace
# By the reason of the DisruptionTarget condition. Any other reason is a machine's fault too.
_DISRUPTIONS = {
    "PreemptionByScheduler": "the scheduler preempted it",
    "EvictionByEvictionAPI": "it was evicted, as by a drain",
    "DeletionByTaintManager": "its node became unusable",
    NODE_LOST: "its node stopped answering",
    "DeletionByPodGC": "its node was deleted",
    "TerminationByKubelet": "its kubelet ended it",
}
_VOLUNTARY = ("PreemptionByScheduler", "EvictionByEvictionAPI")  # not the node's fault
# Patterns for the pod's `status.reason` and message. The first match wins.
_STATUS_REASONS = [
    (r"DeadlineExceeded: ", FaultKind.PROGRAM),
    (r"Evicted: .*(exceeds? (the|its)|exceeded its) .*limit", FaultKind.PROGRAM),
    (r"(Evicted|Preempting|NodeLost|NodeShutdown|Shutdown|Terminated): ", FaultKind.MACHINE),
    (r"(OutOf\S+|\w*AdmissionError|TopologyAffinityError|SMTAlignmentError): ", FaultKind.MACHINE),
    (r"(NodeAffinity|NodePorts|NodeName|TaintToleration|InvalidNodeInfo): ", FaultKind.MACHINE),
    (
        r"(PodOSNotSupported|PodOSSelectorNodeLabelDoesNotMatch|SysctlForbidden): ",
        FaultKind.MANIFEST,
    ),
    # Fields that the local cluster's nodes do not support.
    (r"(NoCommand|Unsupported(Volume|Env)|InvalidSubPath|UnknownContainer): ", FaultKind.MANIFEST),
    (r"(HostPathMissing|NoUserNamespaces): ", FaultKind.MANIFEST),
    (r"\S*: Pod was rejected", FaultKind.MACHINE),
]
_MISSING = re.compile(r'(configmap|secret) "[^"]+" not found|\w* ?references non-existent .*')
_CREATE_IT = "create what it names, or correct the reference"
# The remedy for each reason that a container can wait with.
_WAITING_REMEDIES = {
    "ErrImagePull": "check the image's name and its pull secret",
    "ImagePullBackOff": "check the image's name and its pull secret",
    "ErrImageNeverPull": "load the image on the node, or change imagePullPolicy",
    "InvalidImageName": "correct the image's name",
    "CreateContainerConfigError": _CREATE_IT,
    "CreateContainerError": "check the container's command and settings",
}


class FailedMount(Event):
    """A kubelet's Event about a volume that it cannot mount."""

    SELECTOR = "reason=FailedMount"


class FailedCreate(Event):
    """The Job controller's Event, which is the only sign that a batch Job's pod was refused."""

    SELECTOR = "reason=FailedCreate"


class FailedRun(NamedTuple):
    container: str
    run: int  # how often the container had been restarted by then
    end: ContainerState
    subject: str  # such as "init container fetch"; empty for the main container


def fault_of(pod: Pod, container: str = "", failed_mount: str = "") -> Fault | None:
    """What is wrong with a pod, if anything.

    `container` is the main container, whose failure is reported first. `failed_mount` is the
    message of the kubelet's Event about a volume, since the pod's own status shows nothing of that.
    """
    fault = (
        _from_status_reason(pod)
        or _disruption(pod)
        or _cannot_start(pod, container)
        or _missing_volume(pod, failed_mount)
        or _failed_container(pod, container)
    )
    if fault is None and pod.status.phase == "Failed":
        return _fault(FaultKind.PROGRAM, _status_text(pod).strip(": ") or "it failed")
    return fault


def is_healthy(pod: Pod) -> bool:
    """Whether the pod is starting or running, and nothing says that it is about to go."""
    is_going = pod.metadata.deleting or true_condition(pod.status.conditions, "DisruptionTarget")
    return pod.live and not is_going and fault_of(pod) is None


def is_disrupted(pod: Pod) -> bool:
    """Whether a machine's fault ended the pod, or it was deleted before it had ended."""
    if fault := _from_status_reason(pod) or _disruption(pod):
        return fault.kind is FaultKind.MACHINE
    # A pod that had already ended is deleted with no grace period. So is one that is force-deleted.
    meta = pod.metadata
    return meta.deleting and bool(meta.deletion_grace_period_seconds or not pod.ended)


def _status_text(pod: Pod) -> str:
    return f"{pod.status.reason}: {pod.status.message}"[:LONGEST_SEARCHED]


def _from_status_reason(pod: Pod) -> Fault | None:
    if pod.status.phase != "Failed":
        return None
    text = _status_text(pod)
    kind = next((kind for pattern, kind in _STATUS_REASONS if re.match(pattern, text, re.S)), None)
    return kind and _fault(kind, text.rstrip(": "), of_node=kind is FaultKind.MACHINE)


def _disruption(pod: Pod) -> Fault | None:
    """DisruptionTarget counts only once the pod is going, since a disruption can be called off."""
    is_going = pod.metadata.deleting or pod.status.phase in ("Succeeded", "Failed")
    if not is_going or not (target := true_condition(pod.status.conditions, "DisruptionTarget")):
        return None
    what = _DISRUPTIONS.get(target.reason, "it was disrupted")
    return _fault(FaultKind.MACHINE, f"{what} ({target.reason})", target.reason not in _VOLUNTARY)


def _cannot_start(pod: Pod, container: str) -> Fault | None:
    for each in _statuses(pod, container):
        if (waiting := each.state.waiting) and (remedy := _WAITING_REMEDIES.get(waiting.reason)):
            why = f"{waiting.reason}: {waiting.message}".rstrip(": ")[:LONGEST_TEXT]
            return Fault(FaultKind.MANIFEST, f"container {each.name} cannot start: {why}; {remedy}")
    return None


def _missing_volume(pod: Pod, failed_mount: str) -> Fault | None:
    """The Event outlives its cause, so it counts only until the pod has its sandbox and mounts."""
    has_sandbox = true_condition(pod.status.conditions, "PodReadyToStartContainers")
    waits = pod.status.phase == "Pending" and not has_sandbox
    if not (waits and (found := _MISSING.search(failed_mount[:LONGEST_SEARCHED]))):
        return None
    what = found[0][:LONGEST_TEXT]
    return Fault(FaultKind.MANIFEST, f"a volume cannot be mounted: {what}; {_CREATE_IT}")


def _failed_container(pod: Pod, container: str) -> Fault | None:
    if not (failed := last_failure(pod, container)):
        return None
    # A pod that is deleted before its containers start reports the same on a healthy node.
    if failed.end.reason in ("ContainerStatusUnknown", "Unknown") and not pod.metadata.deleting:
        return _fault(FaultKind.MACHINE, "its container vanished, as when a node restarts", True)
    text = f"{f'its {failed.subject}' if failed.subject else 'it'} {exits.describe(failed.end)}"
    cause = exits.cause_of(failed.end)
    return Fault(FaultKind.PROGRAM, text[:LONGEST_TEXT], False, cause, failed.container, failed.run)


def exit_code_of(pod: Pod, container: str = "") -> int | None:
    failed = last_failure(pod, container)
    return failed.end.exit_code if failed else None


def exit_codes_of(pod: Pod) -> dict[str, int]:
    """Those of a failed pod's containers, but for 0."""
    statuses = _statuses(pod, "") if pod.status.phase == "Failed" else ()
    ends = ((each.name, each.state.terminated) for each in statuses)
    return {name: end.exit_code for name, end in ends if end and end.exit_code}


def has_killed_worker(pod: Pod, container: str = "") -> bool:
    failed = last_failure(pod, container)
    return bool(failed and torchrun.worker_signal(failed.end))


def restarts_of(pod: Pod) -> Restarts:
    """A sidecar's restarts do not count, since they do not keep the program from its work."""
    most = max(statuses_at_work(pod), key=lambda each: each.restart_count, default=None)
    if most is None or not (end := most.state.terminated or most.last_state.terminated):
        return Restarts()
    is_over = most.state.terminated and not end.exit_code
    ran = seconds(end.finished_at) - seconds(end.started_at) if end.started_at else 0.0
    return Restarts(most.restart_count, ran, pod.live and not (most.state.running or is_over))


def last_failure(pod: Pod, container: str = "") -> FailedRun | None:
    """The last failed run of a container: of the main one, if that has had any."""
    if pod.status.phase == "Succeeded":
        return None
    main = container or next((each.name for each in pod.spec.containers), "")
    inits = {each.name for each in pod.status.init_container_statuses}
    for each in statuses_at_work(pod, main):
        end = each.state.terminated or each.last_state.terminated
        if end and end.exit_code:
            sort = "init container" if each.name in inits else "container"
            is_main = each.name == main or not (main or each.name in inits)
            run = max(each.restart_count - bool(each.state.running), 0)
            return FailedRun(each.name, run, end, "" if is_main else f"{sort} {each.name}")
    return None


def statuses_at_work(pod: Pod, container: str = "") -> list[ContainerStatus]:
    """Without sidecars, which are killed when the others have ended."""
    sidecars = {each.name for each in pod.spec.init_containers if each.is_sidecar}
    return [each for each in _statuses(pod, container) if each.name not in sidecars]


def _statuses(pod: Pod, container: str) -> list[ContainerStatus]:
    both = pod.status.container_statuses + pod.status.init_container_statuses
    return sorted(both, key=lambda each: each.name != container)


def _fault(kind: FaultKind, text: str, of_node: bool = False) -> Fault:
    return Fault(kind, text[:LONGEST_TEXT], of_node)
