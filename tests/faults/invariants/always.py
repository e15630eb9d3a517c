"""What must hold after every single write."""

import itertools
from collections import Counter, defaultdict

from tests.faults.invariants import provisioning, quota
from tests.faults.invariants.checks import AdmissionChecker
from tests.faults.invariants.devices import Published
from tests.faults.invariants.racks import RackChecker
from tests.faults.invariants.snapshot import (
    DELETED_BY_HAND,
    JOBS,
    RESTARTS_WHOLE,
    UNFORESEEN_SIDECAR,
    Invariant,
    Snapshot,
    Violation,
    charge,
    has_ended,
    holds,
    is_batch,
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
    with_containers,
)
from tests.faults.invariants.sweeps import Ends
from tests.support.kubectl import dig


class Checker:
    def __init__(self):
        self.snapshot = Snapshot()
        self._requests = provisioning.RequestChecker(self.snapshot)
        self._usage = Counter()
        self._queue_specs = _QueueSpecs()
        self._known_when_waiting = {}  # by Workload: the queue specs that muster had acknowledged
        self._started = Counter()  # how often each batch Job has been unsuspended
        self._resized = set()  # batch Jobs, since then
        self._to_blame = set()  # jobs whose own program has failed
        self._created = Counter()  # by batch Job: its pods since it was last unsuspended
        self._opened = set()  # batch Jobs of which a pod has left its gate since then
        self._with_ended_pods = set()  # jobs
        self._may_count = defaultdict(set)  # by batch Job: pods that Kubernetes may count as failed
        self._ray_starts = Counter()  # how often each RayCluster has been unsuspended
        self._ray_start_of = {}  # by pod: that count when it was created
        self._ends = Ends()
        self._checks = AdmissionChecker(self.snapshot)
        self._racks = RackChecker(self.snapshot)
        self._published = Published()
        self._commanded = set()  # by namespace and name

    def see(self, kind, stored, gone=False):
        """Raises `Violation`."""
        old = self.snapshot.take(kind, stored, gone)
        new = None if gone else stored
        self._racks.see(kind, old, new)
        if kind in JOBS:
            self._ends.note(stored, gone)
        if kind in ("ClusterQueue", "Cohort", "Queue"):
            self._queue_specs.note(quota.name_of(kind, stored), new)
        elif kind == "Workload":
            self._checks.see_workload(old, new)
            self._requests.see_workload(old, new)
            self._workload_changed(stored, old, new)
        elif kind == "Pod" and job_uid(stored):
            self._note_end(stored)
            if new:
                self._pod_changed(old, new)
        elif kind in JOBS and old and new:
            if kind == "RayCluster" and old["spec"]["suspend"] and not new["spec"]["suspend"]:
                self._ray_starts[new["metadata"]["uid"]] += 1
            (self._batch_job_changed if is_batch(new) else self._managed_job_changed)(old, new)
        elif kind == provisioning.KIND:
            self._requests.see_request(old, new)
        elif kind == "ResourceSlice":
            self._published.note(stored)
        elif kind == "Command":
            self._commanded.add((stored["metadata"]["namespace"], stored["target"]["name"]))

    def _workload_changed(self, stored, old, new):
        before, after, uid = charge(old), charge(new), stored["metadata"]["uid"]
        self._usage.subtract(before)
        self._usage.update(after)
        for quota_key in after - before:
            known = self._queue_specs.since(self._known_when_waiting.get(uid, {}))
            if not any(quota.allows(specs, self._usage, quota_key) for specs in known):
                text = (
                    f"brings {'/'.join(quota_key)} to {self._usage[quota_key]}, which is over quota"
                )
                raise Violation(Invariant.NEVER_OVERSPENDS, stored, text)
        if before - after and (short := self._unpaid(job_uid(stored))):
            raise Violation(
                Invariant.NEVER_OVERSPENDS, stored, f"no longer pays for {short} in use"
            )
        if is_charged(new) and not is_charged(old):
            self._admitted(new)
        if old is None or before != after:
            self._known_when_waiting[uid] = dict(self._queue_specs.acknowledged)

    def _admitted(self, workload):
        self._ends.check_admission(self.snapshot, workload)
        self._published.check_admission(workload)
        if sum(map(is_charged, self.snapshot.workloads(job_uid(workload)))) > 1:
            raise Violation(Invariant.ONCE, workload, "is the second admission of its job")
        assignments = workload["status"]["admission"]["podSetAssignments"]
        given = {each.get("name", "main"): each["count"] for each in assignments}
        if any(given.get(role, 0) < least for role, (least, _) in sizes(workload).items()):
            raise Violation(Invariant.ALL_OR_NOTHING, workload, f"is admitted with only {given}")

    def _unpaid(self, uid):
        """A pod that muster creates has no gate, so an unforeseen sidecar is charged late."""
        pods, paid = self.snapshot.live_pods(uid), paid_for(*self.snapshot.workloads(uid))
        pods = [_as_foreseen(pod) if _attempt(pod) else pod for pod in pods if not is_gated(pod)]
        return dict(requests(*pods) - paid)

    def _note_end(self, pod):
        uid = job_uid(pod)
        if has_ended(pod) and not is_deleting(pod):
            self._with_ended_pods.add(uid)
        if _has_failed_by_itself(pod):
            self._to_blame.add(uid)
        if _may_count_as_failed(pod, self.snapshot.jobs.get(uid)):
            self._may_count[uid].add(pod["metadata"]["uid"])

    def _pod_changed(self, old, new):
        uid = job_uid(new)
        job = self.snapshot.jobs.get(uid)
        self._created[uid] += old is None
        if uid in self._ray_starts:
            self._ray_start_of.setdefault(new["metadata"]["uid"], self._ray_starts[uid])
        # A gated pod can use nothing, so it is judged as its gate opens.
        if (old and not is_gated(old)) or is_gated(new) or not is_live(new):
            return
        self._checks.see_pod_let_through(new)
        # Muster may not yet have seen that somebody else has stopped or deleted the Job.
        stopped = job is None or is_deleting(job) or dig(job, "spec.suspend")
        if self._started[uid] and not stopped:
            self._gate_opened(job, new)
        if job and outcome(job) and not (self._started[uid] and stopped):
            raise Violation(Invariant.ONCE, new, "is made for a job that has ended")
        if short := self._unpaid(uid):
            how = "leaves its gate" if old else "is made"
            raise Violation(Invariant.NEVER_OVERSPENDS, new, f"{how}, with {short} not charged")
        if job and len(self._attempts_at_work(job)) > 1:
            raise Violation(Invariant.ONCE, new, "is made while a pod of another attempt lives")

    def _attempts_at_work(self, job):
        """A RayCluster runs on as one pod is replaced, though that pod gets the next number."""
        pods = self.snapshot.live_pods(job["metadata"]["uid"])
        if job["kind"] == "RayCluster":
            return {self._ray_start_of[p["metadata"]["uid"]] for p in pods if not is_gated(p)}
        return {*map(_attempt, _coupled(job, pods))}

    def _gate_opened(self, job, pod):
        uid, spec = job["metadata"]["uid"], job["spec"]
        is_under_way = uid in self._with_ended_pods and not is_one_program(job)
        if is_under_way or uid in self._opened or uid in self._resized:
            return
        self._opened.add(uid)
        whole = min(spec["parallelism"], spec["completions"] - (dig(job, "status.succeeded") or 0))
        if self._created[uid] < whole:
            text = f"leaves its gate when only {self._created[uid]} of {whole} pods exist"
            raise Violation(Invariant.ALL_OR_NOTHING, pod, text)

    def _batch_job_changed(self, old, new):
        uid = new["metadata"]["uid"]
        failures = len(self._may_count[uid])
        # Once its own failures have ended a Job, Kubernetes deletes and counts its other pods too.
        has_failed = holds(new, "FailureTarget") and failures > new["spec"].get("backoffLimit", 6)
        if (dig(new, "status.failed") or 0) > failures and not has_failed:
            raise Violation(Invariant.MACHINES, new, "has spent a retry on a pod that did not fail")
        if not (old["spec"]["suspend"] and not new["spec"]["suspend"]):
            if old["spec"]["parallelism"] != new["spec"]["parallelism"]:
                self._resized.add(uid)
            return
        self._started[uid] += 1
        self._created[uid] = 0
        self._opened.discard(uid)
        self._resized.discard(uid)
        if not any(map(is_charged, self.snapshot.workloads(uid))):
            raise Violation(Invariant.NEVER_OVERSPENDS, new, "is started with no admission")
        if self._started[uid] > 1 and "muster/once" in new["metadata"]["annotations"]:
            raise Violation(Invariant.ONCE, new, "is started again, though it is to run once")

    def _managed_job_changed(self, old, new):
        meta, state = new["metadata"], dig(new, "status.muster") or {}
        if is_deleting(old) and old.get("status") != new.get("status"):
            raise Violation(Invariant.NEVER_STUCK, new, "is being deleted, and is run all the same")
        if outcome(old) not in (None, outcome(new)):
            raise Violation(Invariant.ONCE, new, f"had ended as {outcome(old)}, and has not now")
        causes = [each for each in state.get("history", ()) if each["blame"] == "Machine"]
        if (
            state.get("disruptions", 0) > (dig(old, "status.muster.disruptions") or 0)
            and not causes
        ):
            raise Violation(Invariant.MACHINES, new, "was disrupted, and does not say by what")
        if meta["uid"] in self._to_blame or (meta["namespace"], meta["name"]) in self._commanded:
            return
        if state.get("retries"):
            raise Violation(
                Invariant.MACHINES, new, "has spent a retry, and its program never failed"
            )
        is_excused = "has been disrupted" in state.get("message", "") or self._ends.may_fail(new)
        if outcome(new) == "Failed" and not is_excused:
            text = f"has failed, and its program never did: {state.get('message')}"
            raise Violation(Invariant.MACHINES, new, text)


