"""Holding a job or a Workload as a whole to the limits. Each check raises `BadField`."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import msgspec

from muster.api import limits
from muster.api.errors import BadField
from muster.api.k8s.memo import per_generation, per_version
from muster.api.k8s.meta import Json
from muster.api.k8s.pod import PodSpec, Template
from muster.api.kueue.workload import PodSet, Workload
from muster.core.lifecycle.state import ReplicaId
from muster.integrations.interface import GenericJob
from muster.integrations.managed.job import ManagedJob

_FEW_PODS = 16  # what muster adds to so few cannot come near a limit
_ALL_PODS = "its pods together come to"
_FEWER_PODS = f"run fewer at once, or {limits.SMALLER_TEMPLATE}"


def checked_pod_sets(job: GenericJob) -> tuple[PodSet, ...]:
    job.require_readable()
    pod_sets = job.pod_sets()
    _check(pod_sets)
    if isinstance(job, ManagedJob) and sum(each.count for each in pod_sets) > _FEW_PODS:
        _check_pods_as_made(job)
    return pod_sets


def check_workload(workload: Workload) -> None:
    """For a call with each of its pod sets. Only the first does the work."""
    if len(workload.spec.pod_sets) == 1:
        _check(workload.spec.pod_sets)
    else:
        _check_once(workload)


@per_version
def _check_once(workload: Workload) -> None:
    _check(workload.spec.pod_sets)


def gather_templates(templates: Iterable[tuple[str, Template]]) -> dict[str, Template]:
    """By role. It stops at the limit, since what is added to each can be far more than the job."""
    gathered, size = {}, 0
    for role, template in templates:
        gathered[role], size = template, size + _size(template)
        _check_templates(size)
    return gathered


def _size(template: Template) -> int:
    return len(msgspec.json.encode(template))


def _check_templates(size: int) -> None:
    limits.require_size(limits.MOST_TEMPLATE_BYTES, size, "its pod templates come to")


def _check(pod_sets: Sequence[PodSet]) -> None:
    sizes = [_size(each.template) for each in pod_sets]
    _check_templates(sum(sizes))
    pods = sum(each.count for each in pod_sets)
    limits.require_at_most(limits.MOST_PODS_AT_ONCE, pods, "it has", "pods at once")
    size = sum(size * each.count for size, each in zip(sizes, pod_sets, strict=True))
    limits.require_size(limits.MOST_BYTES_OF_ALL_PODS, size, _ALL_PODS, _FEWER_PODS)
    specs = list(_sound_specs(pod_sets))
    subject, what = "its pod templates have", "conditions in podAffinity and podAntiAffinity"
    conditions = sum(map(_pod_conditions, specs))
    limits.require_at_most(limits.MOST_POD_CONDITIONS, conditions, subject, what)
    for what, count, part in _NODE_CONSTRAINTS:
        if sum(map(count, specs)) > limits.MOST_NODE_CONSTRAINTS:
            distinct = {msgspec.json.encode(part(spec)): count(spec) for spec in specs}
            total = sum(distinct.values())  # roles that have the same share the work
            limits.require_at_most(limits.MOST_NODE_CONSTRAINTS, total, subject, what)


def _sound_specs(pod_sets: Sequence[PodSet]) -> Iterator[PodSpec]:
    for each in pod_sets:
        try:
            yield each.template.pod_spec()
        except BadField:
            continue  # whoever reads it for its pods says so


def _node_conditions(spec: PodSpec) -> int:
    """The node selector is a part of every term."""
    always = len(spec.node_selector or ())
    required = (
        spec.affinity and spec.affinity.node_affinity and spec.affinity.node_affinity.required
    )
    terms = required.node_selector_terms if required else ()
    return sum(always + len(t.match_expressions) + len(t.match_fields) for t in terms) or always


def _pod_conditions(spec: PodSpec) -> int:
    both = (spec.affinity.pod_affinity, spec.affinity.pod_anti_affinity) if spec.affinity else ()
    count = 0
    for term in (term for affinity in both if affinity for term in affinity.required):
        own = len(term.match_label_keys) + len(term.mismatch_label_keys)
        for selector in filter(None, (term.label_selector, term.namespace_selector)):
            own += len(selector.match_labels or ()) + len(selector.match_expressions or ())
        count += max(own, 1)
    return count


def _ports(spec: PodSpec) -> list[object]:
    return [port for each in spec.containers + spec.init_containers for port in each.ports or ()]


# What they are called, how many a spec has, and the part of it that has them.
_NODE_CONSTRAINTS: list[tuple[str, Callable[[PodSpec], int], Callable[[PodSpec], object]]] = [
    ("tolerations", lambda spec: len(spec.tolerations), lambda spec: spec.tolerations),
    ("ports", lambda spec: len(_ports(spec)), _ports),
    (
        "conditions in nodeSelector and nodeAffinity",
        _node_conditions,
        lambda spec: (spec.node_selector, spec.affinity and spec.affinity.node_affinity),
    ),
]


@per_generation
def _check_pods_as_made(job: ManagedJob) -> None:
    """A pod may be told the name of every other, in each of its containers."""
    make, together = job.pod_builder(job.state()), 0
    for role in (role for role in job.pod_sets() if role.count):
        size, subject = 0, f"with the addresses of its peers, a pod of {role.name} comes to"
        for part in _parts(make(ReplicaId(role.name, 0))):
            size += len(msgspec.json.encode(part))
            limits.require_size(limits.MOST_BYTES_OF_ONE_POD, size, subject, _FEWER_PODS)
        together += size * role.count
        limits.require_size(limits.MOST_BYTES_OF_ALL_PODS, together, _ALL_PODS, _FEWER_PODS)


def _parts(pod: Json) -> Iterator[object]:
    """So that no more of it is encoded than it takes to pass the limit."""
    yield pod["metadata"]
    for name, value in pod["spec"].items():
        yield from value if name in ("containers", "initContainers") else [value]
