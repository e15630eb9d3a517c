"""The nodes of a job that was placed by topology. Kueue stores only their domains."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from itertools import cycle, islice

from msgspec.structs import replace

from muster.api import limits
from muster.api.errors import BadField
from muster.api.k8s.pod import Pod
from muster.api.kueue.topology_assignment import TopologyAssignment
from muster.core.lifecycle.state import ReplicaId
from muster.core.model.admission import Admission, Assignment, Pin
from muster.core.model.constraints import Labels
from muster.core.model.ranks import ByRank
from muster.core.model.topology import Path, order_of
from muster.integrations.interface import GenericJob

_Bound = list[tuple[int | None, str]]  # the rank and the node of each of a role's bound pods


def pinned(
    admission: Admission,
    stored: Mapping[str, TopologyAssignment],
    job: GenericJob,
    pods: Iterable[tuple[str, Pod]],
    nodes: Mapping[str, Labels],
) -> Admission:
    """`stored` is by role, and is one object for roles that were one pod set. `pods` have roles.

    A rank with no pod gets some node of its domain. If that has no room, the scheduler moves it.
    """
    bound = defaultdict[str, _Bound](list)
    for role, pod in pods:
        if role in stored and pod.live and pod.spec.node_name:
            bound[role].append((_rank(job, role, pod), pod.spec.node_name))
    taken = defaultdict[int, list[str]](list)
    for role, assigned in stored.items():
        taken[id(assigned)] += (node for _, node in bound[role])
    spare = {id(each): _spare_nodes(each, taken[id(each)], nodes) for each in stored.values()}
    assignments = (
        _pinned(each, bound[each.role], spare[id(stored[each.role])])
        if each.role in stored and not each.nodes
        else each
        for each in admission.assignments
    )
    return replace(admission, assignments=tuple(assignments))


def with_partitions(
    admission: Admission, job: GenericJob, pods: Mapping[ReplicaId, Pod]
) -> Admission:
    """With the node of each rank of a task in partitions, so that a new pod rejoins its own."""

    def in_order(each: Assignment) -> Assignment:
        own = {r.rank: p.spec.node_name for r, p in pods.items() if r.role == each.role and p.live}
        ranks = range(max(own, default=-1) + 1)
        return replace(each, order=order_of(own.get(rank, "") for rank in ranks))

    roles = job.partitions()
    ordered = (in_order(a) if a.role in roles and a.nodes else a for a in admission.assignments)
    return replace(admission, assignments=tuple(ordered))


def _rank(job: GenericJob, role: str, pod: Pod) -> int | None:
    try:
        return ByRank(job.rank_labels(role)).rank_of(pod.metadata.labels)
    except BadField:
        return None


def _pinned(assignment: Assignment, bound: _Bound, spare: Iterator[str]) -> Assignment:
    ranks = range(min(assignment.count, limits.MOST_PODS_AT_ONCE))
    known = {rank: node for rank, node in bound if rank in ranks}
    unranked = (Counter(node for _, node in bound) - Counter(known.values())).elements()
    by_rank = [known.get(rank) or next(unranked, "") or next(spare, "") for rank in ranks]
    counts = dict(Counter(filter(None, by_rank)))
    pin = Pin.NAME if counts else Pin.NONE
    return replace(assignment, nodes=counts, order=order_of(by_rank), pin=pin)


def _spare_nodes(
    stored: TopologyAssignment, taken: Iterable[str], nodes: Mapping[str, Labels]
) -> Iterator[str]:
    """A node for each place that no bound pod has, in order of rank."""

    def domain_of(node: str) -> Path:
        return tuple(stored.selector(nodes.get(node, {})).values())

    members, used = defaultdict[Path, list[str]](list), Counter(map(domain_of, taken))
    for node in sorted(nodes):
        members[domain_of(node)].append(node)
    for path, count in islice(stored.read(), limits.MOST_PODS_AT_ONCE):
        # A domain that has no node left stands for a lost one, which the scheduler replaces.
        yield from islice(cycle(members.get(path) or path[-1:]), max(count - used[path], 0))
