"""The one webhook for new pods: when the API server calls it, and what it changes.

A pod that it gates belongs to exactly one job: the queued job above it if there is one, else the
job of the hook that claims it, else its group or itself.
"""

from collections.abc import Iterator, Sequence

import msgspec
from msgspec import field

from muster import keys
from muster.api.errors import BadField
from muster.api.installation.policies import on
from muster.api.k8s.admission_review import OPTIONAL, Mutation, Request, add
from muster.api.k8s.meta import Json, Object
from muster.api.k8s.pod import DEFAULT_SCHEDULER, OUR_GATES, Pod, PodSpec
from muster.api.kueue import constants as kueue
from muster.api.kueue import grants
from muster.api.kueue.expressions import is_labelled
from muster.api.kueue.topology_annotations import read_annotations
from muster.api.podspec.accelerators import WANTS_DEVICES, wants_devices
from muster.api.podspec.inject import with_gate, with_node_as_affinity
from muster.core.model.gang import PodControl
from muster.integrations.composed.roles import role_by_shape
from muster.integrations.integration import Claim, NamespaceQueues, NewPod, PodHook
from muster.integrations.interface import GenericJob
from muster.integrations.pods.expressions import (
    IS_EXEMPT,
    has_annotation,
    has_gate,
    has_label,
    outside_system,
)

PATH = "/pods"
# Any of these asks for a queue, as the queue label and a gate of muster's do.
_ASKING_LABELS = (kueue.POD_GROUP, kueue.MANAGED)
_ASKING_ANNOTATIONS = (kueue.POD_GROUP, kueue.SUSPENDING_PARENT)
# What muster writes on an admitted job's pods. A new pod has them if it is a copy, or is forged.
_JOB_LABELS = (keys.JOB_UID, kueue.POD_SET, kueue.LOCAL_QUEUE, kueue.CLUSTER_QUEUE)
_JOB_ANNOTATIONS = (keys.NODE, keys.ATTEMPT, keys.RANK)


class Submitted(Object):
    """A new pod, with every field of its spec."""

    spec: Json = field(default_factory=dict)

    def read(self) -> Pod:
        return Pod(metadata=self.metadata, spec=msgspec.convert(self.spec, PodSpec))


def registrations(hooks: Sequence[PodHook], own_namespace: str) -> list[Json]:
    """While muster is down, a pod that asks for a queue is refused.

    Whether any other needs one depends on its namespace or its owners, which no condition can see.
    It is created unchanged if muster does not answer, unless an admission policy refuses it.
    """
    asks = [is_labelled("object"), has_gate("object", *OUR_GATES)]
    asks += (each.must_claim for each in hooks)
    asks += map(has_label, (*_ASKING_LABELS, keys.JOB_UID))
    asks += map(has_annotation, _ASKING_ANNOTATIONS)
    must = " || ".join(f"({each})" for each in asks if each)
    may = " || ".join(f"({e})" for e in (WANTS_DEVICES, *(h.may_claim for h in hooks)) if e)

    def registration(name: str, condition: str) -> Json:
        return {
            "name": f"{name}.pods.muster.local",
            "rules": on([Pod], "CREATE"),
            "namespaceSelector": outside_system(own_namespace),
            "matchConditions": [{"name": "needs-muster", "expression": condition}],
        }

    required = {"failurePolicy": "Fail", "timeoutSeconds": 10}
    # A later webhook may add a device or a label to a pod that needed no queue without it.
    optional = OPTIONAL | {"reinvocationPolicy": "IfNeeded"}
    return [
        registration("gate", f"({must}) && !{IS_EXEMPT}") | required,
        registration("default-queue", f"({may}) && !{has_gate('object')} && !{IS_EXEMPT}")
        | optional,
    ]


def needs_queues(pod: Pod) -> bool:
    """Whether `mutate` may look at the namespace's queues. Most pods of Deployments are spared."""
    meta, owner = pod.metadata, pod.metadata.controller
    if pod.spec.scheduler_name != DEFAULT_SCHEDULER:
        return True
    is_plain_replica = owner and owner.api_version == "apps/v1" and not _asks_for_a_queue(pod)
    return not meta.labels.get(kueue.QUEUE) and (wants_devices(pod.spec) or not is_plain_replica)


