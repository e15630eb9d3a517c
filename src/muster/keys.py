"""Every label, annotation, finalizer and gate whose name starts with `muster/`.

`python docs/generate.py` writes the manual's reference from these definitions.
"""

from typing import Literal, NamedTuple

Sort = Literal["label", "annotation", "finalizer", "scheduling gate"]
Writer = Literal["user", "admin", "muster"]


class Definition(NamedTuple):
    key: str
    sort: Sort
    written_by: Writer
    on: str
    meaning: str


PREFIX = "muster/"
DEFINITIONS: list[Definition] = []


def _define(
    name: str, on: str, meaning: str, sort: Sort = "annotation", by: Writer = "muster"
) -> str:
    DEFINITIONS.append(Definition(PREFIX + name, sort, by, on, meaning))
    return DEFINITIONS[-1].key


# What users write.
ESTIMATE = _define(
    "estimate",
    "a job, or a Workload that has no job",
    "How long the job expects to run, such as `2h`. It is used for planning, and never stops the"
    " job. On a job's Workload, muster writes the lesser of this and the time in the job's spec.",
    by="user",
)
LAST_CHECKPOINT = _define(
    "last-checkpoint",
    "a job, or a Workload that has no job",
    "When the job last saved its work, such as `2030-01-31T18:00:00Z`. Among jobs of one priority,"
    " those that would lose the least work are preempted first.",
    by="user",
)
PRIORITY = _define(
    "priority",
    "a job",
    "Its priority class, which may be a WorkloadPriorityClass or else a PriorityClass.",
    by="user",
)
WITHIN = _define(
    "within",
    "a job",
    "A level of the topology, such as `rack`. The job waits until all its pods fit in one domain of"
    " that level.",
    by="user",
)
PREFER_WITHIN = _define(
    "prefer-within",
    "a job",
    "The same, but a job that fits in no one domain starts in as few as will hold it.",
    by="user",
)
GPU_FLAVOR = _define(
    "gpu-flavor",
    "a job's pod template",
    "The only ResourceFlavor from which its pods take GPUs.",
    by="user",
)
PORT = _define(
    "port",
    "a Kubeflow job",
    "The port on which its pods meet, in place of the kind's usual one.",
    by="user",
)
KEEP_LOGS = _define(
    "keep-logs",
    "a job",
    "`true` keeps the end of its pods' logs in the cluster even if they succeed.",
    by="user",
)
ARRAY = _define("array", "a job", "The name of the array that it belongs to.", "label", "user")
ARRAY_ID = _define(
    "array-id",
    "a job",
    "Tells its array from others of the same name. By default it is the name.",
    by="user",
)
ARRAY_INDEX = _define("array-index", "a job", "Its index in its array, from 0.", by="user")
ARRAY_SIZE = _define(
    "array-size",
    "a job",
    "How many jobs its array has, so that a job which waits for the array waits for them all.",
    by="user",
)
ARRAY_LIMIT = _define(
    "array-limit", "a job", "How many jobs of its array may be admitted at once.", by="user"
)
AFTER_OK = _define(
    "after-ok",
    "a job",
    "The jobs and arrays that must succeed before it starts, as `NAME=UID, NAME=UID`. For an array"
    " the UID is its `muster/array-id`. The names are only for messages, and may be left out.",
    by="user",
)
AFTER_ANY = _define(
    "after-any", "a job", "Like `muster/after-ok`, but they may end in any way.", by="user"
)
RETRIES = _define(
    "retries",
    "a managed job",
    "How many times all its pods start again after a program has failed.",
    by="user",
)
REQUEUE_ON_TIMEOUT = _define(
    "requeue-on-timeout",
    "a job",
    "How many times it goes back in line at its time limit, with a fresh clock.",
    by="user",
)
SIGNAL = _define(
    "signal",
    "a managed job",
    "A signal for each pod's program, and how many seconds before the time limit: `USR1@120`.",
    by="user",
)
GRACE = _define(
    "grace",
    "a managed job",
    "How long its pods have between SIGTERM and SIGKILL, such as `5m`. If the cluster allows less,"
    " the job does not start.",
    by="user",
)

# What admins write.
AUTOSCALED = _define(
    "autoscaled",
    "a ResourceFlavor, or the Volcano Queue `root`",
    "`true` admits jobs on quota and ResourceQuotas alone, and chooses no nodes for them. That is"
    " for an autoscaler that muster does not find by itself. With `false`, no job waits for new"
    " nodes.",
    by="admin",
)
NAMESPACES = _define(
    "namespaces",
    "a Volcano Queue, PriorityClass or WorkloadPriorityClass",
    "The only namespaces that may use it, as names or patterns, such as `lab, team-*`. A priority"
    " class counts against other namespaces' jobs only if it has this annotation.",
    by="admin",
)
EXCLUSIVE = _define(
    "exclusive",
    "a LocalQueue",
    "`false` if the jobs of its namespace may also use Volcano Queues, or run in no queue.",
    by="admin",
)
RESERVE_AFTER = _define(
    "reserve-after",
    "a ClusterQueue or Volcano Queue",
    "How long a job waits before muster keeps room for it, such as `30m` or `never`.",
    by="admin",
)
MIN_RUN_TIME = _define(
    "min-run-time",
    "a ClusterQueue or Volcano Queue",
    "How long its jobs run, from each admission, before they can be preempted, such as `10m`.",
    by="admin",
)
CHECK_TIMEOUT = _define(
    "timeout",
    "an AdmissionCheck",
    "How long a job keeps its quota while it waits for this check, such as `30m`. The default is 6"
    " hours.",
    by="admin",
)

