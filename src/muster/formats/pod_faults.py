"""Whose fault it is that a pod is in trouble: its machine's, its program's or its manifest's.

The exit code cannot tell. A drained pod may exit 0, and one that its kubelet turned away has no
code and no DisruptionTarget. So the machine's marks are looked for first.
"""

import re

from muster.core.life.state import Blame, Trouble
from muster.formats.objects import holding
from muster.formats.pod import ContainerState, ContainerStatus, Pod

LONGEST_TEXT = 300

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
    (r"DeadlineExceeded: ", Blame.PROGRAM),
    (r"Evicted: .*(exceeds? (the|its)|exceeded its) .*limit", Blame.PROGRAM),
    (r"(Evicted|Preempting|NodeLost|NodeShutdown|Shutdown|Terminated): ", Blame.MACHINE),
    (r"(OutOf\S+|\w*AdmissionError|TopologyAffinityError|SMTAlignmentError): ", Blame.MACHINE),
    (r"(NodeAffinity|NodePorts|NodeName|TaintToleration|InvalidNodeInfo): ", Blame.MACHINE),
    (r"(PodOSNotSupported|PodOSSelectorNodeLabelDoesNotMatch|SysctlForbidden): ", Blame.MANIFEST),
]
# By the reason for which a container waits.
_OBSTACLES = {
    "ErrImagePull": "check the image's name and its pull secret",
    "ImagePullBackOff": "check the image's name and its pull secret",
    "ErrImageNeverPull": "load the image on the node, or change imagePullPolicy",
    "InvalidImageName": "correct the image's name",
    "CreateContainerConfigError": "create what it names, or correct the reference",
    "CreateContainerError": "check the container's command and settings",
}


def trouble_of(pod: Pod, container: str = "") -> Trouble | None:
    """`container` is the one whose end counts most."""
    status = pod.status
    said = f"{status.reason}: {status.message}"
    verdict = next((blame for pattern, blame in _VERDICTS if re.match(pattern, said, re.S)), None)
    if verdict and status.phase == "Failed":
        return _trouble(verdict, said.rstrip(": "), of_node=verdict is Blame.MACHINE)
    # The condition alone announces a disruption that may yet be called off.
    going = pod.metadata.deleting or status.phase in ("Succeeded", "Failed")
    if going and (target := holding(status.conditions, "DisruptionTarget")):
        what = _DISRUPTIONS.get(target.reason, "it was disrupted")
        return _trouble(Blame.MACHINE, f"{what} ({target.reason})", target.reason not in _CHOICES)
    if ended := _failed_end(pod, container):
        if ended.reason == "ContainerStatusUnknown" or (ended.reason, ended.exit_code) == (
            "Unknown",
            255,
        ):
            return _trouble(Blame.MACHINE, "its container vanished, as when a node restarts", True)
        if ended.reason == "OOMKilled":
            return _trouble(Blame.PROGRAM, "it ran out of memory (OOMKilled); raise its limit")
        detail = f" ({ended.reason}: {ended.message})" if ended.reason == "StartError" else ""
        return _trouble(Blame.PROGRAM, f"it exited with code {ended.exit_code}{detail}")
    for each in _statuses(pod, container):
        if (waiting := each.state.waiting) and (remedy := _OBSTACLES.get(waiting.reason)):
            what = f"container {each.name} cannot start: {waiting.message or waiting.reason}"
            return Trouble(Blame.MANIFEST, f"{what[:LONGEST_TEXT]}; {remedy}")
    return (
        _trouble(Blame.PROGRAM, said.strip(": ") or "it failed")
        if status.phase == "Failed"
        else None
    )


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


def _trouble(blame: Blame, text: str, of_node: bool = False) -> Trouble:
    return Trouble(blame, text[:LONGEST_TEXT], of_node)
