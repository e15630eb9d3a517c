"""Placing pods that depend on each other: one pod at a time, taking pods back at a dead end.

Each pod must pass kube-scheduler's filters as it is placed. Affinity and spread depend on the order
in which the pods come, so every order that could matter is tried.
"""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence

from muster.core.model.resources import total
from muster.core.placement.candidates import Candidate, NodeAssignment, keys_per_node
from muster.core.placement.pod_affinity import InterPodAffinity, binds_in_any_order
from muster.core.placement.pod_info import PodInfo
from muster.core.placement.room import room_for
from muster.core.placement.search_budget import SearchBudget
from muster.core.placement.topology_spread import (
    SpreadCounts,
    domains_of,
    is_counted,
    spread_counts,
)
from muster.core.placement.trial import Terms, Trial, selects

STEPS_PER_ROLE = 16  # for setting up its filters

Move = tuple[PodInfo, str]  # a role, and the node for one of its pods


def open_to(
    trial: Trial, role: PodInfo, nodes: Sequence[Candidate], to_place: Sequence[PodInfo]
) -> tuple[InterPodAffinity, list[Candidate]]:
    """The role's filter, and the nodes that it may yet use, each with its room for the role."""
    affinity, terms = InterPodAffinity(trial, role), role.constraints.affinity
    # Once their group has begun, pods of the same affinity keep to the domains that it has reached.
    may_reach_more = any(
        (other.constraints.affinity != terms or not affinity.matched)
        and selects(trial.index, terms, other)
        for other in (to_place if terms else ())
    )
    keys = {term.topology_key for term in (*terms, *(s.term for s in role.constraints.spread))}
    found = []
    for node_info, node, most, tier in nodes:
        if keys <= node.labels.keys() and (may_reach_more or affinity.attracts(node.labels)):
            room = min(room_for(node_info.free, role.per_pod), most)
            if room := affinity.max_pods(node_info, node.labels, room):
                found.append((node_info, node, room, tier))
    return affinity, found


