"""What must hold once every deadline has passed, whether or not every fault has healed."""

from collections import Counter

from tests.faults.invariants.reasons import Cluster, WaitingJob
from tests.faults.invariants.snapshot import (
    Invariant,
    Violation,
    amounts,
    holds,
    is_charged,
    is_deleting,
    is_live,
    job_uid,
    outcome,
    paid_for,
    requests,
    sizes,
)
from tests.support.kubectl import dig

IGNORED = "kueue.x-k8s.io/podset-preferred-topology"  # the one such key that scenarios use


def at_rest(snapshot):
    """Raises `Violation`."""
    cluster = Cluster(snapshot)
    for job in snapshot.jobs.values():
        _check_job(cluster, job)
    for workload in snapshot.all("Workload"):
        _check_workload(snapshot, workload)
    for queue in snapshot.all("ClusterQueue"):
        _check_queue(cluster, queue)
    for pod in cluster.pods:
        if (uid := job_uid(pod)) and not any(map(is_charged, snapshot.workloads(uid))):
            raise Violation(Invariant.NEVER_OVERSPENDS, pod, "lives on, and is not charged")
        if uid and is_deleting(pod):
            raise Violation(Invariant.NEVER_STUCK, pod, "is terminating for ever")
    for pod in snapshot.all("Pod"):
        if pod["metadata"].get("finalizers") and not is_live(pod):
            raise Violation(Invariant.NEVER_LEAKS, pod, "keeps its finalizer, though it has ended")
    for command in snapshot.all("Command"):
        raise Violation(Invariant.NEVER_STUCK, command, "is never carried out")


def _check_workload(snapshot, workload):
    uid = job_uid(workload)
    if pods := snapshot.live_pods(uid):
        if idle := paid_for(workload) - requests(*pods):
            raise Violation(
                Invariant.NEVER_LEAKS, workload, f"is charged {dict(idle)} that no pod uses"
            )
        return
    if is_charged(workload):
        raise Violation(Invariant.NEVER_LEAKS, workload, "stays charged, with no pods")
    if uid not in snapshot.jobs or is_deleting(workload):
        raise Violation(Invariant.NEVER_LEAKS, workload, "outlives its job, or its own deletion")
    if outcome(snapshot.jobs[uid]) and workload["metadata"].get("finalizers"):
        raise Violation(
            Invariant.NEVER_LEAKS, workload, "keeps its finalizer, though its job has ended"
        )


def _check_job(cluster, job):
    uid = job["metadata"]["uid"]
    workloads, pods = cluster.snapshot.workloads(uid), cluster.snapshot.live_pods(uid)
    if is_deleting(job):
        raise Violation(Invariant.NEVER_STUCK, job, "is being deleted for ever")
    for workload in workloads:
        _check_warning(job, workload)
    if outcome(job) or dig(job, "status.state.phase") == "Aborted":
        if pods and dig(job, "spec.runPolicy.cleanPodPolicy") != "None":
            raise Violation(Invariant.NEVER_LEAKS, job, "has ended, and its pods run on")
        return
    if len(workloads) != 1:
        raise Violation(Invariant.NEVER_STUCK, job, f"has {len(workloads)} Workloads")
    (workload,) = workloads
    if is_charged(workload):
        _check_running(cluster.snapshot, job, workload, pods)
    elif not (wait := dig(workload, "status.muster.wait")):
        raise Violation(Invariant.NEVER_STUCK, job, "waits, and gives no reason")
    elif not WaitingJob(cluster, job, workload).is_true(wait):
        text = f"waits for {wait}, which is not so: {workload['status']['muster']['reason']}"
        raise Violation(Invariant.NEVER_STUCK, job, text)


def _check_running(snapshot, job, workload, pods):
    if holds(workload, "Evicted") or workload["spec"].get("active") is False:
        raise Violation(Invariant.NEVER_STUCK, job, "is to stop, and never does")
    nodes = (snapshot.get("Node", pod["spec"].get("nodeName")) for pod in pods)
    at_work = [
        pod
        for pod, node in zip(pods, nodes, strict=True)
        if holds(pod, "Ready") and holds(node, "Ready")
    ]
    least = sum(least for least, _ in sizes(workload).values())
    if len(at_work) < max(least, len(pods)):
        text = f"needs {least} pods and has {len(pods)}, of which {len(at_work)} are at work"
        raise Violation(Invariant.ALL_OR_NOTHING, job, text)


def _check_queue(cluster, queue):
    name, shown = queue["metadata"]["name"], Counter()
    for flavor in dig(queue, "status.flavorsReservation") or ():
        totals = amounts({each["name"]: each["total"] for each in flavor["resources"]})
        shown.update({(name, flavor["name"], resource): n for resource, n in totals.items()})
    charged = Counter(
        {quota_key: n for quota_key, n in cluster.usage.items() if quota_key[0] == name}
    )
    if +shown != charged:
        raise Violation(Invariant.NEVER_LEAKS, queue, f"shows {dict(+shown)}, not {dict(charged)}")
    if is_deleting(queue) and not charged:
        raise Violation(Invariant.NEVER_LEAKS, queue, "keeps its finalizer, with nothing in it")


def _check_warning(job, workload):
    noted = dig(workload, "metadata.annotations.muster/ignored-fields") or ""
    if IGNORED in (job["metadata"].get("annotations") or ()) and IGNORED not in noted:
        raise Violation(Invariant.NOTHING_IGNORED, job, f"has {IGNORED}, and no warning")
