"""The cluster at one moment, as JSON, and what can be read off its objects."""

from collections import Counter, defaultdict
from enum import Enum
from fractions import Fraction

from tests.support.kubectl import dig
from tests.support.manifests import GPU

TRAINING = ("PyTorchJob", "TFJob", "XGBoostJob", "JAXJob", "PaddleJob", "MPIJob")
JOBS = ("Job", "vcjob", "JobSet", "TrainJob", "RayCluster", *TRAINING)
QUEUES = ("ClusterQueue", "Cohort", "LocalQueue", "ResourceFlavor", "Queue")
KINDS = (
    *JOBS,
    *QUEUES,
    "Workload",
    "Pod",
    "Node",
    "ResourceQuota",
    "ResourceSlice",
    "Command",
    "ProvisioningRequest",
)
RESTARTS_WHOLE = {"events": ["PodFailed", "PodEvicted"], "action": "RestartJob"}
TRACKING = "batch.kubernetes.io/job-tracking"
MANAGED, ADMISSION_GATE = "kueue.x-k8s.io/managed", "kueue.x-k8s.io/admission"
# What a scenario leaves on a pod, for the checker to read:
SIDECAR = "sidecar"  # the name of a container that every dry run has shown
UNFORESEEN_SIDECAR = "unforeseen-sidecar"
TEMPLATE_PREFIX = "gpus-"  # of a ResourceClaimTemplate's name, before its number of GPUs
DELETED_BY_HAND = "deleted-by-hand"  # an annotation


class Invariant(Enum):
    NEVER_STUCK = "never stuck"
    NEVER_LEAKS = "never leaks"
    NEVER_OVERSPENDS = "never overspends"
    ALL_OR_NOTHING = "all or nothing"
    MACHINES = "a lost machine is not a failed job"
    ONCE = "once"
    IN_TURN = "arrays keep their limit, and chains their order"
    ONE_DOMAIN = "pods that require a rack share one"
    CHECKED = "no pod runs before its admission checks are ready"
    NOTHING_IGNORED = "nothing is silently ignored"
    QUIET = "writes cease"


class Violation(Exception):
    def __init__(self, invariant, stored, text):
        if meta := stored and stored["metadata"]:
            text = f"{stored['kind']} {meta['name']} at version {meta['resourceVersion']} {text}"
        super().__init__(f"{invariant.value}: {text}")
        self.invariant = invariant


class Snapshot:
    def __init__(self):
        self.jobs = {}  # by UID
        self._named = defaultdict(dict)  # by kind, then by namespace and name
        self._of_job = defaultdict(dict)  # by kind and the job's UID, then by UID

    def take(self, kind, stored, gone=False):
        """Returns the object as it was before."""
        meta = stored["metadata"]
        key = meta.get("namespace", ""), meta["name"]
        old = self._named[kind].pop(key, None)
        if old:
            self.jobs.pop(old["metadata"]["uid"], None)
            self._of_job[kind, job_uid(old)].pop(old["metadata"]["uid"], None)
        if not gone:
            self._named[kind][key] = stored
            if kind in JOBS:
                self.jobs[meta["uid"]] = stored
            elif kind in ("Pod", "Workload"):
                self._of_job[kind, job_uid(stored)][meta["uid"]] = stored
        return old

    def all(self, kind):
        return self._named[kind].values()

    def get(self, kind, name, namespace=""):
        return self._named[kind].get((namespace, name))

    def workloads(self, uid):
        return list(self._of_job["Workload", uid].values())

    def live_pods(self, uid):
        return [pod for pod in self._of_job["Pod", uid].values() if is_live(pod)]


def job_uid(stored):
    """Of a pod or a Workload. None for a pod that is nobody's."""
    meta = stored["metadata"]
    labels = meta.get("labels") or {}
    label = labels.get("muster/job-uid") or labels.get("kueue.x-k8s.io/job-uid")
    owner = next(iter(meta.get("ownerReferences") or ()), None)
    return owner["uid"] if owner and not (label and owner["kind"] == "Pod") else label


