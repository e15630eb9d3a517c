"""Kueue's labels, annotations and other well-known names."""

import hashlib
import re
from collections.abc import Mapping

from muster.api.errors import BadField
from muster.api.k8s.meta import Object
from muster.core.model import queues

GROUP = "kueue.x-k8s.io"
API_VERSION = f"{GROUP}/v1beta2"
VERSIONS = ("v1beta1", "v1beta2")

# What users write.
QUEUE = f"{GROUP}/queue-name"
PRIORITY_CLASS = f"{GROUP}/priority-class"
TIME_LIMIT = f"{GROUP}/max-exec-time-seconds"
MIN_PARALLELISM = f"{GROUP}/job-min-parallelism"
COMPLETIONS_FOLLOW = f"{GROUP}/job-completions-equal-parallelism"
ELASTIC = f"{GROUP}/elastic-job"
GATED_BY = f"{GROUP}/admission-gated-by"
PREBUILT = f"{GROUP}/prebuilt-workload-name"
PROVISIONING_PARAMETER = f"provreq.{GROUP}/"  # a prefix of annotations

# On a pod template.
REQUIRED_TOPOLOGY = f"{GROUP}/podset-required-topology"
PREFERRED_TOPOLOGY = f"{GROUP}/podset-preferred-topology"
UNCONSTRAINED_TOPOLOGY = f"{GROUP}/podset-unconstrained-topology"
SLICE_TOPOLOGY = f"{GROUP}/podset-slice-required-topology"
SLICE_SIZE = f"{GROUP}/podset-slice-size"
SLICE_CONSTRAINTS = f"{GROUP}/podset-slice-required-topology-constraints"
POD_SET_GROUP = f"{GROUP}/podset-group-name"
TOPOLOGY_ANNOTATIONS = (
    *(REQUIRED_TOPOLOGY, PREFERRED_TOPOLOGY, UNCONSTRAINED_TOPOLOGY),
    *(SLICE_TOPOLOGY, SLICE_SIZE, SLICE_CONSTRAINTS, POD_SET_GROUP),
)

# What the controller writes.
JOB_UID = f"{GROUP}/job-uid"
POD_SET = f"{GROUP}/podset"
LOCAL_QUEUE = f"{GROUP}/local-queue-name"
CLUSTER_QUEUE = f"{GROUP}/cluster-queue-name"
FINALIZER = f"{GROUP}/resource-in-use"
ADMISSION_MANAGER = "kueue-admission"

# What only Kueue itself writes. Muster finds these after a take-over.
WORKLOAD = f"{GROUP}/workload"
MANAGED = f"{GROUP}/managed"
RECLAIMABLE_PODS_MANAGER = "kueue-reclaimable-pods"

# On the pods that the pod webhook gates. `MANAGED` is their label and their finalizer.
POD_GROUP = f"{GROUP}/pod-group-name"
POD_GROUP_COUNT = f"{GROUP}/pod-group-total-count"
GROUP_FAST_ADMISSION = f"{GROUP}/pod-group-fast-admission"
GROUP_SERVING = f"{GROUP}/pod-group-serving"
GROUP_INDEX = f"{GROUP}/pod-group-pod-index"
GROUP_INDEX_LABEL = f"{GROUP}/pod-group-pod-index-label"
INDEX_OFFSET = f"{GROUP}/pod-index-offset"
RETRIABLE_IN_GROUP = f"{GROUP}/retriable-in-group"
IS_GROUP_WORKLOAD = f"{GROUP}/is-group-workload"
ROLE_HASH = f"{GROUP}/role-hash"
SUSPENDING_PARENT = f"{GROUP}/pod-suspending-parent"
ADMISSION_GATE = f"{GROUP}/admission"
TOPOLOGY_GATE = f"{GROUP}/topology"

DEFAULT_QUEUE = queues.DEFAULT
MAIN = "main"  # the name of a pod set that is given none
UNDERSTOOD = {
    ELASTIC,
    *(QUEUE, PRIORITY_CLASS, TIME_LIMIT, MIN_PARALLELISM, COMPLETIONS_FOLLOW, GATED_BY),
    PREBUILT,
    *(POD_SET, LOCAL_QUEUE, CLUSTER_QUEUE, WORKLOAD),
}
UNDERSTOOD_ON_PODS = {
    *(MANAGED, POD_GROUP, POD_GROUP_COUNT, GROUP_FAST_ADMISSION, GROUP_SERVING, GROUP_INDEX),
    *(GROUP_INDEX_LABEL, INDEX_OFFSET, RETRIABLE_IN_GROUP, ROLE_HASH, SUSPENDING_PARENT),
}
INT32_MAX = 2**31 - 1


def workload_name(job: Object) -> str:
    """The name that Kueue gives a job's Workload, so that one which Kueue created is found."""
    meta = job.metadata
    identity = "\n".join([job.KIND, job.group(), meta.name, meta.uid]).encode()
    digest = hashlib.sha1(identity, usedforsecurity=False).hexdigest()
    return f"{f'{job.KIND.lower()}-{meta.name}'[:247]}-{digest[:5]}"


def whole_number(entries: Mapping[str, str], key: str, what: str, least: int = 1) -> int | None:
    """The number in a label or an annotation, or None. `what` says which, for messages."""
    if (text := entries.get(key)) is None:
        return None
    if not re.fullmatch(r"[0-9]{1,10}", text) or not least <= int(text) <= INT32_MAX:
        bound = " above 0" if least else ""
        raise BadField(f"the {what} {key} is {text[:40]!r}; write a whole number{bound}")
    return int(text)
