"""The writes that make Kueue's pods, and the Workloads of their jobs, muster's.

Kueue ties a pod to its Workload by names, and muster by a UID. Their roles differ too, so an
admission is divided anew. After an interruption, a job's writes can be made again from the first.
"""

import contextlib
from collections import defaultdict
from collections.abc import Callable, Container, Iterable, Iterator, Sequence

from msgspec.structs import replace

from muster.api.errors import BadField
from muster.api.k8s.meta import Json, Object
from muster.api.k8s.pod import Membership, Pod
from muster.api.kueue import constants as kueue
from muster.api.kueue.workload import PodSet, Workload
from muster.api.podspec.pod_info import role_of
from muster.api.podspec.requests import requests_of_template
from muster.core.model.admission import Admission, Assignment
from muster.core.model.resources import ONE, PODS, Resources
from muster.core.workload import actions
from muster.core.workload.info import Readiness
from muster.integrations.composed.compose import key_of_member, with_membership
from muster.integrations.composed.job import ComposedJob, Parts
from muster.integrations.integration import NewPod
from muster.integrations.pods.group import group_name
from muster.integrations.registry import COMPOSITIONS, POD_HOOKS
from muster.integrations.workload.builder import pod_labels
from muster.integrations.workload.reader import read_admission
from muster.integrations.workload.topology import stored_assignments, with_requests
from muster.migration.plan.adoption import ClusterSnapshot, Write, write_status
from muster.migration.plan.topology import pinned

FindParent = Callable[[type[Object], str, str], Object | None]  # by kind, namespace and name


def adopt_pods(
    found: Iterable[NewPod],
    workloads: Iterable[Workload],
    find_parent: FindParent,
    snapshot: ClusterSnapshot,
) -> Iterator[Iterable[Write]]:
    """One sequence of writes for each job. `workloads` are those that have not finished."""
    # Kueue names the Workload of a group after it, and has a single pod own its Workload.
    known = {
        (each.metadata.namespace, name): each
        for each in workloads
        for name in (each.metadata.name, each.job_uid)
    }
    members = defaultdict[tuple[str, str], list[Pod]](list)
    for pod in map(_as_claimed, found):
        members[pod.metadata.namespace, group_name(pod) or pod.metadata.uid].append(pod)
    for name, pods in members.items():
        yield _adopt(pods, known.get(name), find_parent, snapshot)


def _as_claimed(new: NewPod) -> Pod:
    """With what the pod webhook would have given it, by which its kind of job knows it."""
    meta = new.pod.metadata
    labels, annotations = meta.labels | {kueue.MANAGED: "true"}, meta.annotations
    if claim := next(filter(None, (hook.claim(new) for hook in POD_HOOKS)), None):
        labels, annotations = {**claim.labels, **labels}, {**annotations, **claim.annotations}
    meta = replace(meta, labels=labels, annotations=annotations)
    return with_membership(COMPOSITIONS, replace(new.pod, metadata=meta))


def _adopt(
    pods: list[Pod], workload: Workload | None, find_parent: FindParent, snapshot: ClusterSnapshot
) -> Iterator[Write]:
    admission = read_admission(workload) if workload and workload.is_admitted else None
    admission = admission and admission.with_flavor_settings(snapshot.config.flavors)
    job = _compose(pods, workload, admission, find_parent) if workload else None
    if not (workload and job):
        yield from (_mark(pod, {}, keep=False) for pod in pods)
        return
    labels = pod_labels(job, workload.spec.queue_name, admission) if admission else {}
    for pod in job.pods:
        is_placed = bool(admission) and not pod.spec.is_gated
        marks = job.marks_for(pod, labels)["labels"] if is_placed else {}
        yield _mark(pod, marks, keep=is_placed and job.keeps_pods())
    if admission:
        with contextlib.suppress(BadField):  # then it keeps its admission, and cannot grow
            yield from _divide(
                job, with_requests(job, job.pod_sets()), workload, admission, snapshot
            )
    metadata = {
        "labels": {kueue.JOB_UID: job.metadata.uid},
        "annotations": workload.metadata.annotations | job.workload_annotations(),
        "ownerReferences": job.workload_owners(),
    }
    yield Write("patch", workload, {"metadata": metadata})


