"""What a job's pod sets ask of a topology, and the domains that they are given."""

from collections import Counter
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from muster.api.errors import BadField
from muster.api.kueue import constants as kueue
from muster.api.kueue import topology_assignment
from muster.api.kueue.topology_annotations import read_annotations
from muster.api.kueue.topology_assignment import LabelsOf, TopologyAssignment
from muster.api.kueue.topology_request import TopologyRequest
from muster.api.kueue.workload import PodSet, PodSetAssignment, Workload, WorkloadStatus
from muster.core.model.admission import Admission
from muster.core.model.queues import QueueConfig
from muster.core.model.ranks import ByRank
from muster.integrations.interface import GenericJob


def request_of(pod_set: PodSet) -> TopologyRequest | None:
    """Its `topologyRequest`, or else what its template's annotations say. Raises `BadField`."""
    try:
        if (stated := pod_set.topology_request) and stated.read():
            stated.check()
            return stated
        return read_annotations(pod_set.template.metadata.annotations)
    except BadField as error:
        raise BadField(f"in the pod set {pod_set.name}, {error}") from None


def with_requests(job: GenericJob, pod_sets: tuple[PodSet, ...]) -> tuple[PodSet, ...]:
    """Each with its `topologyRequest`, if it asks for anything. Raises `BadField`."""
    requests = [request_of(each) for each in pod_sets]
    if not any(requests):
        return pod_sets
    templates = [job.template_name(each) for each in pod_sets]
    sharing, completed = Counter(templates), []
    for pod_set, request, template in zip(pod_sets, requests, templates, strict=True):
        if request and pod_set.topology_request is None:
            _check_slices(job, pod_set, request, is_split=sharing[template] > 1)
            own = _with_indexes(request, pod_set, ByRank(job.rank_labels(pod_set.name)))
            if sharing[template] > 1 and (own.required or own.preferred):
                own = replace(own, pod_set_group_name=own.pod_set_group_name or template)
            completed.append(replace(pod_set, topology_request=own))
        else:
            completed.append(pod_set)
    check_groups(completed)
    return tuple(completed)


def check_groups(pod_sets: Sequence[PodSet]) -> None:
    """Raises `BadField`."""
    firsts: dict[str, tuple[str, TopologyRequest]] = {}
    for pod_set in pod_sets:
        if (request := request_of(pod_set)) and (group := request.pod_set_group_name):
            name, first = firsts.setdefault(group, (pod_set.name, request))
            if (first.required, first.preferred) != (request.required, request.preferred):
                raise BadField(
                    f"the pod sets {name} and {pod_set.name} have one {kueue.POD_SET_GROUP}, and"
                    " differ in their required or preferred topology; give both the same"
                )


def refusal(job: GenericJob) -> str:
    """Why a new job is refused for its topology annotations. Empty if it is not.

    A job that a controller creates waits instead, where its user can see the reason.
    """
    if job.metadata.controller or job.other_manager() or not job.queue_name():
        return ""
    try:
        pod_sets = job.pod_sets()
    except BadField:
        return ""  # it waits, and says so
    try:
        with_requests(job, pod_sets)
    except BadField as error:
        return f"{job.KIND} {job.metadata.name}: {error}"
    return ""


def _check_slices(
    job: GenericJob, pod_set: PodSet, request: TopologyRequest, *, is_split: bool
) -> None:
    if not request.slices:
        return
    key = kueue.SLICE_SIZE if request.pod_set_slice_size else kueue.SLICE_CONSTRAINTS
    if is_split and (why := job.why_no_slices()):
        raise BadField(f"muster cannot keep the slices of the annotation {key}, since {why}")
    size, has_fixed_size = request.slices[0].size, job.is_stored() and not job.is_elastic()
    if has_fixed_size and 0 < pod_set.count < size:
        raise BadField(
            f"in the pod set {pod_set.name}, the annotation {key} has the size {size}, and there"
            f" are only {pod_set.count} pods; lower it"
        )


def _with_indexes(request: TopologyRequest, pod_set: PodSet, by_rank: ByRank) -> TopologyRequest:
    match by_rank.indexes():
        case [index]:
            return replace(request, pod_index_label=index.key)
        case [outer, inner]:
            request = replace(request, sub_group_count=pod_set.count // outer.step)
            return replace(request, pod_index_label=inner.key, sub_group_index_label=outer.key)
    return request


def stored_assignments(workload: Workload) -> dict[str, TopologyAssignment]:
    """By pod set."""
    admission = workload.status.admission
    stored = admission.pod_set_assignments if admission else ()
    return {each.name: each.topology_assignment for each in stored if each.topology_assignment}


def with_assignments(
    status: WorkloadStatus,
    admission: Admission,
    before: Workload,
    config: QueueConfig,
    labels_of: LabelsOf,
) -> WorkloadStatus:
    """`status` is that after the admission. A running job keeps its levels if its Topology goes."""
    if (stored := status.admission) is None:
        return status
    earlier = stored_assignments(before)
    was_delayed = before.status.admission and any(
        each.delayed_topology_request for each in before.status.admission.pod_set_assignments
    )

    def completed() -> Iterator[PodSetAssignment]:
        for written, assignment in zip(
            stored.pod_set_assignments, admission.assignments, strict=True
        ):
            of_flavor = config.topology_of(None, assignment.flavors.values())
            if of_flavor and admission.awaits_checks:
                yield replace(written, delayed_topology_request="Pending")
            elif known := of_flavor or earlier.get(assignment.role):
                rendered = topology_assignment.render(assignment, known.levels, labels_of)
                placed = replace(written, topology_assignment=rendered)
                yield replace(placed, delayed_topology_request="Ready") if was_delayed else placed
            else:
                yield written

    return replace(status, admission=replace(stored, pod_set_assignments=tuple(completed())))
