"""What must hold for jobs whose queue has admission checks."""

from collections import defaultdict

from tests.faults.invariants.snapshot import Invariant, Violation, holds, holds_quota_alone, job_uid
from tests.support.kubectl import dig


class AdmissionChecker:
    """The checks of a scenario's queue never change while the queue exists."""

    def __init__(self, snapshot):
        self._snapshot = snapshot
        self._labels = {}  # by Workload and role: those that the checks gave at its admission

    def see_workload(self, old, new):
        is_new = new and holds(new, "Admitted") and not (old and holds(old, "Admitted"))
        if not is_new or new["metadata"]["name"].startswith("adopted-"):
            return
        admission, entries = new["status"]["admission"], dig(old, "status.admissionChecks") or ()
        queue = self._snapshot.get("ClusterQueue", admission["clusterQueue"])
        assignments = admission["podSetAssignments"]
        flavors = {flavor for each in assignments for flavor in each.get("flavors", {}).values()}
        states = {each["name"]: each["state"] for each in entries}
        for rule in dig(queue, "spec.admissionChecksStrategy.admissionChecks") or ():
            if flavors & {*rule.get("onFlavors", flavors)} and states.get(rule["name"]) != "Ready":
                text = f"is admitted while {rule['name']} is {states.get(rule['name'])}"
                raise Violation(Invariant.CHECKED, new, text)
        labels = self._labels[new["metadata"]["uid"]] = defaultdict(set)
        for update in (each for entry in entries for each in entry.get("podSetUpdates", ())):
            labels[update["name"]].update(update.get("labels", ()))

    def see_pod_let_through(self, pod):
        labels = pod["metadata"]["labels"]
        for workload in self._snapshot.workloads(job_uid(pod)):
            if holds_quota_alone(workload):
                raise Violation(Invariant.CHECKED, pod, "runs, and its job holds quota alone")
            due = self._labels.get(workload["metadata"]["uid"], {})
            if lacks := due.get(labels.get("kueue.x-k8s.io/podset"), set()) - labels.keys():
                raise Violation(Invariant.CHECKED, pod, f"lacks the label that {min(lacks)} adds")