# What muster writes on jobs.
UPLOADS = _define(
    "uploads",
    "a job that `muster run` made",
    "The Uploads that own its folder, its files and its secret values, separated by commas.",
)
WORKDIR = _define(
    "workdir",
    "a job that `muster run` made",
    "A digest of its `--workdir`. Jobs with the same digest share one stored copy.",
    "label",
)
HOSTS_CHANGED = _define(
    "hosts-changed",
    "an MPIJob's launcher",
    "When muster last wrote `discover_hosts.sh`. The change makes the kubelet refresh that file.",
)
SUBMITTED_BY = _define(
    "submitted-by",
    "a job, and its Workload",
    "The user who created the job, as the API server knew them. The job's Workload gets it only if"
    " an admission policy has kept it from being forged.",
)
REFUSED = _define(
    "refused",
    "a job",
    "Why the API server refuses a write for this job. It is removed once the write is allowed.",
)
AWAITED = _define(
    "awaited",
    "a job that another depends on",
    "Keeps the job, from its admission, until its Workload has recorded how it ended.",
    "finalizer",
)
UNRECORDED = _define(
    "unrecorded",
    "a Job that a Volcano CronJob or JobFlow made",
    "Keeps the Job until its owner's status has recorded it, so that it is not created twice.",
    "finalizer",
)
UNDO = _define(
    "undo",
    "a job whose pods another controller creates",
    "What muster replaced as it started the job, so that it can put that back after an eviction.",
)
RUNTIME = _define(
    "runtime",
    "a TrainJob that Kubeflow Trainer runs",
    "Its runtime as muster first found it, from which its pods are counted and charged.",
)
RESUME = _define(
    "resume",
    "a batch Job",
    "Marks a running Job that `muster uninstall` has suspended for a moment, to remove its gate.",
)
ONCE = _define(
    "once",
    "a batch Job",
    "Keeps the Job from starting again by itself after an eviction, as a ClearML task needs. It is"
    " `unspent` before the start, `spent` after it, or `halted` if the Job was stopped first.",
)
FAILED = _define(
    "failed",
    "a job under another's CRD",
    "Why the job will never start: a job that it depends on has failed.",
)
VERDICT = _define(
    "verdict",
    "a batch Job",
    "The outcome of a Job that ClearML decides, in place of the exit code: `Awaited`, `Succeeded`"
    " or `Failed`.",
)
VERDICT_TEXT = _define("verdict-text", "a batch Job", "The reason for `muster/verdict`, in words.")

PARENT = _define(
    "parent", "a pod", "The Deployment, StatefulSet or LeaderWorkerSet for which it was gated."
)
PARENT_QUEUE = _define("parent-queue", "a pod", "The queue that `muster/parent` had at that time.")

# On Workloads.
SUBMITTED = _define(
    "submitted",
    "a Workload",
    "Its job's place in line, as `SECONDS/VERSION`: when the job was created, and a resourceVersion"
    " that orders the jobs of the same second.",
)
ADOPTED_AT = _define(
    "adopted-at",
    "a Workload",
    "When a job took this prebuilt Workload. Its time limits count from then at the earliest.",
)
OUT_OF_SYNC = _define(
    "out-of-sync",
    "a Workload",
    "This prebuilt Workload does not cover the job that took it, and is about to be corrected.",
)
REAL_PODS = _define(
    "real-pods",
    "a Workload",
    "What its job's real pods were like, if that is not what a dry run shows. It counts until the"
    " Workload's spec changes.",
)
QUOTA_RESERVATION = _define(
    "quota-reservation",
    "a ProvisioningRequest or a PodTemplate",
    "The Workload that it was made for, and which of that Workload's reservations of quota.",
)
REQUEST_DIGEST = _define(
    "request-digest",
    "a ProvisioningRequest or a PodTemplate",
    "A digest of the class, the config's parameters and the counts of pods that it was made from.",
)
COMPOSED_OF = _define(
    "composed-of",
    "a Workload",
    "Which pods make up its job, if that has no object of its own: a kind, a name and a parent.",
)
POD_GROUP = _define(
    "pod-group",
    "a pod",
    "The PodGroup that it is queued with, as `volcano/NAME` or `coscheduling/NAME`.",
)
MIN_RESOURCES = _define(
    "min-resources",
    "a Workload",
    "The `minResources` of its PodGroup, as JSON. It is charged at least that much.",
)
OUTCOME = _define(
    "outcome",
    "a Workload",
    "`Succeeded` or `Failed`, for an awaited job that ended and was deleted before its Workload"
    " had finished.",
)
INVALID = _define("invalid", "a Workload", "Why its job cannot be admitted as it is written.")
IGNORED_FIELDS = _define(
    "ignored-fields",
    "a Workload",
    "The fields of its job that muster does not act on. An Event says the same, but can be lost.",
)
PREEMPTABLE = _define(
    "preemptable", "a Workload", "`false` if no other job of its own queue may preempt it."
)
PREEMPTS = _define(
    "preempts",
    "a Workload",
    "`false` if its PriorityClass has `preemptionPolicy: Never`, so that it preempts no other job.",
)
CLASS_VALUE = _define(
    "class-value",
    "a Workload",
    "The value of its priority class when muster last read it. If `spec.priority` differs from"
    " this, an admin has set it by hand.",
)
PRIORITY_LIMIT = _define(
    "priority-limit",
    "a Workload",
    "The most that its priority counts for against the jobs of other namespaces. It is set when its"
    " priority class is not granted to its namespace.",
)
ADOPTED = _define(
    "adopted",
    "a Workload",
    "The UID of the pod that it charges. No gate held that pod, and muster never stops it.",
    "label",
)
BOOKMARK = _define(
    "bookmark",
    "a Workload",
    "It means nothing. A new leader writes it to get a fresh resourceVersion, with which it can"
    " list many Workloads quickly.",
)

