"""Sharing out a role's assignment among its pods, as they are created or leave their gate."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import TypeVar

from msgspec.structs import replace

from muster.core.model.admission import Admission, Assignment, Pin
from muster.core.model.gang import Gang
from muster.core.model.topology import nodes_by_rank

_Pod = TypeVar("_Pod")


def pod_assignments(
    assignment: Assignment,
    assumed: Mapping[str, int],
    pinned: Iterable[str],
    ranks: Mapping[_Pod, int | None],
    *,
    only_own: bool = False,
) -> dict[_Pod, Assignment]:
    """The assignment of each further pod, for as many of those in `ranks` as there are nodes.

    `assumed` counts the role's assumed pods by node. `pinned` has a node for each of its unbound
    pods, which take the place of as many assumed ones. With `only_own`, no pod takes the node of
    another rank.
    """
    if assignment.pin is Pin.NONE:
        return dict.fromkeys(ranks, assignment)
    free, nodes = Counter(assumed) - Counter(pinned), {}
    by_rank = assignment.ranks or dict(enumerate(nodes_by_rank(assignment.order)))
    for pod, rank in ranks.items():
        if rank is not None and free[planned := by_rank.get(rank, "")]:
            nodes[pod] = planned
            free[planned] -= 1
    others = [] if only_own else [pod for pod in ranks if pod not in nodes]
    nodes.update(zip(others, free.elements(), strict=False))
    return {pod: replace(assignment, nodes={nodes[pod]: 1}) for pod in ranks if pod in nodes}


def planned_ranks(gang: Gang, admission: Admission) -> dict[str, set[int]]:
    """The ranks that have a node, for the roles in which no other rank may start."""
    roles = {role.name for role in gang.roles if role.ranks}
    return {
        each.role: {rank for rank, node in enumerate(nodes_by_rank(each.order)) if node}
        for each in admission.assignments
        if each.role in roles and each.order
    }