def _compose(
    pods: Sequence[Pod], workload: Workload, admission: Admission | None, find_parent: FindParent
) -> ComposedJob | None:
    """The job as it was before Kueue placed its pods, and as if it had no Workload."""
    if (key := key_of_member(pods[0])) is None:
        return None
    composition = next(each for each in COMPOSITIONS if key.kind == each.kind.COMPOSITION)
    uid, members = key.new_uid(workload.metadata.uid), []
    levels = {level for each in stored_assignments(workload).values() for level in each.levels}
    for pod in sorted(pods, key=lambda pod: str(pod.metadata.creation_timestamp)):
        if admission and not pod.spec.is_gated:
            pod = _without_flavors(pod, admission.assignments, levels)
        members.append(replace(pod, membership=Membership(uid, composition.role_of(pod), key)))
    kind = composition.parent
    parent = find_parent(kind, key.namespace, key.parent) if kind else None
    return composition.compose(Parts(key, uid, tuple(members), parent, None))


def _without_flavors(pod: Pod, assignments: Sequence[Assignment], levels: Container[str]) -> Pod:
    """So that it is of the same role as the pod that will replace it."""
    labels = {pair for each in assignments for pair in each.node_labels.items()}
    added = {toleration for each in assignments for toleration in each.tolerations}
    own = sorted((pod.spec.node_selector or {}).items() - labels)
    selector = {key: value for key, value in own if key not in levels}
    tolerations = tuple(each for each in pod.spec.tolerations if each.read() not in added)
    spec = replace(pod.spec, node_selector=selector or None, tolerations=tolerations)
    return replace(pod, spec=spec)


def _mark(pod: Pod, labels: dict[str, str], *, keep: bool) -> Write:
    """`keep` is whether it keeps Kueue's finalizer, which muster puts on fewer pods."""
    meta = pod.metadata
    metadata: Json = {"labels": meta.labels | labels, "annotations": meta.annotations}
    if kueue.MANAGED in meta.finalizers and not keep:
        metadata["finalizers"] = [name for name in meta.finalizers if name != kueue.MANAGED]
    return Write("patch", pod, {"metadata": metadata})


def _divide(
    job: ComposedJob,
    pod_sets: tuple[PodSet, ...],
    workload: Workload,
    admission: Admission,
    snapshot: ClusterSnapshot,
) -> Iterator[Write]:
    """Each role keeps the flavors of its pods. Kueue names a pod's pod set in its `role-hash`."""
    old = {each.role: each for each in admission.assignments}
    was_in = {
        pod.membership.role: pod.metadata.annotations.get(kueue.ROLE_HASH, "")
        for pod in job.pods
        if pod.membership
    }

    sources = {
        name: old.get(was_in.get(name, "")) or old.get(name) or admission.assignments[0]
        for name in (each.name for each in pod_sets)
    }

    def assignment(pod_set: PodSet) -> Assignment:
        name, source = pod_set.name, sources[pod_set.name]
        used = Resources(requests_of_template(pod_set.template) | {PODS: ONE}) * pod_set.count
        amounts = Resources({each: used[each] for each in source.flavors if used[each]})
        flavors = {each: source.flavors[each] for each in amounts}
        return replace(source, role=name, count=pod_set.count, flavors=flavors, resources=amounts)

    divided = replace(admission, assignments=tuple(map(assignment, pod_sets)))
    kueues = stored_assignments(workload)
    stored = {role: kueues[each.role] for role, each in sources.items() if each.role in kueues}
    divided = pinned(divided, stored, job, ((role_of(p), p) for p in job.pods), snapshot.nodes)
    yield Write("patch", workload, {"spec": {"podSets": pod_sets}})
    workload = replace(workload, spec=replace(workload.spec, pod_sets=pod_sets))
    steps = actions.Admit(divided), actions.Resize(job.progress().needs)
    yield from write_status(workload, job, snapshot, *steps, actions.SetPodsReady(Readiness.READY))
