"""Whose fault it is that a pod is in trouble: its machine's, its program's or its manifest's.

The exit code cannot tell. A drained pod may exit 0, and one that its kubelet turned away has no
code and no DisruptionTarget. So the machine's marks are looked for first.
"""

import re
from datetime import datetime

from msgspec import field

from muster.api.k8s.conditions import true_condition
from muster.api.k8s.meta import Model, Object
from muster.api.k8s.pod import ContainerState, ContainerStatus, Pod
from muster.core.lifecycle.state import Fault, FaultKind

LONGEST_TEXT = 300
LONGEST_SEARCHED = 2000  # the patterns take quadratic time, and a user can write an Event

# By the reason of the DisruptionTarget condition. Any other reason is a machine's fault too.
_DISRUPTIONS = {
    "PreemptionByScheduler": "the scheduler preempted it",
    "EvictionByEvictionAPI": "it was evicted, as by a drain",
    "DeletionByTaintManager": "its node became unusable",
    "DeletionByPodGC": "its node was deleted",
    "TerminationByKubelet": "its kubelet ended it",
}
_CHOICES = ("PreemptionByScheduler", "EvictionByEvictionAPI")  # which say nothing against the node
# By the pod's own reason and message. The first match wins.
_VERDICTS = [
    (r"DeadlineExceeded: ", FaultKind.PROGRAM),
    (r"Evicted: .*(exceeds? (the|its)|exceeded its) .*limit", FaultKind.PROGRAM),
    (r"(Evicted|Preempting|NodeLost|NodeShutdown|Shutdown|Terminated): ", FaultKind.MACHINE),
    (r"(OutOf\S+|\w*AdmissionError|TopologyAffinityError|SMTAlignmentError): ", FaultKind.MACHINE),
    (r"(NodeAffinity|NodePorts|NodeName|TaintToleration|InvalidNodeInfo): ", FaultKind.MACHINE),
    (
        r"(PodOSNotSupported|PodOSSelectorNodeLabelDoesNotMatch|SysctlForbidden): ",
        FaultKind.MANIFEST,
    ),
    # What the local cluster's nodes cannot honour.
    (r"(NoCommand|Unsupported(Volume|Env)|InvalidSubPath|UnknownContainer): ", FaultKind.MANIFEST),
    (r"(HostPathMissing|NoUserNamespaces): ", FaultKind.MANIFEST),
    (r"\S*: Pod was rejected", FaultKind.MACHINE),
]
_MISSING = re.compile(r'(configmap|secret) "[^"]+" not found|\w* ?references non-existent .*')
_CREATE_IT = "create what it names, or correct the reference"
# By the reason for which a container waits.
_OBSTACLES = {
    "ErrImagePull": "check the image's name and its pull secret",
    "ImagePullBackOff": "check the image's name and its pull secret",
    "ErrImageNeverPull": "load the image on the node, or change imagePullPolicy",
    "InvalidImageName": "correct the image's name",
    "CreateContainerConfigError": _CREATE_IT,
    "CreateContainerError": "check the container's command and settings",
}


class _Subject(Model):
    name: str = ""
    uid: str = ""


class _Event(Object):
    API_VERSION = "v1"
    KIND = "Event"
    PLURAL = "events"

    involved_object: _Subject = field(default_factory=_Subject)
    message: str = ""
    last_timestamp: datetime | None = None


class FailedMount(_Event):
    """A kubelet's Event."""

    SELECTOR = "reason=FailedMount"


class FailedCreate(_Event):
    """The only sign that a pod of a batch Job has been refused."""

    SELECTOR = "reason=FailedCreate"


def fault_of(pod: Pod, container: str = "", failed_mount: str = "") -> Fault | None:
    """`container` is the one whose end counts most.

    `failed_mount` is the kubelet's Event about a volume, of which the pod itself shows nothing.
    """
    fault = (
        _verdict(pod)
        or _disruption(pod)
        or _obstacle(pod, container)
        or _missing_volume(pod, failed_mount)
        or _bad_end(pod, container)
    )
    if fault is None and pod.status.phase == "Failed":
        return _fault(FaultKind.PROGRAM, _said(pod).strip(": ") or "it failed")
    return fault


