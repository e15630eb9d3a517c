"""Finding a node for every pod of a gang.

Pods go to the fullest nodes that have room, and GPUs count before all else. So whole nodes stay
free for large jobs, and a pod that needs no GPU keeps off the nodes that have some left.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from muster.core.model.constraints import HOSTNAME
from muster.core.model.resources import Resources
from muster.core.placement.feasible_nodes import Node
from muster.core.placement.nodes import Berth, Floor, Occupant, room_for
from muster.core.placement.pod_affinity import Company, Domain, spread_over

Plan = dict[str, dict[str, int]]  # by role, then by node
Liking = Mapping[str, float]  # by node: those liked most go first, however tight the others are


def pack(
    floor: Floor, roles: Sequence[Occupant], avoid_nodes: Collection[str], liking: Liking
) -> Plan | Occupant:
    """A plan, or the role for which there was no room. The floor is left as it was."""
    hardest_first = sorted(roles, key=_difficulty, reverse=True)
    orders = [hardest_first, hardest_first[::-1]] if len(roles) > 1 else [hardest_first]
    unwelcome = {*avoid_nodes, *floor.suspects}
    results = []
    for barred in (unwelcome, set[str]()) if unwelcome else (unwelcome,):
        for order in orders:
            results.append(_pack_in_order(floor, order, barred, liking))
            if isinstance(results[-1], dict):
                return results[-1]
    return results[-len(orders)]


def has_room_for(floor: Floor, seats: Sequence[Occupant]) -> bool:
    """Whether pods could take these very seats."""
    seated = []
    for seat in seats:
        berth = floor.berths.get(seat.node)
        if not (berth and berth.node and berth.node.usable and seat.accepts(berth.node)):
            break
        room = room_for(berth.free, seat.each)
        if min(Company(floor, seat).most(berth, berth.node.labels, room), room) < seat.count:
            break
        floor.occupy(seat)
        seated.append(seat)
    for seat in seated:
        floor.occupy(seat, -1)
    return len(seated) == len(seats)


def _difficulty(role: Occupant) -> tuple[bool, bool, int, int, int]:
    """Those that follow other pods go last; those that are choosy about nodes, first."""
    choosy = bool(role.node_labels) or any(
        each.requirements for each in role.constraints.node_terms
    )
    requests = role.requests
    return (
        not role.constraints.affinity,
        choosy,
        _devices(requests),
        requests["cpu"],
        requests["memory"],
    )


def _devices(amounts: Resources) -> int:
    return sum(amount for name, amount in amounts.items() if "/" in name)


def _pack_in_order(
    floor: Floor, roles: Sequence[Occupant], barred: set[str], liking: Liking
) -> Plan | Occupant:
    plan: Plan = {}
    seated: list[Occupant] = []
    try:
        for role in roles:
            if (nodes := _seat(floor, role, barred, liking)) is None:
                return role
            plan[role.role] = nodes
            for node, count in nodes.items() if role is not roles[-1] else ():
                seated.append(role.on(node, count))
                floor.occupy(seated[-1])
        return plan
    finally:
        for seat in seated:
            floor.occupy(seat, -1)


def _seat(floor: Floor, role: Occupant, barred: set[str], liking: Liking) -> dict[str, int] | None:
    each = role.each
    rooms = {free: room for free in floor.shelves if (room := room_for(free, each))}
    most = 1 if role.constraints.ports or HOSTNAME in spread_over(floor, role) else role.count
    # Preemption asks again after each victim, so the usual "no" must be cheap.
    if sum(min(room, most) * len(floor.shelves[free]) for free, room in rooms.items()) < role.count:
        return None
    company, candidates = Company(floor, role), _candidates(floor, role, rooms, barred)
    if liking:
        candidates = iter(sorted(candidates, key=lambda each: -liking.get(each[0].name, 0)))
    if not company.founding:
        return _fill(company, candidates, role.count)
    homes: dict[object, list[tuple[Berth, Node, int]]] = {}
    for candidate in candidates:
        homes.setdefault(company.home(candidate[1].labels), []).append(candidate)
    return next(filter(None, (_fill(company, home, role.count) for home in homes.values())), None)


def _candidates(
    floor: Floor, role: Occupant, rooms: dict[Resources, int], barred: set[str]
) -> Iterator[tuple[Berth, Node, int]]:
    """The nodes that would do, tightest first, each with how many of the pods it has room for."""
    matching = floor.shortlist(role).matching
    wanted = sorted(name for name in role.requests if "/" in name)

    def tightness(free: Resources) -> tuple[list[int], int, int, int]:
        wasted = sum(
            amount > 0 for name, amount in free.items() if "/" in name and name not in wanted
        )
        return [free[name] for name in wanted], wasted, rooms[free], free["cpu"]

    for free in sorted(rooms, key=tightness):
        for name, berth in floor.shelves[free].items():
            if name in matching and name not in barred and not floor.is_closed(name):
                yield berth, matching[name], rooms[free]


def _fill(
    company: Company, candidates: Iterable[tuple[Berth, Node, int]], left: int
) -> dict[str, int] | None:
    nodes: dict[str, int] = {}
    settled = set[Domain]()
    for berth, node, room in candidates:
        if count := min(company.most(berth, node.labels, room), left):
            nodes[berth.name] = count
            settled |= company.settle(berth.name)
            left -= count
            if not left:
                return nodes
    company.unsettle(settled)
    return None
