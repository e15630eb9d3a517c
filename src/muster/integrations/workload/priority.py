"""A job's priority class, and how far its namespace may use it."""

from collections.abc import Iterable

from muster import keys
from muster.api.errors import BadField
from muster.api.k8s.defaults import PriorityClass
from muster.api.kueue import constants as kueue
from muster.api.kueue.grants import Grant, priority_grant
from muster.api.kueue.queues import WorkloadPriorityClass
from muster.api.kueue.workload import PodSet, PriorityClassRef, Workload, WorkloadSpec
from muster.api.podspec.defaults import PodDefaults, missing
from muster.integrations.interface import GenericJob


def class_of(
    job: GenericJob, pod_sets: Iterable[PodSet], defaults: PodDefaults
) -> PriorityClassRef | None:
    """The first priority class that the job names.

    Raises `BadField` if it may not use one of them.
    """
    label = job.metadata.labels.get(kueue.PRIORITY_CLASS)
    of_pods = (pod_set.template.pod_spec().priority_class_name for pod_set in pod_sets)
    refs = [_workload_class(label)] if label else []
    if either := job.metadata.annotations.get(keys.PRIORITY):
        refs.append(_class_of_either_kind(either, defaults))
    refs += map(_pod_class, filter(None, dict.fromkeys((job.priority_class(), *of_pods))))
    for ref in refs:
        if _grant(ref, job.metadata.namespace, defaults) is Grant.NOWHERE:
            raise BadField(
                f"its namespace may not use {ref.kind} {ref.name}; choose another, or ask an admin"
                f" to list the namespace in that class's annotation {keys.NAMESPACES}"
            )
    return next(iter(refs), None)


def fill_in(
    spec: WorkloadSpec, named: PriorityClassRef | None, namespace: str, defaults: PodDefaults
) -> dict[str, str]:
    """Give a new spec its class, or the default one. Returns the annotations that go with it."""
    if not (ref := named or _pod_class(defaults.default_priority_class)).name:
        return {}
    found, annotations = _find(ref, defaults), {}
    spec.priority, spec.priority_class_ref = found.value if found else None, ref
    spec.priority_class_name = ref.name
    spec.priority_class_source = f"{ref.group}/{ref.kind.lower()}"
    if found:
        annotations[keys.CLASS_VALUE] = str(found.value)
    is_at_most_default = found and found.value <= defaults.default_priority
    if not is_at_most_default and _grant(ref, namespace, defaults) is not Grant.EVERYWHERE:
        annotations[keys.PRIORITY_LIMIT] = str(defaults.default_priority)
    # `Never` in the cluster's default class is meant for kube-scheduler. Obeying it would keep
    # every queue from reclaiming its quota.
    if named and isinstance(found, PriorityClass) and found.preemption_policy == "Never":
        annotations[keys.PREEMPTS] = "false"
    return annotations


def read_value(workload: Workload, defaults: PodDefaults) -> int:
    """A Workload's priority. Raises `BadField` if it has no value and its class does not exist."""
    spec = workload.spec
    ref = spec.priority_class_ref
    if ref is None and spec.priority_class_name:
        ours = spec.priority_class_source.startswith(kueue.GROUP)
        ref = (_workload_class if ours else _pod_class)(spec.priority_class_name)
    if spec.priority is not None or ref is None:
        return spec.priority or 0
    if (found := _find(ref, defaults)) is None:
        raise missing(ref.kind, ref.name, "its priority class")
    return found.value


def granted_part(workload: Workload, value: int) -> int:
    """How much of a priority counts against the jobs of other namespaces.

    A `spec.priority` that differs from its class's value was set by an admin, and counts in full.
    """
    annotations, stated = workload.metadata.annotations, workload.spec.priority
    if stated is not None and str(stated) != annotations.get(keys.CLASS_VALUE):
        return value
    try:
        return min(value, int(annotations.get(keys.PRIORITY_LIMIT, value)))
    except ValueError:
        return min(value, 0)


def advice(workload: Workload) -> str:
    """A note for the user if the class counts only within its namespace. Otherwise empty."""
    ref, value = workload.spec.priority_class_ref, workload.spec.priority or 0
    if ref is None or granted_part(workload, value) == value:
        return ""
    text = f"{ref.kind} {ref.name} counts only among the jobs of its own namespace"
    return f"{text}; an admin can list the namespace in that class's annotation {keys.NAMESPACES}"


def _grant(ref: PriorityClassRef, namespace: str, defaults: PodDefaults) -> Grant:
    if ref == _pod_class(defaults.default_priority_class):
        return Grant.EVERYWHERE
    found = _find(ref, defaults)
    return priority_grant(found.metadata, namespace) if found else Grant.IN_NAMESPACE


def _find(
    ref: PriorityClassRef, defaults: PodDefaults
) -> PriorityClass | WorkloadPriorityClass | None:
    if ref.group == kueue.GROUP:
        return defaults.workload_priorities.get(ref.name)
    return defaults.pod_priorities.get(ref.name)


def _class_of_either_kind(name: str, defaults: PodDefaults) -> PriorityClassRef:
    """A tenant can read neither kind, and so cannot know which this is."""
    if name in defaults.workload_priorities:
        return _workload_class(name)
    if name in defaults.pod_priorities:
        return _pod_class(name)
    raise no_such_class(name, {*defaults.workload_priorities, *defaults.pod_priorities})


def no_such_class(name: str, known: Iterable[str]) -> BadField:
    names = ", ".join(sorted(each for each in known if not each.startswith("system-"))[:20])
    remedy = f"choose one of: {names}" if names else "the cluster has none, so leave it out"
    return BadField(f"there is no priority class {name[:63]!r}; {remedy}")


def _workload_class(name: str) -> PriorityClassRef:
    return PriorityClassRef(kueue.GROUP, WorkloadPriorityClass.KIND, name)


def _pod_class(name: str) -> PriorityClassRef:
    return PriorityClassRef(PriorityClass.group(), PriorityClass.KIND, name)
