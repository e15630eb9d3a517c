"""Why a role found no room: whether waiting for other pods to end could help at all."""

from muster.core import reasons
from muster.core.model.constraints import NODE_NAME
from muster.core.model.resources import PODS, describe, format_quantity
from muster.core.model.wait_reason import WaitReason
from muster.core.placement.feasible_nodes import Shortlist
from muster.core.placement.nodes import Floor, Occupant, room_for
from muster.core.placement.pod_affinity import spread_over

REMEMBERED_DIAGNOSES = 4096


def diagnose(floor: Floor, role: Occupant) -> WaitReason:
    shortlist = floor.shortlist(role)
    key = (role.constraints, role.requests, role.count, frozenset(spread_over(floor, role)))
    if key not in shortlist.diagnoses:
        if len(shortlist.diagnoses) == REMEMBERED_DIAGNOSES:
            shortlist.diagnoses.clear()
        shortlist.diagnoses[key] = _diagnose(floor, shortlist, role)
    return shortlist.diagnoses[key]


def _diagnose(floor: Floor, shortlist: Shortlist, role: Occupant) -> WaitReason:
    each, pods = role.each, "1 pod" if role.count == 1 else f"{role.count} pods"
    if not any(berth.node for berth in floor.berths.values()):
        return reasons.no_node("the cluster has no nodes")
    if not shortlist.matching:
        return reasons.no_node("none matches its flavor, node selector, affinity and tolerations")
    if not shortlist.sizes:
        return reasons.no_node("those that match it are cordoned or not ready")
    for name, amount in each.items():
        if amount > (largest := max(size[name] for size in shortlist.sizes)):
            need = describe(name, amount)
            return reasons.no_node(
                f"it needs {need} on one node, and the largest has {format_quantity(name, largest)}"
            )
    size = ", ".join(describe(name, amount) for name, amount in each.items() if name != PODS)
    need = f"{pods} of {size}" if size else pods
    if (
        most := sum(room_for(whole, each) * n for whole, n in shortlist.sizes.items())
    ) < role.count:
        return reasons.no_node(f"it needs {need}, and the nodes could hold {most} if empty")
    rules = role.constraints
    for key in sorted(spread_over(floor, role) | ({NODE_NAME} if rules.ports else set())):
        roomy = [
            n for n in shortlist.matching.values() if n.usable and room_for(n.allocatable, each)
        ]
        labelled = all(key in node.labels for node in roomy)
        if labelled and (most := len({node.labels[key] for node in roomy})) < role.count:
            demand = "host ports" if key == NODE_NAME else f"anti-affinity over {key}"
            return reasons.no_node(
                f"it needs {pods}, and with its {demand} there is room for {most}"
            )
    picky = rules.affinity or rules.anti_affinity or rules.ports
    return reasons.nodes(need + (", with its pod affinity and host ports" if picky else ""))
