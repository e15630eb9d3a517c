"""A Workload that somebody has made for a job beforehand, and that the job names.

Until the job can take it, the job has a Workload of its own, which only says what it waits for.
"""

from collections.abc import Iterable

from msgspec.structs import replace

from muster import keys
from muster.api.k8s.conditions import true_condition
from muster.api.k8s.meta import Json, moment
from muster.api.k8s.patch import Patch, conditional
from muster.api.kueue import constants as kueue
from muster.api.kueue.workload import PodSet, Workload
from muster.api.podspec.defaults import PodDefaults
from muster.core.model.wait_reason import WaitCode, WaitReason
from muster.integrations.interface import GenericJob
from muster.integrations.workload import builder


def final_name(job: GenericJob) -> str:
    """The name of the Workload under which the job runs."""
    return job.prebuilt_workload() or job.workload_name()


def obstacle(found: Workload | None) -> str:
    """Why no job can take this Workload. Empty if one can."""
    if found is None:
        return "does not exist; create it"
    if owner := found.metadata.controller:
        return f"belongs to {owner.kind} {owner.name}; name another"
    if found.metadata.labels.keys() & {kueue.JOB_UID, keys.ADOPTED}:
        return "belongs to another job; name another"
    if found.metadata.deleting or true_condition(found.status.conditions, "Finished"):
        return "has finished or is being deleted; create it anew"
    return ""


def wait_reason(name: str, found: Workload | None) -> WaitReason:
    text = f"waiting for the prebuilt Workload {name[:253]}"
    if problem := obstacle(found):
        text += f", which {problem}, or remove {kueue.PREBUILT} from the job"
    return WaitReason(WaitCode.GATED, text)


def adoption(
    job: GenericJob, found: Workload, defaults: PodDefaults, submitter: str, now: float
) -> Patch:
    """The patch that makes it the job's.

    If it covers the job, it takes the job's pod sets and keeps any admission. Otherwise it is
    marked, and so is evicted and corrected before any pod starts.
    """
    own, meta = builder.create(job, defaults, submitter), found.metadata
    wanted = own["metadata"]
    annotations: Json = dict.fromkeys((keys.SUBMITTED_BY, keys.IGNORED_FIELDS)) | wanted.annotations
    # These go with the priority, which is brought up to date next.
    for key in (keys.CLASS_VALUE, keys.PRIORITY_LIMIT, keys.PREEMPTS):
        annotations.pop(key, None)
    annotations[keys.ADOPTED_AT] = moment(now).isoformat()
    is_covered = builder.covers(found, replace(found, spec=own["spec"]))
    annotations[keys.OUT_OF_SYNC] = None if is_covered else "true"
    owners = {each.uid: each for each in (*meta.owner_references, *wanted.owner_references)}
    metadata = {
        "labels": wanted.labels,
        "annotations": annotations,
        "ownerReferences": [*owners.values()],
        "finalizers": [*dict.fromkeys((*meta.finalizers, *wanted.finalizers))],
    }
    spec = {"podSets": _with_its_requests(own["spec"].pod_sets, found)} if is_covered else {}
    return conditional(found, {"metadata": metadata, "spec": spec})


def _with_its_requests(pod_sets: Iterable[PodSet], found: Workload) -> list[PodSet]:
    """The job gets the topology that the Workload asks for, unless it asks for one itself."""
    return [
        replace(ours, topology_request=ours.topology_request or theirs.topology_request)
        for ours, theirs in zip(pod_sets, found.spec.pod_sets, strict=True)
    ]
