"""Reading a Workload's pod sets as the roles of a gang."""

import contextlib
from collections.abc import Iterator, Mapping

from msgspec.structs import replace

from muster import keys
from muster.api.errors import BadField
from muster.api.k8s.pod import PodSpec
from muster.api.kueue import constants as kueue
from muster.api.kueue.workload import PodSet, Workload
from muster.api.podspec.constraints import has_cross_namespace_anti_affinity
from muster.api.podspec.defaults import PodDefaults
from muster.api.podspec.requests import check_requests
from muster.api.podspec.shape import ExpectedPod, PodShape
from muster.core.model.admission import Admission, Assignment
from muster.core.model.constraints import Toleration
from muster.core.model.gang import PodControl, QuotaUsage, Role
from muster.core.model.queues import is_listed
from muster.core.model.ranks import ByRank
from muster.core.model.resources import PODS, Resources
from muster.core.model.wait_reason import WaitCode, WaitReason
from muster.core.placement.ranks import with_labels
from muster.integrations.interface import GenericJob
from muster.integrations.workload.limits import check_workload
from muster.integrations.workload.topology import request_of

_NO_ANTI_AFFINITY = (
    "its required podAntiAffinity would keep other namespaces' pods off nodes that it is not"
    " charged for; remove `namespaces` and `namespaceSelector` there, or ask an admin to list the"
    " namespace in the setting placement.crossNamespaceAntiAffinity"
)


def read_roles(
    workload: Workload,
    job: GenericJob | None,
    admission: Admission | None,
    defaults: PodDefaults,
    expected: Mapping[str, ExpectedPod],
) -> tuple[tuple[Role, ...], list[WaitReason]]:
    """The roles, and the reasons for which the Workload cannot be admitted."""
    namespace, roles, problems = workload.metadata.namespace, [], []
    reclaimable = {each.name: each.count for each in workload.status.reclaimable_pods}
    assignments = {each.role: each for each in admission.assignments} if admission else {}
    is_composed = job is not None and job.POD_CONTROL is PodControl.COMPOSED
    for pod_set in workload.spec.pod_sets:
        pod, ended = expected.get(pod_set.name, ExpectedPod()), reclaimable.get(pod_set.name, 0)
        count, minimum = max(pod_set.count - ended, 0), pod_set.min_count
        try:
            check_workload(workload)
            request = request_of(pod_set)
            check_requests(written := pod_set.template.pod_spec())
        except BadField as error:
            problems.append(WaitReason(WaitCode.INVALID, str(error)))
            roles.append(Role(pod_set.name, count, Resources()))
            continue
        shape = pod.shape or PodShape(written)
        problems += _forbidden(written, namespace, defaults)
        role = defaults.read(
            namespace, shape.spec, {**pod_set.template.metadata.labels, **shape.labels}
        )
        role = _with_pod_labels(role, workload, pod_set, job)
        if pod.provisional:
            role = _provisional(role, assignments.get(pod_set.name), pod.least_usage)
        if flavor := pod_set.template.metadata.annotations.get(keys.GPU_FLAVOR):
            role = replace(role, constraints=replace(role.constraints, gpu_flavor=flavor))
        if request:
            role = replace(role, topology=request.read())
        if job and role.slice_size > 1:
            role = replace(role, ranks=job.ranks(pod_set.name))
        if pod.size:
            role = replace(role, requests=pod.size.requests, quota_usage=pod.size.quota_usage)
        if is_composed:  # its pods exist, so the ResourceQuotas count them already
            role = replace(role, quota_usage=QuotaUsage())
        if job and (is_composed or job.POD_CONTROL is PodControl.MANAGED) and minimum:
            minimum = max(minimum - ended, 0)  # pods that have ended count towards its minimum
        roles.append(replace(role, name=pod_set.name, count=count, min_count=minimum))
    answers = (pod.reason for pod in expected.values() if pod.reason)
    problems += sorted(answers, key=lambda reason: reason.code is WaitCode.DRY_RUN)
    return tuple(roles), problems


