"""Keeping the Workload of an elastic job at the job's size, while its gated pods come and go.

The Workload asks for the new size at once. The scheduler then adds pods to the admission as quota
and nodes allow, and only those are let through the gate.
"""

from muster.core.model.admission import Admission
from muster.core.workload import actions
from muster.core.workload.info import WorkloadInfo
from muster.core.workload.observed import JobInfo, PodSummary


def resize(
    job: JobInfo, pods: PodSummary, info: WorkloadInfo, admission: Admission, most_pods: int
) -> actions.Admit | actions.SetCounts | None:
    """A pod counts while it lives, so quota returns only when the pod is gone."""
    asked = info.gang.counts
    written = info.original_counts or asked  # these include the reclaimable pods
    change = {r: max(job.needs.get(r, 0), pods.live.get(r, 0)) - n for r, n in asked.items()}
    if sum(written.values()) + sum(change.values()) > most_pods:
        change = {role: min(count, 0) for role, count in change.items()}
    if not any(change.values()):
        return None
    # Or it would grow back into quota that it has returned, without asking the scheduler.
    if max(change.values()) > 0 and (trimmed := admission.trimmed(info.gang)) != admission:
        return actions.Admit(trimmed)
    return actions.SetCounts({role: written[role] + count for role, count in change.items()})