def is_batch(job):
    return job["apiVersion"] == "batch/v1"


def is_one_program(job):
    """Of a batch Job: whether its pods are ranks, which are of no use without each other."""
    spec = job["spec"]
    return spec.get("completionMode") == "Indexed" and spec["completions"] <= spec["parallelism"]


def is_deleting(stored):
    return "deletionTimestamp" in stored["metadata"]


def is_gated(pod):
    return bool(pod["spec"].get("schedulingGates"))


def has_ended(pod):
    return dig(pod, "status.phase") in ("Succeeded", "Failed")


def is_live(pod):
    return not has_ended(pod) and pod["metadata"].get("deletionGracePeriodSeconds") != 0


def holds(stored, kind):
    conditions = dig(stored, "status.conditions") or ()
    return any(each.get("type") == kind and each["status"] == "True" for each in conditions)


def outcome(job):
    """How it has ended for good. An aborted job may yet be resumed."""
    if (phase := dig(job, "status.state.phase")) in ("Completed", "Failed", "Terminated"):
        return phase
    if dig(job, "spec.suspend") and (verdict := dig(job, "metadata.annotations.muster/verdict")):
        return verdict
    ends = ("Complete", "Completed", "Succeeded", "Failed")
    return next((end for end in ends if holds(job, end)), None)


def amounts(quantities):
    def number(text):
        return Fraction(int(text[:-1]), 1000) if text.endswith("m") else int(text)

    counted = ((r, n) for r, n in (quantities or {}).items() if r == "cpu" or "/" in r)
    return Counter({resource: number(str(n)) for resource, n in counted})


def requests(*pods):
    """Of pods or templates, together."""
    containers = (each for pod in pods for each in pod["spec"]["containers"])
    devices = +Counter({GPU: sum(map(claimed, pods))})
    return sum((amounts(dig(each, "resources.requests")) for each in containers), devices)


def claimed(pod):
    names = (each["name"] for each in pod["spec"].get("resourceClaims") or ())
    return sum(int(name.removeprefix(TEMPLATE_PREFIX)) for name in names)


def with_containers(pod, containers):
    return pod | {"spec": pod["spec"] | {"containers": containers}}


def sizes(workload):
    """By role: the fewest and the most pods that a Workload still needs."""
    spare = {each["name"]: each["count"] for each in dig(workload, "status.reclaimablePods") or ()}
    resizable = not workload["metadata"]["name"].startswith("job-") or is_volcanos(workload)
    found = {}
    for each in workload["spec"].get("podSets") or ():
        name = each.get("name", "main")
        most = each.get("count", 1) - spare.get(name, 0)
        least = each.get("minCount", each.get("count", 1)) - resizable * spare.get(name, 0)
        found[name] = max(min(least, most), 0), most
    return found


def is_volcanos(workload):
    owners = workload["metadata"].get("ownerReferences") or ()
    return any("volcano" in owner["apiVersion"] for owner in owners)


def is_charged(workload):
    return bool(workload and dig(workload, "status.admission")) and not holds(workload, "Finished")


def holds_quota_alone(workload):
    return is_charged(workload) and not holds(workload, "Admitted")


def charge(workload):
    """By queue, flavor and resource."""
    found = Counter()
    if not is_charged(workload):
        return found
    admission, needs = workload["status"]["admission"], sizes(workload)
    for each in admission.get("podSetAssignments") or ():
        count = each["count"] or int(each.get("name") == "muster-headroom")
        kept = min(count, needs.get(each.get("name", "main"), (0, count))[1])
        for resource, amount in amounts(each.get("resourceUsage")).items():
            if amount and kept:
                quota_key = admission["clusterQueue"], each["flavors"][resource], resource
                found[quota_key] += amount * kept // count
    return found


def paid_for(*workloads):
    """By resource."""
    charges = (each for workload in workloads for each in charge(workload).items())
    return sum((Counter({resource: n}) for (*_, resource), n in charges), Counter())
