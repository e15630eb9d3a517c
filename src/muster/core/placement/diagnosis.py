"""Why a role found no nodes, and so whether waiting for other pods to end could help."""

from collections import Counter
from collections.abc import Sequence
from functools import partial

from msgspec.structs import replace

from muster.core import reasons
from muster.core.model.constraints import NODE_NAME, Spread
from muster.core.model.resources import CLAIMS, PODS, describe, format_quantity
from muster.core.model.wait_reason import WaitCode, WaitReason
from muster.core.placement.candidates import rooms_for
from muster.core.placement.devices.diagnosis import why_no_node
from muster.core.placement.feasible_nodes import FeasibleNodes
from muster.core.placement.nodes import NodeIndex
from muster.core.placement.pod_affinity import spread_over
from muster.core.placement.pod_info import PodInfo
from muster.core.placement.room import room_for
from muster.core.placement.topology_spread import domains_of, is_counted
from muster.core.placement.trial import Trial, selects

MOST_OBSTACLES = 3
REMEMBERED_DIAGNOSES = 4096


def diagnose(index: NodeIndex, role: PodInfo, gang: Sequence[PodInfo]) -> WaitReason:
    """For one of a gang's roles. They have their flavors, which narrow the domains of a spread."""
    reason, feasible = diagnose_nodes(index, role), index.feasible(role)
    if reason.code is WaitCode.NODES and _has_no_pod_to_join(index, role, gang):
        terms = role.constraints.affinity
        return reasons.no_pod_to_join({key for term in terms for key in term.label_keys})
    for spread in role.constraints.spread if reason.code is WaitCode.NODES else ():
        # Other pods that it counts may raise the minimum, in a domain with no room for its own.
        others = (each for each in gang if each.role != role.role)
        raised = sum(each.count for each in others if is_counted(index, spread, each))
        key = (spread, role.constraints, role.requests, raised, is_counted(index, spread, role))
        most = feasible.table(key, partial(_room_under, index, role, spread, raised))
        if most < role.count and not Trial(index).others_selected((spread.term,)):
            detail = f"it needs {_pods(role)}, and with its {spread} there is room for {most}"
            return reasons.no_node(detail + _volumes(role), _unavailable(index, role))
    return reason


def diagnose_nodes(index: NodeIndex, role: PodInfo) -> WaitReason:
    """What can be said from the nodes alone, whichever flavor the role gets."""
    feasible = index.feasible(role)
    key = (role.constraints, role.requests, role.count, frozenset(spread_over(index, role)))
    if key not in feasible.diagnoses:
        if len(feasible.diagnoses) == REMEMBERED_DIAGNOSES:
            feasible.diagnoses.clear()
        feasible.diagnoses[key] = _diagnose(index, feasible, role)
    return feasible.diagnoses[key]


def _diagnose(index: NodeIndex, feasible: FeasibleNodes, role: PodInfo) -> WaitReason:
    def no_node(detail: str) -> WaitReason:
        return reasons.no_node(detail + _volumes(role), _unavailable(index, role))

    each, pods = role.per_pod, _pods(role)
    if not any(node_info.node for node_info in index.by_name.values()):
        return reasons.no_node("the cluster has no nodes")
    if not feasible.matching:
        return no_node("none matches its flavor, node selector, affinity, tolerations and volumes")
    if not feasible.sizes:
        return no_node("none that matches it is in service")
    for name, amount in each.items():
        if amount > (largest := max(size[name] for size in feasible.sizes)):
            need, has = describe(name, amount), format_quantity(name, largest)
            if name.startswith(CLAIMS):
                names = [each for each, node in feasible.matching.items() if node.usable]
                return no_node(why_no_node(index.devices, role.constraints.devices, names, need))
            return no_node(f"it needs {need} on one node, and the largest has {has}")
    size = ", ".join(describe(name, amount) for name, amount in each.items() if name != PODS)
    need = f"{pods} of {size}" if size else pods
    if (most := sum(room_for(whole, each) * n for whole, n in feasible.sizes.items())) < role.count:
        return no_node(f"it needs {need}, and the nodes could hold {most} if empty")
    rules = role.constraints
    for key in sorted(spread_over(index, role) | ({NODE_NAME} if rules.ports else set())):
        usable = (node for node in feasible.matching.values() if node.usable)
        roomy = [node for node in usable if room_for(node.allocatable, each)]
        labelled = all(key in node.labels for node in roomy)
        if labelled and (most := len({node.labels[key] for node in roomy})) < role.count:
            rule = "host ports" if key == NODE_NAME else f"anti-affinity over {key}"
            detail = f"it needs {pods}, and with its {rule} there is room for {most}"
            return no_node(detail)
    kinds = {
        "pod affinity": rules.affinity,
        "pod anti-affinity": rules.anti_affinity,
        "host ports": rules.ports,
    }
    stated = [kind for kind, has in kinds.items() if has]
    stated += map(str, rules.spread[:MOST_OBSTACLES])
    with_rules = f", with its {' and '.join(stated)}" if stated else ""
    return reasons.nodes(need + with_rules + _volumes(role))


def _has_no_pod_to_join(index: NodeIndex, role: PodInfo, gang: Sequence[PodInfo]) -> bool:
    """Asked only if there is room, since it reads every pod and preemption asks per victim."""
    terms = role.constraints.affinity
    if not terms or any(selects(index, terms, each) for each in gang):
        return False
    room = sum(n * len(index.by_free[free]) for free, n in rooms_for(index, role).items())
    return room >= role.count and not Trial(index).others_selected(terms)


def _volumes(role: PodInfo) -> str:
    if not (claims := role.constraints.tied_by[:MOST_OBSTACLES]):
        return ""
    return f"; only nodes that can reach its PersistentVolumeClaim {' and '.join(claims)} count"


def _pods(role: PodInfo) -> str:
    return "1 pod" if role.count == 1 else f"{role.count} pods"


def _room_under(index: NodeIndex, role: PodInfo, spread: Spread, raised: int) -> int:
    """How many of the role's pods a spread allows, if the nodes are empty."""
    domains, rooms = domains_of(index, role, spread), Counter[str]()
    for name, node in index.feasible(role).matching.items():
        if node.usable and name in domains.by_node:
            rooms[domains.by_node[name]] += room_for(node.allocatable, role.per_pod)
    if not is_counted(index, spread, role):
        return rooms.total()
    ceiling = domains.minimum(rooms, spread) + raised + spread.max_skew
    return sum(min(room, ceiling) for room in rooms.values())


def _unavailable(index: NodeIndex, role: PodInfo) -> list[str]:
    """What is wrong with the nodes that would hold one of its pods but for a cordon or a taint."""
    obstacles = Counter[str]()
    for node in filter(None, (info.node for info in index.by_name.values())):
        if room_for(node.allocatable, role.per_pod) and role.accepts(replace(node, taints=())):
            if not node.usable:
                obstacles["cordoned or not ready"] += 1
            elif taint := role.untolerated_taint(node):
                obstacles[f"with the taint {taint}, which it does not tolerate"] += 1
    commonest = sorted(obstacles.items(), key=lambda pair: (-pair[1], pair[0]))
    return [f"{count} {obstacle}" for obstacle, count in commonest[:MOST_OBSTACLES]]
