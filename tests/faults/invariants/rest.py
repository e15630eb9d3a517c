"""What must hold once every deadline has passed, whether or not every fault has healed."""

from collections import Counter, defaultdict

from tests.faults.invariants import pod_groups, provisioning, quota, sweeps
from tests.faults.invariants.reasons import Cluster, WaitingPods, is_true
from tests.faults.invariants.snapshot import (
    TRACKING,
    Invariant,
    Violation,
    amounts,
    charge,
    has_ended,
    holds,
    holds_quota_alone,
    is_charged,
    is_deleting,
    is_gated,
    is_live,
    is_one_program,
    job_uid,
    outcome,
    paid_for,
    requests,
    sizes,
)
from tests.support.kubectl import dig

IGNORED = "kueue.x-k8s.io/podset-preferred-topology"  # the one such key that scenarios use


def at_rest(snapshot, sidecars=([],)):
    """Raises `Violation`. `sidecars` has each list of them that a new pod may be thought to get."""
    cluster = Cluster(snapshot, sidecars)
    for job in snapshot.jobs.values():
        _check_job(cluster, job)
    for workload in snapshot.all("Workload"):
        if not pod_groups.is_of_pods(workload):
            _check_workload(cluster, workload)
    pod_groups.check(cluster)
    provisioning.check_at_rest(snapshot)
    for queue in snapshot.all("ClusterQueue"):
        _check_queue(cluster, queue)
    for pod in cluster.pods:
        if (uid := job_uid(pod)) and not any(map(is_charged, snapshot.workloads(uid))):
            raise Violation(Invariant.NEVER_OVERSPENDS, pod, "lives on, and is not charged")
        if uid and is_deleting(pod):
            raise Violation(Invariant.NEVER_STUCK, pod, "is terminating for ever")
    for pod in snapshot.all("Pod"):
        # Kubernetes keeps its own finalizer until a kubelet has said how the pod ended.
        awaits_kubelet = pod["metadata"].get("finalizers") == [TRACKING] and not has_ended(pod)
        is_kept = pod["metadata"].get("finalizers") and not (is_live(pod) or awaits_kubelet)
        if is_kept and not pod_groups.keeps_a_record(snapshot, pod):
            raise Violation(Invariant.NEVER_LEAKS, pod, "keeps its finalizer, though it has ended")
    for command in snapshot.all("Command"):
        raise Violation(Invariant.NEVER_STUCK, command, "is never carried out")


def _check_workload(cluster, workload):
    snapshot, uid = cluster.snapshot, job_uid(workload)
    if pods := snapshot.live_pods(uid):
        _check_charge(cluster, workload, pods)
        return
    if is_charged(workload) and not holds_quota_alone(workload):
        raise Violation(Invariant.NEVER_LEAKS, workload, "stays charged, with no pods")
    if sweeps.is_awaited(snapshot, uid):
        return
    if uid not in snapshot.jobs or is_deleting(workload):
        raise Violation(Invariant.NEVER_LEAKS, workload, "outlives its job, or its own deletion")
    if outcome(snapshot.jobs[uid]) and workload["metadata"].get("finalizers"):
        raise Violation(
            Invariant.NEVER_LEAKS, workload, "keeps its finalizer, though its job has ended"
        )


def _check_charge(cluster, workload, pods):
    """Each pod of a role may be charged as the largest. One that is gated is not charged."""
    largest, paid = defaultdict(Counter), paid_for(workload)
    for pod in pods:
        largest[_role(pod)] |= requests(pod)
    placed = [pod for pod in pods if not is_gated(pod)]
    due = sum((largest[_role(pod)] for pod in placed), Counter())
    if idle := paid - due:
        text = f"is charged {dict(idle)} that no pod uses"
        raise Violation(Invariant.NEVER_LEAKS, workload, text)
    if paid and (short := requests(*placed) - paid):
        more = Counter({key: (due - paid)[key[2]] for key in charge(workload)})
        if all(quota.allows(cluster.specs, cluster.usage + more, key) for key in +more):
            text = f"is not charged {dict(short)} that its pods use, though there is quota"
            raise Violation(Invariant.NEVER_OVERSPENDS, workload, text)


def _role(pod):
    return pod["metadata"]["labels"].get("kueue.x-k8s.io/podset")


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
    if is_charged(workload) and not holds_quota_alone(workload):
        _check_running(cluster, job, workload, pods)
    elif not (wait := dig(workload, "status.muster.wait")):
        raise Violation(Invariant.NEVER_STUCK, job, "waits, and gives no reason")
    elif not is_true(cluster, job, workload, wait):
        text = f"waits for {wait}, which is not so: {workload['status']['muster']['reason']}"
        raise Violation(Invariant.NEVER_STUCK, job, text)


def _check_running(cluster, job, workload, pods):
    if holds(workload, "Evicted") or workload["spec"].get("active") is False:
        raise Violation(Invariant.NEVER_STUCK, job, "is to stop, and never does")
    gated, pods = [*filter(is_gated, pods)], [pod for pod in pods if not is_gated(pod)]
    if gated and WaitingPods(cluster, job, workload, gated[:1]).could_join():
        raise Violation(Invariant.NEVER_STUCK, gated[0], "stays at its gate, though there is room")
    nodes = (cluster.snapshot.get("Node", pod["spec"].get("nodeName")) for pod in pods)
    at_work = [
        pod
        for pod, node in zip(pods, nodes, strict=True)
        if holds(pod, "Ready") and holds(node, "Ready")
    ]
    least = sum(least for least, _ in sizes(workload).values())
    if gated and not is_one_program(job):
        least = 1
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
