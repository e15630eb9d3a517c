"""Finding a node for every pod of a gang.

Pods go to the fullest nodes that have room, and GPUs count before all else. So whole nodes stay
free for large jobs, and a pod that needs no GPU keeps off the nodes that have some left.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence

from muster.core import reasons
from muster.core.amounts import PODS, Amounts, describe, spell
from muster.core.constraints import HOSTNAME, NODE_NAME
from muster.core.reasons import Reason
from muster.core.site.company import Company, Domain
from muster.core.site.floor import Berth, Floor, Node, Occupant

Plan = dict[str, dict[str, int]]  # by role, then by node
Liking = Mapping[str, float]  # by node: those liked most go first, however tight the others are


def pack(
    floor: Floor, roles: Sequence[Occupant], shunned: Collection[str], liking: Liking
) -> Plan | Occupant:
    """A plan, or the role for which there was no room. The floor is left as it was."""
    hardest_first = sorted(roles, key=_difficulty, reverse=True)
    orders = [hardest_first, hardest_first[::-1]] if len(roles) > 1 else [hardest_first]
    unwelcome = {*shunned, *floor.suspects}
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
        room = _room(berth.free, seat.each)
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
        each.requirements for each in role.constraints.node_choices
    )
    requests = role.requests
    return (
        not role.constraints.near,
        choosy,
        _devices(requests),
        requests["cpu"],
        requests["memory"],
    )


def _devices(amounts: Amounts) -> int:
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
    rooms = {free: room for free in floor.shelves if (room := _room(free, each))}
    most = 1 if role.constraints.ports or HOSTNAME in _spread_over(floor, role) else role.count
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
    floor: Floor, role: Occupant, rooms: dict[Amounts, int], barred: set[str]
) -> Iterator[tuple[Berth, Node, int]]:
    """The nodes that would do, tightest first, each with how many of the pods it has room for."""
    verdicts, wanted = floor.verdicts(role), sorted(name for name in role.requests if "/" in name)

    def tightness(free: Amounts) -> tuple[list[int], int, int, int]:
        wasted = sum(
            amount > 0 for name, amount in free.items() if "/" in name and name not in wanted
        )
        return [free[name] for name in wanted], wasted, rooms[free], free["cpu"]

    for free in sorted(rooms, key=tightness):
        for name, berth in floor.shelves[free].items():
            if berth.node and name not in barred:
                if name not in verdicts:
                    verdicts[name] = role.accepts(berth.node)
                if verdicts[name]:
                    yield berth, berth.node, rooms[free]


def _spread_over(floor: Floor, role: Occupant) -> set[str]:
    """The node labels of which no two of the role's pods may share a value."""
    ours = (role.namespace, floor.namespaces.get(role.namespace, {}), role.labels)
    return {term.topology_key for term in role.constraints.apart if term.matches(*ours)}


def _room(free: Amounts, each: Amounts) -> int:
    return max(min(free[name] // amount for name, amount in each.items() if amount), 0)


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


def diagnose(floor: Floor, role: Occupant) -> Reason:
    """Why a role found no room: whether waiting for other pods to end could help at all."""
    key = (role.demand, role.requests, role.count, frozenset(_spread_over(floor, role)))
    if key not in floor.diagnoses:
        floor.diagnoses[key] = _diagnose(floor, role)
    return floor.diagnoses[key]


def _diagnose(floor: Floor, role: Occupant) -> Reason:
    nodes = [berth.node for berth in floor.berths.values() if berth.node]
    matching = [node for node in nodes if role.accepts(node)]
    usable = [node for node in matching if node.usable]
    each, pods = role.each, "1 pod" if role.count == 1 else f"{role.count} pods"
    if not nodes:
        return reasons.no_node("the cluster has no nodes")
    if not matching:
        return reasons.no_node("none matches its flavor, node selector, affinity and tolerations")
    if not usable:
        return reasons.no_node("those that match it are cordoned or not ready")
    for name, amount in each.items():
        if amount > (largest := max(node.allocatable[name] for node in usable)):
            need = describe(name, amount)
            return reasons.no_node(
                f"it needs {need} on one node, and the largest has {spell(name, largest)}"
            )
    size = ", ".join(describe(name, amount) for name, amount in each.items() if name != PODS)
    need = f"{pods} of {size}" if size else pods
    if (most := sum(_room(node.allocatable, each) for node in usable)) < role.count:
        return reasons.no_node(f"it needs {need}, and the nodes could hold {most} if empty")
    rules, roomy = role.constraints, [node for node in usable if _room(node.allocatable, each)]
    for key in sorted(_spread_over(floor, role) | ({NODE_NAME} if rules.ports else set())):
        labelled = all(key in node.labels for node in roomy)
        if labelled and (most := len({node.labels[key] for node in roomy})) < role.count:
            demand = "host ports" if key == NODE_NAME else f"anti-affinity over {key}"
            return reasons.no_node(
                f"it needs {pods}, and with its {demand} there is room for {most}"
            )
    picky = rules.near or rules.apart or rules.ports
    return reasons.nodes(need + (", with its pod affinity and host ports" if picky else ""))
