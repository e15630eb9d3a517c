"""Which pods of an admitted gang are still to come, and to which nodes."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping
from itertools import chain, islice, repeat

from msgspec import Struct, field

from muster.core.model.admission import Admission, Assignment
from muster.core.model.gang import Gang, Role
from muster.core.placement.pod_info import NodeCounts, PodInfo, by_role
from muster.core.placement.ranks import on_their_nodes
from muster.core.placement.topology.vacant_ranks import most_needed


class Assigned(Struct):
    """An admitted gang's node assignment, and how much of it real pods have yet to take."""

    gang: Gang
    admission: Admission
    assumed: list[PodInfo] = []  # on assigned nodes to which no real pod is bound yet
    uncreated: list[PodInfo] = []  # pods that do not exist yet, which ResourceQuotas must allow
    # Real and assumed pods, by role and node.
    held: Counter[tuple[str, str]] = field(default_factory=Counter)
    # Likewise, the real pods that have ended since `take_vacated`.
    vacated: Counter[tuple[str, str]] = field(default_factory=Counter)

    def outstanding(self, pods: Collection[PodInfo]) -> tuple[list[PodInfo], list[PodInfo]]:
        """What `assumed` and `uncreated` should be, beside these real pods.

        Pods may land unevenly on their assigned nodes, so whatever is left over is assumed.
        """
        gang = self.gang
        created, bound = Counter(pod.role for pod in pods), by_role(pod for pod in pods if pod.node)
        roles, charged = {role.name: role for role in gang.roles}, self.admission.counts(gang)
        known = {(pod.role, pod.node, pod.count): pod for pod in self.assumed}
        assumed: list[PodInfo] = []
        uncreated = []
        for assignment in (a for a in self.admission.assignments if a.role in roles):
            role, taken = roles[assignment.role], bound.get(assignment.role, {})
            left = charged[role.name] - sum(taken.values())
            unbound = _unbound(role, assignment, taken, left, pods)
            if assignment.ranks:
                on_nodes = (pod for pod in pods if pod.node)
                assumed += on_their_nodes(gang, role, assignment, unbound, on_nodes)
            else:
                assumed += (
                    known.get((role.name, node, count))
                    or PodInfo.for_role(gang, role, assignment, node, count)
                    for node, count in unbound.items()
                )
            if (count := charged[role.name] - created[role.name]) > 0:
                uncreated.append(PodInfo.for_role(gang, role, assignment, "", count))
        return assumed, uncreated

    def unplaced(self, gang: Gang, pods: Iterable[PodInfo]) -> list[PodInfo]:
        """Those of the real pods that are not bound, and are more than the admission is for."""
        charged, found = Counter(self.admission.counts(gang)), []
        for pod in sorted(pods, key=lambda pod: not pod.node):
            charged[pod.role] -= 1
            if charged[pod.role] < 0 and not pod.node:
                found.append(pod)
        return found

    def refused(self, gang: Gang, *, is_short: bool) -> NodeCounts:
        """The uncreated pods that the job has no use for, or all if a ResourceQuota `is_short`."""
        surplus = charged = self.admission.counts(gang)
        if not is_short:
            surplus = {
                role.name: charged.get(role.name, 0) - gang.max_count(role) for role in gang.roles
            }
        assumed, refused = by_role(self.assumed), {}
        for each in self.uncreated:
            nodes = [*Counter(assumed.get(each.role)).elements()][::-1]
            # Until the created pods are bound, any assumed pod may stand for one of them.
            if len(nodes) <= each.count and (count := min(each.count, surplus[each.role])) > 0:
                refused[each.role] = Counter(islice(chain(nodes, repeat("")), count))
        return refused


def _unbound(
    role: Role, assignment: Assignment, taken: Mapping[str, int], left: int, pods: Iterable[PodInfo]
) -> dict[str, int]:
    """The nodes of the `left` pods that are not bound. More than so many may be vacant."""
    nodes, unbound = assignment.nodes, dict[str, int]()
    has_choice = role.slice_size > 1 and 0 < left < (Counter(nodes) - Counter(taken)).total()
    first = most_needed(role, assignment, pods) if has_choice else ()
    for node, most in chain(zip(first, repeat(1)), nodes.items()):
        vacant = nodes.get(node, 0) - taken.get(node, 0) - unbound.get(node, 0)
        if (count := min(most, vacant, left)) > 0:
            unbound[node] = unbound.get(node, 0) + count
            left -= count
    return unbound