def as_started(
    roles: tuple[Role, ...], job: GenericJob, admission: Admission, *, has_been_whole: bool
) -> tuple[Role, ...]:
    """The roles of a job whose pods are gated. Its size was settled when it was started.

    Independent pods go on with fewer, rather than all start again because one has no node. An
    elastic job never needs more than it has been given.
    """
    limits, vital = job.count_limits() or {}, job.vital_roles()
    can_shrink = has_been_whole and job.has_independent_pods()
    given = {each.role: each.count for each in admission.assignments} if job.is_elastic() else {}

    def minimum(role: str) -> int | None:
        if not can_shrink or role in vital:
            return given.get(role)
        return 0 if vital else min(given.get(role, 1), 1)

    return tuple(
        replace(r, count=min(r.count, limits.get(r.name, r.count)), min_count=minimum(r.name))
        for r in roles
    )


def as_composed(roles: tuple[Role, ...], to_keep: Admission | None) -> tuple[Role, ...]:
    """The roles of an admitted job that is made of pods. It is never evicted for want of more."""
    admitted = {each.role: each.count for each in to_keep.assignments} if to_keep else {}
    return tuple(replace(r, min_count=min(r.minimum, admitted.get(r.name, 0))) for r in roles)


def pod_specs(workload: Workload, expected: Mapping[str, ExpectedPod]) -> dict[str, PodSpec]:
    """By role, what its pods are expected to be."""
    specs = {}
    for pod_set in workload.spec.pod_sets:
        with contextlib.suppress(BadField):  # the Workload waits as invalid
            shape = expected.get(pod_set.name, ExpectedPod()).shape
            specs[pod_set.name] = shape.spec if shape else pod_set.template.pod_spec()
    return specs


def is_sure_to_run(workload: Workload, expected: Mapping[str, ExpectedPod]) -> bool:
    """Whether its pods would use their room at once. If not, it preempts nobody.

    A gate that a webhook adds to every pod is taken to be removed soon.
    """
    with contextlib.suppress(BadField):
        if any(each.template.pod_spec().other_gates for each in workload.spec.pod_sets):
            return False
    return not any(pod.may_be_refused for pod in expected.values())


def _with_pod_labels(
    role: Role, workload: Workload, pod_set: PodSet, job: GenericJob | None
) -> Role:
    if job is None:
        return role
    labels = {
        keys.JOB_UID: workload.job_uid,
        kueue.POD_SET: pod_set.name,
        kueue.LOCAL_QUEUE: workload.spec.queue_name,
    }
    by_rank = ByRank()
    with contextlib.suppress(BadField):  # its Workload says so, or is about to
        by_rank = ByRank(job.rank_labels(pod_set.name))
    if pod_set.count == 1:
        return with_labels(role, labels | by_rank.labels_of(0), ())
    return with_labels(role, labels, by_rank.labels)


def _provisional(role: Role, assignment: Assignment | None, least_usage: Resources) -> Role:
    """A role read from a template, to which the API server may add tolerations and requests."""
    charged = assignment.scaled(1).resources if assignment and assignment.count else {}
    least = {r: n for r, n in charged.items() if r != PODS} | {
        name.removeprefix("requests."): amount
        for name, amount in least_usage.items()
        if name.startswith("requests.") or name in ("cpu", "memory")
    }
    return replace(
        role,
        requests=role.requests.at_least(least),
        quota_usage=replace(
            role.quota_usage, amounts=role.quota_usage.amounts.at_least(least_usage)
        ),
        constraints=replace(role.constraints, tolerations=(Toleration(),)),
    )


def _forbidden(written: PodSpec, namespace: str, defaults: PodDefaults) -> Iterator[WaitReason]:
    """What a webhook adds to the anti-affinity is the site's choice, and not the tenant's."""
    may_cross = is_listed(namespace, defaults.cross_namespace_anti_affinity)
    if not may_cross and has_cross_namespace_anti_affinity(written, namespace):
        yield WaitReason(WaitCode.INVALID, _NO_ANTI_AFFINITY)
