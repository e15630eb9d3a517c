"""Checking a whole job or Workload against `api.limits`. Each check raises `BadField`."""

from collections.abc import Callable, Iterable, Iterator, Sequence

import msgspec

from muster.api import limits
from muster.api.errors import BadField
from muster.api.k8s.memo import per_generation, per_version
from muster.api.k8s.meta import Json
from muster.api.k8s.pod import PodSpec, Template
from muster.api.kueue.workload import PodSet, Workload
from muster.api.podspec.slips import slips_in
from muster.core.lifecycle.state import ReplicaId
from muster.integrations.interface import GenericJob
from muster.integrations.managed.job import ManagedJob
from muster.integrations.workload.topology import check_groups, with_requests
from muster.integrations.workload.within import with_job_topology

_FEW_PODS = 16  # with no more pods than this, their peers' addresses cannot reach a limit
_ALL_PODS = "its pods together come to"
_FEWER_PODS = f"run fewer at once, or {limits.SMALLER_TEMPLATE}"


@per_version
def checked_pod_sets(job: GenericJob) -> tuple[PodSet, ...]:
    job.require_readable()
    pod_sets = job.pod_sets()
    _check(pod_sets)
    pod_sets = with_job_topology(job, with_requests(job, pod_sets))
    if slips := [text for each in pod_sets for text in slips_in(each.template).errors]:
        raise BadField(slips[0])
    if isinstance(job, ManagedJob) and sum(each.count for each in pod_sets) > _FEW_PODS:
        _check_built_pods(job)
    return pod_sets


def check_workload(workload: Workload) -> None:
    """Called once for each pod set, so the result is cached if there are several."""
    if len(workload.spec.pod_sets) == 1:
        _check(workload.spec.pod_sets)
    else:
        _check_once(workload)


@per_version
def _check_once(workload: Workload) -> None:
    _check(workload.spec.pod_sets)
    check_groups(workload.spec.pod_sets)


def most_pods(workload: Workload) -> int:
    """How many pods it can have within the limits, whichever of its pod sets they are in."""
    largest = max((_size(each.template) for each in workload.spec.pod_sets), default=1)
    return min(limits.MOST_PODS_AT_ONCE, limits.MOST_BYTES_OF_ALL_PODS // largest)


def gather_templates(templates: Iterable[tuple[str, Template]]) -> dict[str, Template]:
    """Collect templates by role, and stop as soon as they pass the limit.

    What plugins add to each template can be far larger than the job itself.
    """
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
    specs = list(_valid_specs(pod_sets))
    subject, what = "its pod templates have", "conditions in pod affinity and topology spread"
    conditions = sum(map(_pod_conditions, specs))
    limits.require_at_most(limits.MOST_POD_CONDITIONS, conditions, subject, what)
    for what, count, part in _NODE_CONSTRAINTS:
        if sum(map(count, specs)) > limits.MOST_NODE_CONSTRAINTS:
            distinct = {msgspec.json.encode(part(spec)): count(spec) for spec in specs}
            total = sum(distinct.values())  # identical constraints are evaluated once
            limits.require_at_most(limits.MOST_NODE_CONSTRAINTS, total, subject, what)


def _valid_specs(pod_sets: Sequence[PodSet]) -> Iterator[PodSpec]:
    for each in pod_sets:
        try:
            yield each.template.pod_spec()
        except BadField:
            continue  # this is reported when the pod set is read


def _node_conditions(spec: PodSpec) -> int:
    """The node selector is a part of every term."""
    always = len(spec.node_selector or ())
    node_affinity = spec.affinity.node_affinity if spec.affinity else None
    required = node_affinity.required if node_affinity else None
    terms = required.node_selector_terms if required else ()
    preferred = (each.preference for each in node_affinity.preferred) if node_affinity else ()
    soft = sum(len(t.match_expressions) + len(t.match_fields) for t in preferred if t)
    hard = sum(always + len(t.match_expressions) + len(t.match_fields) for t in terms) or always
    return hard + soft


def _pod_conditions(spec: PodSpec) -> int:
    both = (spec.affinity.pod_affinity, spec.affinity.pod_anti_affinity) if spec.affinity else ()
    terms = [term for affinity in both if affinity for term in affinity.terms]
    count = 0
    for term in terms + [each.term for each in spec.topology_spread_constraints]:
        own = len(term.match_label_keys) + len(term.mismatch_label_keys)
        for selector in filter(None, (term.label_selector, term.namespace_selector)):
            own += len(selector.match_labels or ()) + len(selector.match_expressions or ())
        count += max(own, 1)
    return count


def _ports(spec: PodSpec) -> list[object]:
    return [port for each in spec.containers + spec.init_containers for port in each.ports or ()]


# For each sort of constraint: its name, how many a spec has, and the part of the spec with them.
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
def _check_built_pods(job: ManagedJob) -> None:
    """Check the pods as built, since each container may be given the address of every peer."""
    build, together = job.pod_builder(job.state()), 0
    for role in (role for role in job.pod_sets() if role.count):
        size, subject = 0, f"with the addresses of its peers, a pod of {role.name} comes to"
        for part in _parts(build(ReplicaId(role.name, 0))):
            size += len(msgspec.json.encode(part))
            limits.require_size(limits.MOST_BYTES_OF_ONE_POD, size, subject, _FEWER_PODS)
        together += size * role.count
        limits.require_size(limits.MOST_BYTES_OF_ALL_PODS, together, _ALL_PODS, _FEWER_PODS)


def _parts(pod: Json) -> Iterator[object]:
    """A pod in pieces, so that encoding can stop as soon as the limit is passed."""
    yield pod["metadata"]
    for name, value in pod["spec"].items():
        yield from value if name in ("containers", "initContainers") else [value]