class ConstraintSearch:
    def __init__(
        self, trial: Trial, found: Mapping[PodInfo, Sequence[Candidate]], budget: SearchBudget
    ) -> None:
        self._trial = trial
        self._budget = budget
        self._left = {role: role.count for role in found}
        self._kinds = _kinds_of_nodes(trial, found)
        self._found = {
            role: [each for each in nodes if each[0].name in self._kinds]
            for role, nodes in found.items()
        }
        self._moves: list[Move] = []
        self._seen = set[Hashable]()

    def run(self) -> NodeAssignment | None:
        stack = [self._next_moves()]
        while stack:
            if len(self._moves) == len(stack):
                self._left[self._moves.pop()[0]] += 1
                self._trial.undo()
            if (move := next(stack[-1], None)) is None:
                stack.pop()
                continue
            role, node = move
            self._moves.append(move)
            self._left[role] -= 1
            self._trial.place(role.on(node, 1))
            self._budget.spend(STEPS_PER_ROLE + len(self._moves))
            if any(self._left.values()):
                stack.append(self._next_moves())
            elif binds_in_any_order(self._trial):
                return {
                    role.role: dict(Counter(node for r, node in self._moves if r is role))
                    for role in self._left
                }
        return None

    def _next_moves(self) -> Iterator[Move]:
        """Nothing if the present state has been seen before, or can surely not be completed."""
        contents: dict[str, list[str]] = {}
        for role, name in self._moves:
            contents.setdefault(name, []).append(role.role)
        states = {node: (self._kinds[node], *sorted(roles)) for node, roles in contents.items()}
        if (state := frozenset(Counter(states.values()).items())) in self._seen:
            return
        self._seen.add(state)
        roles, taken = [role for role, left in self._left.items() if left], Counter(self._moves)
        filters, rooms, spreads = {}, {}, {}
        for role in roles:
            self._budget.spend(STEPS_PER_ROLE + len(self._found[role]) + len(self._moves))
            nodes = [(i, n, most - taken[role, i.name], t) for i, n, most, t in self._found[role]]
            filters[role], rooms[role] = open_to(self._trial, role, nodes, roles)
            if sum(each[2] for each in rooms[role]) < self._left[role]:
                return
            spreads[role] = spread_counts(self._trial, role)
        if not all(self._could_meet(s, rooms, spreads) for each in spreads.values() for s in each):
            return
        for role in self._may_come_next(roles):
            tried = set[Hashable]()
            for node_info, node, _, _ in rooms[role]:
                name = node_info.name
                if (alike := states.get(name, self._kinds[name])) not in tried:
                    tried.add(alike)
                    is_spread = all(spread.allows(name) for spread in spreads[role])
                    if is_spread and filters[role].attracts(node.labels):
                        yield role, name

    def _may_come_next(self, roles: list[PodInfo]) -> list[PodInfo]:
        """A role whose turn makes no difference goes alone. Small roles narrow the search most."""
        roles = sorted(roles, key=lambda role: role.count)
        read: list[Terms] = [(each.term,) for role in roles for each in role.constraints.spread]
        if read:  # a spread may need a pod to come early, as the first of its group
            read += filter(None, (role.constraints.affinity for role in roles))
        for role in roles:
            waits = role.constraints.affinity or role.constraints.spread
            if not waits and not any(selects(self._trial.index, terms, role) for terms in read):
                return [role]
        return roles

    def _could_meet(
        self,
        spread: SpreadCounts,
        rooms: Mapping[PodInfo, Sequence[Candidate]],
        spreads: Mapping[PodInfo, Sequence[SpreadCounts]],
    ) -> bool:
        """False if the pods would exceed the skew even with each domain as full as it can be."""
        domains, fullest = spread.domains.by_node, spread.counts.copy()
        own_room, own_pods = Counter[str](), 0  # of the roles that have this very constraint
        for role, nodes in rooms.items():
            if is_counted(self._trial.index, spread.spread, role):
                self._budget.spend(len(nodes))
                room = Counter[str]()
                for node_info, _, most, _ in (each for each in nodes if each[0].name in domains):
                    domain = domains[node_info.name]
                    room[domain] = min(room[domain] + most, self._left[role])
                fullest.update(room)
                if any(
                    s.spread == spread.spread and s.domains is spread.domains for s in spreads[role]
                ):
                    own_room.update(room)
                    own_pods += self._left[role]
        ceiling = spread.domains.minimum(fullest, spread.spread) + spread.spread.max_skew
        fit = (min(room, max(ceiling - spread.counts[d], 0)) for d, room in own_room.items())
        return sum(fit) >= own_pods


def _kinds_of_nodes(trial: Trial, found: Mapping[PodInfo, Sequence[Candidate]]) -> dict[str, int]:
    """Nodes that the gang cannot tell apart get the same number. More than it can use get none."""
    nodes = {each[0]: each[1] for candidates in found.values() for each in candidates}
    rooms = [{each[0]: each[2] for each in candidates} for candidates in found.values()]
    terms = {term for role in found for term in role.constraints.required_terms()}
    keys = sorted({term.topology_key for term in terms})
    per_node = keys_per_node(keys, list(nodes.values()))
    occupied = {
        domain
        for term in terms
        for pod in trial.others_selected((term,))
        for domain in trial.domains(pod.node, [term])
    }
    counted = [domains_of(trial.index, r, s).by_node for r in found for s in r.constraints.spread]
    needed, pods = total(r.per_pod * r.count for r in found), sum(role.count for role in found)
    alike: dict[Hashable, list[str]] = {}
    for node_info, node in nodes.items():
        labels = ((key, node.labels[key]) for key in keys if key in node.labels)
        kind = (
            tuple(min(node_info.free[name], amount) for name, amount in needed.items()),
            tuple(room.get(node_info) for room in rooms),
            tuple(d[0] if d[0] in per_node and d not in occupied else d for d in labels),
            tuple(node_info.name in each for each in counted),
        )
        alike.setdefault(kind, []).append(node_info.name)
    return {name: kind for kind, names in enumerate(alike.values()) for name in names[:pods]}
