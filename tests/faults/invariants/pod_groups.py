"""What must hold at rest for jobs that are made of pods."""

from tests.faults.invariants.reasons import is_true
from tests.faults.invariants.snapshot import (
    MANAGED,
    Invariant,
    Violation,
    holds,
    holds_quota_alone,
    is_charged,
    is_deleting,
    is_gated,
    is_live,
    job_uid,
    sizes,
)
from tests.support.kubectl import dig
from tests.support.manifests import KUEUE
from tests.support.pods import GROUP
from tests.support.scheduler_groups import GROUP_NAME


def is_of_pods(workload):
    is_adopted = workload["metadata"]["name"].startswith("adopted-")
    return dig(workload, "metadata.ownerReferences.0.kind") == "Pod" and not is_adopted


def keeps_a_record(snapshot, pod):
    """Whether it has ended in a group that has not, and is kept for that."""
    is_kept = pod["metadata"]["finalizers"] == [MANAGED] and not is_deleting(pod)
    workloads = snapshot.workloads(job_uid(pod))
    return is_kept and any(not holds(each, "Finished") for each in workloads)


def check(cluster):
    """Their programs all end, so at rest each pod has ended, or waits for a reason that is true."""
    workloads = [each for each in cluster.snapshot.all("Workload") if is_of_pods(each)]
    for workload in workloads:
        if (is_charged(workload) and not holds_quota_alone(workload)) or is_deleting(workload):
            raise Violation(Invariant.NEVER_LEAKS, workload, "stays charged, or is never removed")
    unfinished = [each for each in workloads if not holds(each, "Finished")]
    waiting = [
        p for p in cluster.pods if MANAGED in p["metadata"].get("labels", ()) and is_gated(p)
    ]
    for pod in waiting:
        if len(own := [each for each in unfinished if _is_its(each, pod)]) != 1:
            raise Violation(Invariant.NEVER_STUCK, pod, f"is gated, and has {len(own)} Workloads")
        _check_reason(cluster, pod, *own)


def _is_its(workload, pod):
    meta, group = pod["metadata"], pod["metadata"]["labels"].get(GROUP)
    group = group or (dig(pod, "metadata.annotations") and meta["annotations"].get(GROUP_NAME))
    if not group:
        return job_uid(workload) == meta["uid"]
    composed_of = workload["metadata"]["annotations"].get("muster/composed-of", "")
    return workload["metadata"]["namespace"] == meta["namespace"] and f'"{group}"' in composed_of


def _check_reason(cluster, pod, workload):
    if (wait := dig(workload, "status.muster.wait")) != "Incomplete":
        if not (wait and is_true(cluster, pod, workload, wait)):
            raise Violation(Invariant.NEVER_STUCK, pod, f"waits for {wait}, which is not so")
        return
    if name := pod["metadata"].get("annotations", {}).get(GROUP_NAME):
        _check_minimum(cluster, pod, workload, name)
        return
    present = sum(
        is_live(each) or (job_uid(each) == job_uid(workload) and _has_succeeded(each))
        for each in cluster.snapshot.all("Pod")
        if GROUP in each["metadata"].get("labels", ()) and _is_its(workload, each)
    )
    total = pod["metadata"]["annotations"][f"{KUEUE}/pod-group-total-count"]
    if (
        present >= int(total)
        or f"{present} of {total} " not in workload["status"]["muster"]["reason"]
    ):
        raise Violation(Invariant.NEVER_STUCK, pod, f"has {present} of {total}, and says otherwise")


def _check_minimum(cluster, pod, workload, name):
    least = sum(fewest for fewest, _ in sizes(workload).values())
    members = (p for p in cluster.pods if p["metadata"]["labels"].get("job-name") == name)
    if sum(_is_its(workload, each) for each in members) >= least:
        raise Violation(Invariant.NEVER_STUCK, pod, "has its minimum, and says otherwise")


def _has_succeeded(pod):
    return pod["status"]["phase"] == "Succeeded" and not holds(pod, "DisruptionTarget")
