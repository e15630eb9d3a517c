"""Which of a job's gated pods may go to kube-scheduler, and which pods need replacing."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from itertools import islice

from msgspec import Struct
from msgspec.structs import replace

from muster.core.model.admission import Assignment
from muster.core.model.constraints import Labels
from muster.core.model.gang import Counts, Role
from muster.core.model.topology import nodes_by_rank
from muster.core.placement.pod_assignments import pod_assignments
from muster.core.placement.pod_info import NodeCounts
from muster.core.workload.info import Readiness, WorkloadInfo
from muster.core.workload.observed import JobInfo, Observed, PodSummary, RunState
from muster.core.workload.subgroups import Member, ranks_in_slices


class PodPlacement(Struct, frozen=True):
    """A live pod of a job whose pods another controller creates."""

    name: str
    role: str
    gated: bool = False
    pinned: str = ""  # the node that it is pinned to, until it is bound
    unschedulable: bool = False
    deleting: bool = False
    lost: bool = False  # muster has given up on its node
    labels: Labels = {}
    bound: str = ""  # its node, once it is bound
    subgroup: str = ""
    barred: bool = False  # its claims for devices do not exist yet, or are not charged for


def in_subgroups(
    pods: Iterable[PodPlacement], subgroups: Mapping[str, str | None]
) -> list[PodPlacement]:
    """In the order of `subgroups`, and without the gated pods that it holds back or lacks."""
    by_name = {pod.name: pod for pod in pods}
    known = [
        replace(by_name.pop(name), subgroup=subgroup)
        for name, subgroup in subgroups.items()
        if subgroup is not None and name in by_name
    ]
    return known + [pod for pod in by_name.values() if not pod.gated]


def to_ungate(
    observed: Observed, pods: Collection[PodPlacement], assumed: NodeCounts
) -> Iterator[tuple[str, Assignment]]:
    """The names of the pods to let through, each with its own assignment."""
    info, job, summary = observed.workload, observed.job, observed.pods
    if not (info and job and info.admission and _is_running(observed)):
        return
    if observed.assumed_admission or observed.undercharged or observed.lost_nodes is not None:
        return
    charged = info.admission.counts(info.gang)
    has_begun = summary.gated < summary.total or (summary.any_ended and job.independent_pods)
    is_first = info.readiness is Readiness.STARTING and not (has_begun or job.starts_singly)
    is_incomplete = summary.total < pods_to_begin(info, job, summary, charged)
    if is_first and (is_incomplete or summary.other_gate or any(pod.barred for pod in pods)):
        return
    roles = {role.name: role for role in info.gang.roles}
    for assignment in (each for each in info.admission.assignments if each.role in roles):
        own = [pod for pod in pods if pod.role == assignment.role]
        room = charged[assignment.role] - sum(not pod.gated for pod in own)
        nodes = assumed.get(assignment.role, {})
        ranks = dict(islice(_ranks(roles[assignment.role], assignment, own), max(room, 0)))
        yield from pod_assignments(assignment, nodes, (pod.pinned for pod in own), ranks).items()


def _ranks(
    role: Role, assignment: Assignment, pods: Collection[PodPlacement]
) -> Iterator[tuple[str, int | None]]:
    """Of the pods that could be let through."""
    able = [pod for pod in pods if pod.gated and not (pod.deleting or pod.barred)]
    slices = role.topology.slices if role.topology and assignment.order else ()
    if not (slices and any(pod.subgroup for pod in able)):
        return ((pod.name, role.by_rank.rank_of(pod.labels)) for pod in able)
    placed = (pod for pod in pods if pod.subgroup and (pod.bound or pod.pinned))
    members = (Member(p.name, p.subgroup, p.bound or p.pinned) for p in (*placed, *able))
    return iter(ranks_in_slices(members, nodes_by_rank(assignment.order), slices[0].size).items())


def pods_to_begin(info: WorkloadInfo, job: JobInfo, pods: PodSummary, charged: Counts) -> int:
    """How many pods have to exist before the first is let through."""
    wanted = sum(min(count, job.needs.get(role, 0)) for role, count in charged.items())
    if job.due is None:
        return wanted
    has_run = pods.any_ended or info.time_used > 0
    return min(wanted, job.due.after_progress if has_run else job.due.at_first)


def to_replace(
    observed: Observed, pods: Collection[PodPlacement], assumed: NodeCounts
) -> Iterator[str]:
    """The names of the pods to delete, so that their controller creates others.

    A pod's node cannot be changed once its gate is open.
    """
    if not (observed.job and _is_running(observed)):
        return
    free = Counter({(r, node): n for r, nodes in assumed.items() for node, n in nodes.items()})
    for pod in sorted((pod for pod in pods if not pod.deleting), key=lambda p: p.unschedulable):
        free[pod.role, pod.pinned] -= 1
        is_misplaced = pod.pinned and pod.unschedulable and free[pod.role, pod.pinned] < 0
        if is_misplaced or (pod.lost and observed.job.independent_pods):
            yield pod.name


def _is_running(observed: Observed) -> bool:
    info, job = observed.workload, observed.job
    is_admitted = info is not None and info.charged and info.active and not info.is_leaving
    return is_admitted and job is not None and job.run_state is RunState.RUNNING and not job.outcome