def is_healthy(pod: Pod) -> bool:
    """It is on its way up, or running, and nothing says that it is about to go."""
    going = pod.metadata.deleting or true_condition(pod.status.conditions, "DisruptionTarget")
    return pod.live and not going and fault_of(pod) is None


def is_disrupted(pod: Pod) -> bool:
    """Its machine has ended it, or somebody has told it to go."""
    if fault := _verdict(pod) or _disruption(pod):
        return fault.kind is FaultKind.MACHINE
    # A pod that had already ended is deleted with no grace period, as is one that is forced.
    return pod.metadata.deleting and bool(
        pod.metadata.deletion_grace_period_seconds or not pod.ended
    )


def _said(pod: Pod) -> str:
    return f"{pod.status.reason}: {pod.status.message}"[:LONGEST_SEARCHED]


def _verdict(pod: Pod) -> Fault | None:
    if pod.status.phase != "Failed":
        return None
    said = _said(pod)
    kind = next((kind for pattern, kind in _VERDICTS if re.match(pattern, said, re.S)), None)
    return kind and _fault(kind, said.rstrip(": "), of_node=kind is FaultKind.MACHINE)


def _disruption(pod: Pod) -> Fault | None:
    """The condition alone announces a disruption that may yet be called off."""
    going = pod.metadata.deleting or pod.status.phase in ("Succeeded", "Failed")
    if not going or not (target := true_condition(pod.status.conditions, "DisruptionTarget")):
        return None
    what = _DISRUPTIONS.get(target.reason, "it was disrupted")
    return _fault(FaultKind.MACHINE, f"{what} ({target.reason})", target.reason not in _CHOICES)


def _obstacle(pod: Pod, container: str) -> Fault | None:
    for each in _statuses(pod, container):
        if (waiting := each.state.waiting) and (remedy := _OBSTACLES.get(waiting.reason)):
            why = f"{waiting.reason}: {waiting.message}".rstrip(": ")[:LONGEST_TEXT]
            return Fault(FaultKind.MANIFEST, f"container {each.name} cannot start: {why}; {remedy}")
    return None


def _missing_volume(pod: Pod, failed_mount: str) -> Fault | None:
    """The Event outlasts its cause. A pod gets its sandbox as soon as its volumes are mounted."""
    status = pod.status
    waits = status.phase == "Pending" and not true_condition(
        status.conditions, "PodReadyToStartContainers"
    )
    if not (waits and (found := _MISSING.search(failed_mount[:LONGEST_SEARCHED]))):
        return None
    what = found[0][:LONGEST_TEXT]
    return Fault(FaultKind.MANIFEST, f"a volume cannot be mounted: {what}; {_CREATE_IT}")


def _bad_end(pod: Pod, container: str) -> Fault | None:
    if not (ended := _failed_end(pod, container)):
        return None
    # A pod that is deleted before its containers start reports the same, of a sound node.
    if ended.reason in ("ContainerStatusUnknown", "Unknown") and not pod.metadata.deleting:
        return _fault(FaultKind.MACHINE, "its container vanished, as when a node restarts", True)
    if ended.reason == "OOMKilled":
        return _fault(FaultKind.PROGRAM, "it ran out of memory (OOMKilled); raise its limit")
    detail = f" ({ended.reason}: {ended.message})" if ended.reason == "StartError" else ""
    return _fault(FaultKind.PROGRAM, f"it exited with code {ended.exit_code}{detail}")


def exit_code_of(pod: Pod, container: str = "") -> int | None:
    ended = _failed_end(pod, container)
    return ended.exit_code if ended else None


def _statuses(pod: Pod, container: str) -> list[ContainerStatus]:
    both = pod.status.container_statuses + pod.status.init_container_statuses
    return sorted(both, key=lambda each: each.name != container)


def _failed_end(pod: Pod, container: str) -> ContainerState | None:
    """How a container last went wrong. Sidecars are killed as a pod succeeds, which is no fault."""
    if pod.status.phase == "Succeeded":
        return None
    ends = (
        each.state.terminated or each.last_state.terminated for each in _statuses(pod, container)
    )
    return next((ended for ended in ends if ended and ended.exit_code), None)


def _fault(kind: FaultKind, text: str, of_node: bool = False) -> Fault:
    return Fault(kind, text[:LONGEST_TEXT], of_node)
