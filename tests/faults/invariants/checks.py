"""What must hold for jobs whose queue has admission checks."""

from tests.faults.invariants.snapshot import Invariant, Violation, holds, holds_quota_alone, job_uid
from tests.support.kubectl import dig


def check_admission(snapshot, old, new):
    """The checks of a scenario's queue never change while the queue exists."""
    is_new = new and holds(new, "Admitted") and not (old and holds(old, "Admitted"))
    if not is_new or new["metadata"]["name"].startswith("adopted-"):
        return
    admission = new["status"]["admission"]
    queue = snapshot.get("ClusterQueue", admission["clusterQueue"])
    flavors = {
        f for each in admission["podSetAssignments"] for f in each.get("flavors", {}).values()
    }
    states = {each["name"]: each["state"] for each in dig(old, "status.admissionChecks") or ()}
    for rule in dig(queue, "spec.admissionChecksStrategy.admissionChecks") or ():
        if flavors & {*rule.get("onFlavors", flavors)} and states.get(rule["name"]) != "Ready":
            text = f"is admitted while {rule['name']} is {states.get(rule['name'])}"
            raise Violation(Invariant.CHECKED, new, text)


def check_pod(snapshot, pod):
    """It has just been made with no gate, or has left its gate."""
    for workload in snapshot.workloads(job_uid(pod)):
        if holds_quota_alone(workload):
            raise Violation(Invariant.CHECKED, pod, "runs, and its job holds quota alone")
        if not holds(workload, "Evicted") and dig(workload, "status.admission"):
            passed = {each["name"] for each in dig(workload, "status.admissionChecks") or ()}
            if lacks := passed - pod["metadata"]["labels"].keys():
                raise Violation(Invariant.CHECKED, pod, f"lacks the label that {min(lacks)} adds")
