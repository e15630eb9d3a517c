"""The node of each rank, as a gang gains pods and loses them."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

from muster.core.model.admission import Assignment
from muster.core.model.gang import Role
from muster.core.model.topology import Order, nodes_by_rank, order_of
from muster.core.placement.candidates import NodeAssignment
from muster.core.placement.nodes import NodeIndex
from muster.core.placement.pod_info import PodInfo
from muster.core.placement.topology.groups import Group
from muster.core.placement.topology.layout import paths_of

NodesByRank = dict[str, dict[int, str]]  # by role, then by rank


def kept(role: Role, assignment: Assignment, pods: Iterable[PodInfo]) -> list[str]:
    """The node of each rank, for an assignment whose order may have more pods than its nodes do.

    The gang's `pods` that are bound say which ranks are left on a node, and which are elsewhere.
    """
    left, planned = Counter(assignment.nodes), nodes_by_rank(assignment.order)
    nodes = [""] * max(len(planned), left.total())
    bound = (pod for pod in pods if pod.role == role.name and not pod.assumed)
    seen = [(role.by_rank.rank_of(pod.labels), pod.node) for pod in bound]
    to_run_first = sorted(enumerate(planned), key=lambda each: not role.is_to_run(each[0]))
    for rank, node in (*seen, *to_run_first):
        if rank is not None and 0 <= rank < len(nodes) and left[node] and not nodes[rank]:
            nodes[rank] = node
            left[node] -= 1
    rest = left.elements()
    return [node or next(rest, "") for node in nodes]


def joined(groups: Sequence[Group], new: Mapping[str, Mapping[int, str]]) -> dict[str, Order]:
    """Each role's order, with its new ranks beside those that it keeps."""
    orders = {}
    for role, member in (each for group in groups for each in group.members.items()):
        nodes = dict(enumerate(member.kept)) | dict(new.get(role, {}))
        orders[role] = order_of(nodes.get(n, "") for n in range(max(nodes, default=-1) + 1))
    return orders


def ranked(index: NodeIndex, groups: Sequence[Group], nodes: NodeAssignment) -> NodesByRank:
    """Ranks for pods that were placed without regard to topology."""
    by_rank = {}
    for group in groups:
        for role in group.members.keys() & nodes.keys():
            names = in_order(index, group, nodes[role])
            ranks = group.members[role].free_ranks(len(names))
            by_rank[role] = dict(zip(ranks, names, strict=True))
    return by_rank


def in_order(index: NodeIndex, group: Group, nodes: Mapping[str, int]) -> list[str]:
    """A node for each pod, with each domain's nodes together."""
    paths = paths_of(index, group.topology, Counter(nodes).elements())
    return [path[-1] for path in sorted(paths.elements())]
