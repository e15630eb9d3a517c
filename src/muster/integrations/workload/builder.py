"""Building the Workload that a job should have, and comparing it with the one that it has."""

import math
import re

import msgspec

from muster import keys
from muster.api import sweeps, timing
from muster.api.errors import BadField
from muster.api.k8s import pod
from muster.api.k8s.memo import per_text
from muster.api.k8s.meta import Json, Meta, seconds
from muster.api.k8s.patch import Patch, conditional
from muster.api.k8s.pod import Template
from muster.api.k8s.quantity import format_all
from muster.api.kueue import constants as kueue
from muster.api.kueue.workload import PodSet, Workload, WorkloadSpec
from muster.api.podspec.canonical import canonical
from muster.api.podspec.defaults import PodDefaults
from muster.api.schema.ignored_fields import warning
from muster.core.model.admission import Admission
from muster.core.model.gang import Counts, PodControl
from muster.core.workload.info import WorkloadInfo
from muster.core.workload.observed import Drift, JobInfo
from muster.core.workload.pod_control import rules_for
from muster.integrations.interface import GenericJob
from muster.integrations.workload import priority
from muster.integrations.workload.limits import checked_pod_sets, most_pods

_LABEL_VALUE = re.compile(r"[a-z0-9]([-a-z0-9.]{0,61}[a-z0-9])?")
_MUTABLE_ANNOTATIONS = (
    keys.INVALID,
    keys.OUT_OF_SYNC,
    keys.CLASS_VALUE,
    keys.PRIORITY_LIMIT,
    keys.PREEMPTS,
    keys.PREEMPTABLE,
    kueue.GATED_BY,
    keys.ESTIMATE,
    keys.MIN_RESOURCES,
    *(keys.ARRAY_ID, keys.ARRAY_INDEX, keys.ARRAY_SIZE, keys.ARRAY_LIMIT),
)


def desired(job: GenericJob, defaults: PodDefaults) -> Workload:
    """The spec and annotations that the job's Workload should have. An invalid job gets one too."""
    meta, annotations = job.metadata, dict[str, str]()
    pod_sets: tuple[PodSet, ...] = ()
    time_limit = None
    try:
        pod_sets = checked_pod_sets(job)
        time_limit = kueue.whole_number(meta.labels, kueue.TIME_LIMIT, "label")
        if estimate := timing.shortest(timing.read_estimate(meta.annotations), job.stated_time()):
            annotations[keys.ESTIMATE] = f"{math.ceil(estimate)}s"
        if floor := job.min_resources():
            amounts = msgspec.json.encode(format_all(floor), order="sorted")
            annotations[keys.MIN_RESOURCES] = amounts.decode()
        ref = priority.class_of(job, pod_sets, defaults)
        if member := sweeps.read_member(meta):  # the Workload may outlast the job
            annotations |= sweeps.write_member(member)
        sweeps.read_dependencies(meta.annotations)
        job.check_run_options()
    except BadField as error:
        annotations[keys.INVALID], ref = str(error), None
    spec = WorkloadSpec(pod_sets, job.queue_name(), priority=min(defaults.default_priority, 0))
    spec.maximum_execution_time_seconds = time_limit
    if keys.INVALID not in annotations:
        annotations |= priority.fill_in(spec, ref, meta.namespace, defaults)
    if not job.preemptable():
        annotations[keys.PREEMPTABLE] = "false"
    if gates := meta.annotations.get(kueue.GATED_BY):
        annotations[kueue.GATED_BY] = gates
    return Workload(spec, metadata=Meta(annotations=annotations))


