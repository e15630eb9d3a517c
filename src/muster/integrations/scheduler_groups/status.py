"""The status of a PodGroup that somebody else has made, from its pods and their Workload."""

from collections import Counter
from collections.abc import Collection

from muster.api.k8s.conditions import Conditions
from muster.api.k8s.pod import Pod
from muster.core.model.wait_reason import WaitCode, WaitReason
from muster.integrations.scheduler_groups import coscheduling
from muster.integrations.volcano.pod_group import GroupPhase, PodGroup, PodGroupStatus


def of_volcanos(
    group: PodGroup, pods: Collection[Pod], waits: WaitReason | None, now: float
) -> PodGroupStatus:
    """`waits` is why its job is not admitted."""
    phases, before = Counter(pod.status.phase for pod in pods), group.status
    phase, conditions = _phase(group, pods, waits), Conditions(before.conditions, 0, now)
    if phase == "Running":
        conditions.set("Scheduled", True, "Scheduled", "Its minimum of pods has started")
    elif phase != "Completed":
        conditions.clear("Scheduled", "NotEnoughTasks", "It has less than its minimum of pods")
    if waits:
        lacking = "Tasks" if waits.code is WaitCode.INCOMPLETE else "Resources"
        conditions.set("Unschedulable", True, f"NotEnough{lacking}", waits.text)
    elif phase == "Unknown":
        conditions.set("Unschedulable", True, "NotEnoughTasks", "It lacks some of its minimum")
    else:
        conditions.clear("Unschedulable", "Admitted", "It does not wait for room")
    counts = phases["Running"], phases["Succeeded"], phases["Failed"]
    return PodGroupStatus(phase, conditions.done(), *counts)


def _phase(group: PodGroup, pods: Collection[Pod], waits: WaitReason | None) -> GroupPhase:
    """Some operators create no pod until it is `Inqueue`. Gated pods cost nothing, so it is."""
    least, before = max(group.spec.min_member, 1), group.status.phase
    bound = [pod for pod in pods if pod.spec.node_name]
    if len(bound) >= least:
        return "Completed" if all(pod.ended for pod in pods) else "Running"
    if before in ("Running", "Unknown") and any(pod.live for pod in bound):
        return "Unknown"
    is_in_line = waits is not None and waits.code is not WaitCode.INCOMPLETE and len(pods) >= least
    return "Pending" if is_in_line and before != "Inqueue" else "Inqueue"


def of_coschedulings(group: coscheduling.PodGroup, pods: Collection[Pod]) -> coscheduling.Status:
    """By the rules of the plugin's own controller, so that the two agree if that still runs."""
    before, least = group.status, group.spec.min_member
    if before.phase in ("Finished", "Failed"):
        return before
    phases = Counter(pod.status.phase for pod in pods)
    running, succeeded, failed = phases["Running"], phases["Succeeded"], phases["Failed"]
    if len(pods) < max(least, 1):
        phase = "Pending"
    elif succeeded >= max(least, 1):
        phase = "Finished"
    elif failed and running + succeeded + failed >= least:
        phase = "Failed"
    else:
        phase = "Running" if running + succeeded >= least else "Scheduling"
    return coscheduling.Status(phase, running, succeeded, failed)