# On pods, and on what they need.
JOB_UID = _define(
    "job-uid",
    "a pod or PodGroup",
    "The UID of the job that it belongs to. Unlike an owner reference, the label survives"
    " `--cascade=orphan`.",
    "label",
)
RANK = _define(
    "rank", "a managed job's pod", "Its index within its role, from 0. In a JobSet, a label too."
)
KEPT_BYTES = _define("kept-bytes", "a KeptLog", "The length of its `data`.")
ATTEMPT = _define("attempt", "a job's pod", "The attempt for which it was started.")
NODE = _define("node", "a job's pod", "The node that it is pinned to, if any.")
GATE = _define(
    "placement",
    "a running batch Job's pod template, and its pods",
    "Keeps a pod from kube-scheduler until muster has put its flavor and its node on it.",
    "scheduling gate",
)
JOB_TRACKING = _define(
    "job-tracking",
    "a managed job's pod",
    "Keeps the pod until its job's status has recorded how it ended.",
    "finalizer",
)
EDITION = _define(
    "edition",
    "a managed job's Secret",
    "The last attempt that had left a pod on a dead node when this SSH key was made. When"
    " that changes, muster replaces the Secret, so that the old pod cannot log in.",
)

# On the Job of a ClearML task.
CLEARML_TASK = _define("clearml-task", "a ClearML task's Job", "The task's ID.", "label")
CLEARML_TASK_NAME = _define("clearml-task-name", "a ClearML task's Job", "The task's name.")
CLEARML_QUEUE = _define("clearml-queue", "a ClearML task's Job", "The name of its ClearML queue.")
CLEARML_QUEUE_ID = _define("clearml-queue-id", "a ClearML task's Job", "Its ClearML queue's ID.")
CLEARML_ADDED = _define(
    "clearml-added", "a ClearML task's Job", "When the task was added to its ClearML queue."
)
CLEARML_SECRET = _define(
    "clearml-secret", "a ClearML task's Job", "The Secret that has the task's ClearML credentials."
)
CLEARML_DISRUPTIONS = _define(
    "clearml-disruptions",
    "a ClearML task's Job",
    "How many disruptions the task had been through before this Job.",
)
CLEARML_DISRUPTED = _define(
    "clearml-disrupted",
    "a ClearML task's Job",
    "`true` from when a disruption ends this Job until the task has been given a new one.",
)
CLEARML_CLOSED_AT = _define(
    "clearml-closed-at",
    "a ClearML task's Job",
    "When muster finished with the Job, in seconds since 1970, or `0` if it is not to be kept.",
)
CLEARML_FINALIZER = _define(
    "clearml",
    "a ClearML task's Job",
    "Keeps the Job until ClearML has been told what became of it.",
    "finalizer",
)

# On everything else.
QUEUE_IN_USE = _define(
    "queue-in-use",
    "a Volcano Queue",
    "Keeps a deleted Queue until it has no admitted jobs.",
    "finalizer",
)
SETTINGS = _define(
    "settings",
    "the controller's pod",
    "A digest of the controller's settings. They are read only at the start, so a change to them"
    " has to change the pod template, which replaces the pods.",
)
KEPT_FROM = _define(
    "kept-from",
    "a ConfigMap",
    "Marks a backup that a take-over made. The value is the API group that was taken over.",
    "label",
)
LOCAL = _define("local", "a Node", "`true` on the nodes of a local cluster.", "label")
RACK = _define(
    "rack", "a Node", "On a local cluster, its pretend rack. Each has two nodes.", "label"
)
FITTED_QUOTA = _define(
    "fitted-quota",
    "a local cluster's ClusterQueue",
    "The quota as `muster up` last set it. If the queue's quota differs from this, you have edited"
    " it, and `muster up` leaves it alone.",
)