def create(job: GenericJob, defaults: PodDefaults, submitter: str = "", name: str = "") -> Json:
    """The manifest of a new Workload for the job."""
    meta, workload = job.metadata, desired(job, defaults)
    submitted = f"{seconds(meta.creation_timestamp):.0f}/{meta.resource_version}"
    annotations = {keys.SUBMITTED: submitted, **job.workload_annotations()}
    if submitter:
        annotations[keys.SUBMITTED_BY] = submitter
    if ignored := job.ignored_fields():
        annotations[keys.IGNORED_FIELDS] = warning(ignored)
    return {
        "apiVersion": Workload.API_VERSION,
        "kind": Workload.KIND,
        "metadata": Meta(
            name or job.workload_name(),
            meta.namespace,
            labels={kueue.JOB_UID: meta.uid},
            annotations=workload.metadata.annotations | annotations,
            owner_references=job.workload_owners(),
            finalizers=(kueue.FINALIZER,),
        ),
        "spec": workload.spec,
    }


def job_info(
    job: GenericJob, workload: Workload | None, info: WorkloadInfo | None, defaults: PodDefaults
) -> JobInfo:
    """The job as the core sees it, with how it differs from its Workload."""
    found = msgspec.structs.replace(
        job.progress(), queued=bool(job.queue_name()), independent_pods=job.has_independent_pods()
    )
    if workload is None or info is None or found.outcome:
        return found
    limit = most_pods(workload) if job.is_elastic() else None
    found = msgspec.structs.replace(found, most_pods=limit, vital_roles=job.vital_roles())
    want, needs = desired(job, defaults), found.needs
    running = rules_for(info).is_running(found, info)
    changed = drift(want, workload, job.POD_CONTROL, running=running)
    is_managed = job.POD_CONTROL is PodControl.MANAGED
    is_resized = is_managed or job.POD_CONTROL is PodControl.COMPOSED
    is_invalid = not want.spec.pod_sets or (
        not is_managed and keys.INVALID in want.metadata.annotations
    )
    if is_resized and running and is_invalid:  # it cannot grow while invalid
        needs = {s.name: min(needs.get(s.name, 0), s.count) for s in workload.spec.pod_sets}
        changed = Drift.SHAPE if is_managed and _has_other_pods(job, workload) else changed
    return msgspec.structs.replace(found, needs=needs, drift=changed)


def drift(want: Workload, have: Workload, control: PodControl, *, running: bool) -> Drift:
    """How a Workload differs from the desired one.

    A running job may shrink, or stop naming a queue, and still be covered by its admission.
    """
    if keys.OUT_OF_SYNC in have.metadata.annotations:
        return Drift.SHAPE
    if running and not want.spec.pod_sets:
        return Drift.NONE  # an edit made it invalid, which is no reason to stop it
    is_composed = control is PodControl.COMPOSED
    if is_composed and running and _shape(want, running=False) != _shape(have, running=False):
        # Its roles come and go with its pods, but none that it may not have.
        return Drift.NONE if keys.INVALID in want.metadata.annotations else Drift.SIZE
    same_queue = want.spec.queue_name in (have.spec.queue_name, "")
    if not same_queue or _shape(want, running) != _shape(have, running):
        return Drift.SHAPE
    if control is PodControl.MANAGED:  # its next pods are created from the job as it is now
        if keys.INVALID in want.metadata.annotations and _classes(want) != _classes(have):
            return Drift.SHAPE  # they might get a class that it may not use
        if _shape(want, running=False) != _shape(have, running=False):
            return Drift.SIZE
    return Drift.FIELDS if _mutable_fields(want, have) else Drift.NONE


def covers(have: Workload, want: Workload) -> bool:
    """Whether an admission of `have` is good for `want`: the same queue and pods, and no more."""
    pairs = zip(have.spec.pod_sets, want.spec.pod_sets, strict=True)
    return (
        have.spec.queue_name == want.spec.queue_name
        and _shape(have, running=True) == _shape(want, running=True)
        and all(ours.count >= theirs.count for ours, theirs in pairs)
    )


def _has_other_pods(job: GenericJob, have: Workload) -> bool:
    """Whether the templates changed, in a job that is invalid and so has no `desired` pod sets."""
    try:
        want = Workload(WorkloadSpec(job.pod_sets()))
    except BadField:
        return False  # no pod can be created from it either
    return (_shape(want, True), _classes(want)) != (_shape(have, True), _classes(have))