def mutate(request: Request[Submitted], new: NewPod, hooks: Sequence[PodHook]) -> Mutation:
    submitted, pod = request.object, new.pod
    if (job := _queued_job_above(new)) and (mutation := _as_part_of(job, submitted, pod)):
        return mutation
    meta = pod.metadata
    labels = {k: v for k, v in meta.labels.items() if k not in _JOB_LABELS}
    annotations = {k: v for k, v in meta.annotations.items() if k not in _JOB_ANNOTATIONS}
    finalizers = [
        name for name in meta.finalizers if name not in (keys.JOB_TRACKING, kueue.MANAGED)
    ]
    claim = next(filter(None, (hook.claim(new) for hook in hooks)), None) or _own_claim(new)
    if claim is None:
        is_copy = keys.JOB_UID in meta.labels
        return Mutation(_metadata(labels, annotations, finalizers) if is_copy else [])

    try:
        request_of_pod = read_annotations(annotations)
    except BadField as error:
        if not meta.controller:  # otherwise it waits, where its user can see the reason
            return Mutation([], refusal=f"Pod {meta.name}: {error}")
        request_of_pod = None
    labels |= {**claim.labels, kueue.MANAGED: "true"}
    annotations |= {**claim.annotations, keys.SUBMITTED_BY: request.user_info.username}
    _name_default_queue(labels, annotations, new.queues)
    spec = {k: v for k, v in (submitted.spec | dict(claim.spec)).items() if v is not None}
    spec = with_gate(with_node_as_affinity(spec), kueue.ADMISSION_GATE)
    if request_of_pod:  # as under Kueue; both gates open with one write
        spec = with_gate(spec, kueue.TOPOLOGY_GATE)
    annotations.setdefault(kueue.ROLE_HASH, role_by_shape(Submitted(spec=spec).read()))
    changes = [*_metadata(labels, annotations, finalizers), *_spec(submitted.spec, spec)]
    return Mutation(changes, _warnings(pod))


def _queued_job_above(new: NewPod) -> GenericJob | None:
    """The outermost one."""
    for job in (owner for owner in reversed(new.owners) if isinstance(owner, GenericJob)):
        is_volcanos = new.queues.volcano_runs and job.could_be_volcanos()
        if job.queue_name() and not (job.other_manager() or is_volcanos):
            return job
    return None


def _as_part_of(job: GenericJob, submitted: Submitted, pod: Pod) -> Mutation | None:
    """An owner can be forged, so a pod with devices waits until the job is charged for it.

    None if it would have to wait, and the job has no gate. Then it is not one of the job's pods.
    """
    labels = {k: v for k, v in pod.metadata.labels.items() if k != kueue.MANAGED}
    if not (wants_devices(pod.spec) or pod.spec.is_gated or keys.JOB_UID in labels):
        return Mutation([add("/metadata/labels", labels)])
    if job.pod_control() is not PodControl.GATED:
        return None
    others = [{"name": name} for name in pod.spec.other_gates]
    spec = with_gate(with_node_as_affinity(submitted.spec) | {"schedulingGates": others})
    labelled = add("/metadata/labels", labels | {keys.JOB_UID: job.metadata.uid})
    return Mutation([labelled, *_spec(submitted.spec, spec)], _warnings(pod))


def _own_claim(new: NewPod) -> Claim | None:
    is_due = new.queues.confines() and wants_devices(new.pod.spec)
    return Claim() if is_due or _asks_for_a_queue(new.pod) else None


def _asks_for_a_queue(pod: Pod) -> bool:
    labels, annotations = pod.metadata.labels, pod.metadata.annotations
    return (
        bool(labels.get(kueue.QUEUE))
        or any(key in labels for key in _ASKING_LABELS)
        or any(key in annotations for key in _ASKING_ANNOTATIONS)
        or pod.spec.is_gated
    )


def _name_default_queue(
    labels: dict[str, str], annotations: dict[str, str], queues: NamespaceQueues
) -> None:
    """With no default, the pod names none. It then waits, and its reason says what to add."""
    if labels.get(kueue.QUEUE) or (grants.volcano_queue(annotations) and not queues.volcano_runs):
        return
    if default := grants.default_local_queue(queues.local_queues):
        labels[kueue.QUEUE] = default
    elif queues.volcano_queue and not queues.volcano_runs:
        annotations[grants.VOLCANO_QUEUE_ANNOTATION] = queues.volcano_queue


def _metadata(
    labels: dict[str, str], annotations: dict[str, str], finalizers: list[str]
) -> list[Json]:
    fields = {"labels": labels, "annotations": annotations, "finalizers": finalizers}
    return [add(f"/metadata/{name}", value) for name, value in fields.items()]


def _spec(old: Json, new: Json) -> Iterator[Json]:
    yield from ({"op": "remove", "path": f"/spec/{name}"} for name in old if name not in new)
    yield from (
        add(f"/spec/{name}", value) for name, value in new.items() if old.get(name) != value
    )


def _warnings(pod: Pod) -> list[str]:
    text = "a queued pod cannot have spec.nodeName; it now has a required affinity for that node"
    return [text] if pod.spec.node_name else []
