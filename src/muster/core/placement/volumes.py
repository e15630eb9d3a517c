"""What volumes ask of a gang as a whole. What they ask of each pod is in its node terms."""

from collections import Counter
from collections.abc import Callable, Sequence

from muster.core import reasons
from muster.core.model.admission import Admission
from muster.core.model.constraints import Operator, Requirement, Selector
from muster.core.model.gang import Gang
from muster.core.model.wait_reason import WaitReason
from muster.core.placement.candidates import NodeAssignment
from muster.core.placement.nodes import NodeIndex
from muster.core.placement.pod_info import PodInfo
from muster.core.placement.room import room_for

MOST_DOMAINS = 8  # that are tried for one gang; with local volumes, each node is one

_Domain = tuple[tuple[str, str | None], ...]  # node labels; None for one that a node lacks
_Pack = Callable[[Sequence[PodInfo]], NodeAssignment | PodInfo]


def claim_conflict(index: NodeIndex, gang: Gang, admission: Admission) -> WaitReason | None:
    """Why a ReadWriteOncePod claim would keep one of the gang's pods from being scheduled."""
    if not (users := [role for role in gang.roles if role.constraints.claims]):
        return None
    counts, pods = admission.counts(gang), Counter[str]()
    for role in users:
        pods.update(dict.fromkeys(role.constraints.claims, counts.get(role.name, 0)))
    for name in sorted(+pods):
        if pods[name] > 1:
            return reasons.claim_for_one_pod(name, pods[name])
        if (gang.namespace, name) in index.claims:
            return reasons.volume(name, "is ReadWriteOncePod, and another pod uses it")
    return None


def pack_in_one_domain(
    index: NodeIndex, roles: Sequence[PodInfo], pack: _Pack
) -> NodeAssignment | PodInfo:
    """Pods that share an unbound claim must all reach the volume that the first of them gets.

    If they fit nowhere, the result is that of the best domain, which says whether they ever can.
    """
    if not (sharing := [role for role in roles if role.constraints.same_domain]):
        return pack(roles)
    failures = []
    for domain in _domains(index, sharing)[:MOST_DOMAINS]:
        placed = pack([within(r, domain) if r.constraints.same_domain else r for r in roles])
        if not isinstance(placed, PodInfo):
            return placed
        failures.append(placed)
    return failures[0] if failures else pack(roles)


def _domains(index: NodeIndex, sharing: Sequence[PodInfo]) -> list[_Domain]:
    """First those that are large enough, then those that have room now, and the fullest of them."""
    keys = sorted({key for role in sharing for key in role.constraints.same_domain})
    rooms: list[tuple[int, Counter[_Domain], Counter[_Domain]]] = []
    for role in sharing:
        now, if_empty = Counter[_Domain](), Counter[_Domain]()
        for name, node in index.feasible(role).matching.items():
            if node.usable:
                domain = tuple((key, node.labels.get(key)) for key in keys)
                now[domain] += room_for(index.by_name[name].free, role.per_pod)
                if_empty[domain] += room_for(node.allocatable, role.per_pod)
        rooms.append((role.count, now, if_empty))

    def rank(domain: _Domain) -> tuple[int, int, int]:
        return (
            sum(max(count - if_empty[domain], 0) for count, _, if_empty in rooms),
            sum(max(count - now[domain], 0) for count, now, _ in rooms),
            sum(now[domain] for _, now, _ in rooms),
        )

    return sorted(rooms[0][1], key=rank)


def within(role: PodInfo, domain: _Domain) -> PodInfo:
    selector = Selector(
        tuple(
            Requirement(key, Operator.DOES_NOT_EXIST)
            if value is None
            else Requirement(key, Operator.IN, frozenset([value]))
            for key, value in domain
        )
    )
    return role.narrowed(selector)
