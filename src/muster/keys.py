"""Every label, annotation and finalizer whose name starts with `muster/`.

The manual's reference is generated from these definitions.
"""

from typing import Literal, NamedTuple

Sort = Literal["label", "annotation", "finalizer"]
Writer = Literal["user", "admin", "muster"]


class Definition(NamedTuple):
    key: str
    sort: Sort
    written_by: Writer
    on: str
    meaning: str


DEFINITIONS: list[Definition] = []


def _define(
    name: str, on: str, meaning: str, sort: Sort = "annotation", by: Writer = "muster"
) -> str:
    DEFINITIONS.append(Definition(f"muster/{name}", sort, by, on, meaning))
    return DEFINITIONS[-1].key


# What users write.
ESTIMATE = _define(
    "estimate",
    "a job, or a Workload that has no job",
    "How long it expects to run, such as `2h`. It is used for planning, and never stops the job.",
    by="user",
)
LAST_CHECKPOINT = _define(
    "last-checkpoint",
    "a job, or a Workload that has no job",
    "When it last saved its work, such as `2030-01-31T18:00:00Z`. Among jobs of one priority,"
    " those that would lose the least work are preempted first.",
    by="user",
)
PORT = _define(
    "port",
    "a Kubeflow job",
    "The port on which its pods meet, in place of the kind's usual one.",
    by="user",
)

# What admins write.
AUTOSCALED = _define(
    "autoscaled",
    "a ResourceFlavor, or the Volcano Queue `root`",
    "`true` if an autoscaler adds its nodes. Jobs are then admitted on quota alone.",
    by="admin",
)
NAMESPACES = _define(
    "namespaces",
    "a Volcano Queue, PriorityClass or WorkloadPriorityClass",
    "The namespaces that may use it, as names or patterns, such as `lab, team-*`.",
    by="admin",
)
EXCLUSIVE = _define(
    "exclusive",
    "a LocalQueue",
    "`false` if the jobs of its namespace may run without going through it.",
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
    "How long its jobs run before they can be preempted, such as `10m`.",
    by="admin",
)

# What muster writes on jobs.
REFUSED = _define(
    "refused", "a job", "Why the API server refuses a write for this job, for as long as it does."
)
UNDO = _define(
    "undo",
    "a batch Job",
    "What muster replaced as it started the Job, so that it can put that back after an eviction.",
)
ONCE = _define(
    "once",
    "a batch Job",
    "The Job must not start a second time by itself, as after an eviction. It is `unspent` before"
    " the start and `spent` after it, or `halted` if the Job was stopped before it started.",
)
VERDICT = _define(
    "verdict",
    "a batch Job",
    "The outcome of a Job whose exit code does not decide it: `Awaited`, `Succeeded` or `Failed`.",
)
VERDICT_TEXT = _define("verdict-text", "a batch Job", "That outcome, in words.")

# On Workloads.
SUBMITTED = _define(
    "submitted",
    "a Workload",
    "When its job was created, and then the job's resourceVersion, which orders the jobs of one"
    " second.",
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
PREEMPTS = _define("preempts", "a Workload", "`false` if its priority class preempts no other job.")
CLASS_VALUE = _define(
    "class-value",
    "a Workload",
    "The value that its priority class had. It tells a change to the class from an edit of"
    " `spec.priority`.",
)
PRIORITY_LIMIT = _define(
    "priority-limit",
    "a Workload",
    "The most that its priority counts for against the jobs of other namespaces.",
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
    "a pod",
    "The UID of the job that it was admitted for. Unlike an owner reference, it survives"
    " `--cascade=orphan`.",
    "label",
)
RANK = _define("rank", "a managed job's pod", "Its index within its role, from 0.")
ATTEMPT = _define("attempt", "a managed job's pod", "The attempt for which it was created.")
NODE = _define("node", "a managed job's pod", "The node that it is pinned to.")
JOB_TRACKING = _define(
    "job-tracking",
    "a managed job's pod",
    "Keeps the pod until its job's status has recorded how it ended.",
    "finalizer",
)
EDITION = _define(
    "edition",
    "a managed job's Secret",
    "The attempt for which its SSH key was made. The Secret is replaced when this is out of date.",
)

# On the Job of a ClearML task.
CLEARML_TASK = _define("clearml-task", "a ClearML task's Job", "The task's ID.", "label")
CLEARML_TASK_NAME = _define("clearml-task-name", "a ClearML task's Job", "The task's name.")
CLEARML_QUEUE = _define("clearml-queue", "a ClearML task's Job", "The name of its ClearML queue.")
CLEARML_QUEUE_ID = _define("clearml-queue-id", "a ClearML task's Job", "The ID of that queue.")
CLEARML_ADDED = _define(
    "clearml-added", "a ClearML task's Job", "When the task was added to that queue."
)
CLEARML_SECRET = _define(
    "clearml-secret", "a ClearML task's Job", "The Secret that has its credentials."
)
CLEARML_DISRUPTIONS = _define(
    "clearml-disruptions",
    "a ClearML task's Job",
    "How many disruptions the task had been through before this Job.",
)
CLEARML_DISRUPTED = _define(
    "clearml-disrupted",
    "a ClearML task's Job",
    "The Job was disrupted and is closed, and the task has yet to get another.",
)
CLEARML_CLOSED_AT = _define(
    "clearml-closed-at", "a ClearML task's Job", "When muster finished with the Job."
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
    "Keeps a deleted Queue while it has jobs running.",
    "finalizer",
)
SETTINGS = _define(
    "settings",
    "the controller's pod",
    "A digest of its settings. They are read once, so a change has to make new pods.",
)
KEPT_FROM = _define(
    "kept-from",
    "a ConfigMap",
    "It is a backup that a take-over made. The value is the API group that was taken over.",
    "label",
)
LOCAL = _define("local", "a Node", "The node belongs to a local cluster.", "label")
FITTED_QUOTA = _define(
    "fitted-quota",
    "a local cluster's ClusterQueue",
    "The quota as `muster up` last set it. Any other quota is the user's, and is left as it is.",
)
