"""Which of a sliced role's vacancies to keep. One in another slice is of no use to a pod."""

from collections import Counter
from collections.abc import Iterable, Mapping

from muster.core.model.admission import Assignment
from muster.core.model.gang import Role
from muster.core.model.topology import nodes_by_rank
from muster.core.placement.pod_info import PodInfo


def most_needed(role: Role, assignment: Assignment, pods: Iterable[PodInfo]) -> list[str]:
    """The nodes of the ranks to run: first those whose pod waits, then those of begun slices."""
    planned, size = nodes_by_rank(assignment.order), role.slice_size
    own = [(role.by_rank.rank_of(pod.labels), pod.node) for pod in pods if pod.role == role.name]
    waiting, bound = {rank for rank, node in own if not node}, {rank for rank, node in own if node}
    in_use = {node for _, node in own if node}
    begun = {rank // size for rank, node in enumerate(planned) if node in in_use}
    ranks = (n for n in range(len(planned)) if role.is_to_run(n) and n not in bound)
    in_order = sorted(ranks, key=lambda rank: (rank not in waiting, rank // size not in begun))
    return [planned[rank] for rank in in_order]


def needless(
    role: Role, assignment: Assignment, bound: Mapping[str, int], assumed: Mapping[str, int]
) -> Counter[str]:
    """The vacancies that ranks have left which will not run again."""
    planned = enumerate(nodes_by_rank(assignment.order))
    needed = Counter(node for rank, node in planned if role.is_to_run(rank))
    return Counter(assumed) - (needed - Counter(bound))