class _QueueSpecs:
    """An edit of a queue binds muster once that queue's status has shown it."""

    def __init__(self):
        self.acknowledged = {}  # by queue, an index into its specs
        self._specs = defaultdict(list)  # None for a time in which it did not exist

    def note(self, name, queue):
        specs, spec = self._specs[name], queue and queue.get("spec", {})
        if not specs:
            specs.append(None)
        if spec != specs[-1]:
            specs.append(spec)
        seen = (each.get("observedGeneration") for each in dig(queue, "status.conditions") or ())
        if queue and queue["metadata"]["generation"] in seen:
            self.acknowledged[name] = len(specs) - 1

    def since(self, acknowledged):
        """Every queue config that muster may have used, the newest first."""
        choices = [specs[acknowledged.get(name, 0) :][::-1] for name, specs in self._specs.items()]
        return (dict(zip(self._specs, each, strict=True)) for each in itertools.product(*choices))


def _attempt(pod):
    """None for a pod that Kubernetes' Job controller made."""
    return (pod["metadata"].get("annotations") or {}).get("muster/attempt")


def _as_foreseen(pod):
    containers = pod["spec"]["containers"]
    return with_containers(pod, [each for each in containers if each["name"] != UNFORESEEN_SIDECAR])


def _may_count_as_failed(pod, job):
    """Whether Kubernetes may count it before muster can act. Not so if muster deletes it."""
    if holds(pod, "DisruptionTarget"):
        return dig(job, "spec.podFailurePolicy.rules.0.action") != "Ignore"
    if is_deleting(pod):
        return DELETED_BY_HAND in (pod["metadata"].get("annotations") or ())
    return dig(pod, "status.phase") == "Failed"


def _coupled(job, pods):
    """Those that can only start again together."""
    spec = job["spec"]
    if job["kind"] in ("JobSet", "TrainJob"):  # whose attempts have numbers of their own
        restarts = {pod["metadata"]["labels"]["jobset.sigs.k8s.io/restart-attempt"] for pod in pods}
        return pods if len(restarts) > 1 else []
    if job["kind"] == "MPIJob":
        return [pod for pod in pods if not pod["metadata"]["name"].endswith("-launcher")]
    if job["kind"] == "Job":
        return pods if RESTARTS_WHOLE in spec.get("policies", ()) else []
    return [] if "elasticPolicy" in spec or "PS" in spec.get("tfReplicaSpecs", ()) else pods


def _has_failed_by_itself(pod):
    if is_deleting(pod) or holds(pod, "DisruptionTarget"):
        return False
    return any(
        dig(container, f"{state}.terminated.reason") == "Error"
        for container in dig(pod, "status.containerStatuses") or ()
        for state in ("state", "lastState")
    )