def update_patch(want: Workload, have: Workload, *, reshape: bool) -> Patch:
    patch = _mutable_fields(want, have)
    if reshape:
        shape = {
            "podSets": want.spec.pod_sets,
            "queueName": want.spec.queue_name or have.spec.queue_name,
        }
        patch["spec"] = patch.get("spec", {}) | shape
    return conditional(have, patch)


def counts_patch(have: Workload, counts: Counts) -> Patch:
    pod_sets = [msgspec.structs.replace(s, count=counts[s.name]) for s in have.spec.pod_sets]
    return conditional(have, {"spec": {"podSets": pod_sets}})


def _shape(workload: Workload, running: bool) -> list[object]:
    return [
        (each.name, _comparable(each.template, running), running or _size_and_topology(each))
        for each in workload.spec.pod_sets
    ]


def _size_and_topology(pod_set: PodSet) -> object:
    """A request that names its topology comes from the job, and is not in the template."""
    request = pod_set.topology_request
    return (
        pod_set.count,
        pod_set.min_count,
        request.read() if request and request.topology else None,
    )


def _classes(workload: Workload) -> list[object]:
    return [each.template.whole_spec().get("priorityClassName") for each in workload.spec.pod_sets]


def _comparable(template: Template, running: bool) -> object:
    """Any edit counts for a job that waits, since it may change how the API server treats its pods.

    A running job is compared only in what it is charged and placed by. A new priority class applies
    only to its future pods.
    """
    if not running:
        return template.metadata, _whole_meaning(bytes(template.spec))
    topology = [template.metadata.annotations.get(key) for key in kueue.TOPOLOGY_ANNOTATIONS]
    spec = _meaning(bytes(template.spec))
    if isinstance(spec, pod.PodSpec):
        spec = msgspec.structs.replace(spec, priority_class_name="", scheduler_name="")
    return spec, topology


@per_text
def _whole_meaning(written: bytes) -> bytes:
    return msgspec.json.encode(canonical(msgspec.json.decode(written)), order="sorted")


@per_text
def _meaning(written: bytes) -> pod.PodSpec | Json:
    whole: Json = msgspec.json.decode(written)
    try:
        pod.parse_spec(written)  # correcting a malformed spec always counts as a change
        return pod.parse_spec(msgspec.json.encode(canonical(whole)))
    except BadField:
        return whole


def _mutable_fields(want: Workload, have: Workload) -> Json:
    """The merge patch for everything except the pod sets and the queue."""
    ours, theirs = want.metadata.annotations, have.metadata.annotations
    annotations = {
        key: ours.get(key) for key in _MUTABLE_ANNOTATIONS if ours.get(key) != theirs.get(key)
    }
    spec: Json = {}
    same_class = want.spec.priority_class_ref == have.spec.priority_class_ref
    if same_class and want.spec.priority is None:
        # The class has been deleted, so the Workload keeps the values that it had from it.
        for key in (keys.CLASS_VALUE, keys.PRIORITY_LIMIT, keys.PREEMPTS):
            annotations.pop(key, None)
    elif not same_class or keys.CLASS_VALUE in annotations:
        spec = {
            "priority": want.spec.priority,
            "priorityClassRef": want.spec.priority_class_ref,
            "priorityClassName": want.spec.priority_class_name or None,
            "priorityClassSource": want.spec.priority_class_source or None,
        }
    if want.spec.maximum_execution_time_seconds != have.spec.maximum_execution_time_seconds:
        spec["maximumExecutionTimeSeconds"] = want.spec.maximum_execution_time_seconds
    return {"metadata": {"annotations": annotations}, "spec": spec} if annotations or spec else {}


def pod_labels(job: GenericJob, local_queue: str, admission: Admission) -> dict[str, str]:
    queues = {kueue.LOCAL_QUEUE: local_queue, kueue.CLUSTER_QUEUE: admission.queue}
    valid = {key: name for key, name in queues.items() if _LABEL_VALUE.fullmatch(name)}
    return {keys.JOB_UID: job.metadata.uid} | valid
