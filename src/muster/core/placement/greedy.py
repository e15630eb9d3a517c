"""Placing one role after another, each on its best nodes, without ever taking a pod back."""

import heapq
from collections import Counter, OrderedDict
from collections.abc import Hashable, Iterable, Sequence
from itertools import islice

from muster.core.model.constraints import HOSTNAME
from muster.core.placement.candidates import (
    Candidate,
    Choice,
    NodeAssignment,
    candidates,
    keys_per_node,
    rooms_for,
)
from muster.core.placement.pod_affinity import InterPodAffinity, binds_in_any_order, spread_over
from muster.core.placement.pod_info import PodInfo
from muster.core.placement.preferences import PreferredPods
from muster.core.placement.topology_spread import SpreadCounts, spread_counts
from muster.core.placement.trial import Domain, Trial

# Like kube-scheduler in a large cluster, a large role scores only some of the nodes for each pod.
MOST_SCORED = 100_000  # groups of alike nodes, for all of a role's pods together
FEWEST_SCORED = 8  # for one pod


def place_in_order(
    trial: Trial, roles: Sequence[PodInfo], choice: Choice
) -> NodeAssignment | PodInfo:
    """A node for every pod, or the role that found no room."""
    assignment: NodeAssignment = {}
    with_affinity = [role for role in roles if role.constraints.affinity] if len(roles) > 1 else []
    try:
        for role in roles:
            if (nodes := _place_role(trial, role, choice)) is None:
                return role
            assignment[role.role] = nodes
            for node, count in nodes.items() if with_affinity or role is not roles[-1] else ():
                trial.place(role.on(node, count))
        return with_affinity[0] if with_affinity and not binds_in_any_order(trial) else assignment
    finally:
        trial.clear()


def _place_role(trial: Trial, role: PodInfo, choice: Choice) -> dict[str, int] | None:
    index, rules = trial.index, role.constraints
    rooms = rooms_for(index, role)
    apart = rules.ports or (rules.anti_affinity and HOSTNAME in spread_over(index, role))
    most = 1 if apart else role.count
    # Preemption asks again after each victim, so the usual "no" must be cheap.
    if sum(min(room, most) * len(index.by_free[free]) for free, room in rooms.items()) < role.count:
        return None
    affinity, found = InterPodAffinity(trial, role), candidates(index, role, choice, rooms)
    topologies: Iterable[Iterable[Candidate]] = [found]
    if rules.affinity:
        by_topology: dict[Hashable, list[Candidate]] = {}
        for each in (each for each in found if affinity.attracts(each[1].labels)):
            topology = affinity.is_first_pod and affinity.topology_of(each[1].labels)
            by_topology.setdefault(topology, []).append(each)
        topologies = by_topology.values()
    preferred = rules.preferred_pods if choice.prefers else ()
    for nodes in topologies:
        forbidden = set[Domain]()
        if rules.spread or preferred:
            scorers = [PreferredPods(trial, role, term, weight) for term, weight in preferred]
            groups = _Groups(list(nodes), affinity, spread_counts(trial, role), scorers)
            placed = groups.fill(role.count, forbidden)
        else:
            placed = _fill(affinity, nodes, role.count, forbidden)
        if placed:
            return placed
        affinity.undo(forbidden)
    return None


def _fill(
    affinity: InterPodAffinity, nodes: Iterable[Candidate], left: int, forbidden: set[Domain]
) -> dict[str, int] | None:
    placed: dict[str, int] = {}
    for node_info, node, room, _ in nodes:
        if count := min(affinity.max_pods(node_info, node.labels, room), left):
            placed[node_info.name] = count
            forbidden |= affinity.add_pod(node_info.name)
            left -= count
            if not left:
                return placed
    return None


class _Groups:
    """For a role in which each pod changes where the next may go, or would rather go.

    Nodes that every spread and preference treats alike form a group, so only the first of each
    group has to be looked at. A node is known by its position in `nodes`.
    """

    def __init__(
        self,
        nodes: list[Candidate],
        affinity: InterPodAffinity,
        spreads: list[SpreadCounts],
        scorers: list[PreferredPods],
    ) -> None:
        self._nodes = nodes
        self._affinity = affinity
        self._spreads = spreads
        self._scorers = scorers
        self._counters: list[SpreadCounts | PreferredPods] = [*spreads, *scorers]
        self._per_node = keys_per_node({c.key for c in self._counters}, [n[1] for n in nodes])
        self._room = [affinity.max_pods(info, node.labels, room) for info, node, room, _ in nodes]
        self._heaps = OrderedDict[Hashable, list[int]]()
        for position in range(len(nodes)):
            self._enter(position)

    def fill(self, count: int, forbidden: set[Domain]) -> dict[str, int] | None:
        placed, scored = Counter[str](), max(MOST_SCORED // count, FEWEST_SCORED)
        for _ in range(count if sum(self._room) >= count else 0):
            if (heap := min(islice(self._allowed(), scored), key=self._rank, default=None)) is None:
                break
            position = heapq.heappop(heap)
            node_info, node, _, _ = self._nodes[position]
            placed[node_info.name] += 1
            forbidden |= self._affinity.add_pod(node_info.name)
            for spread in self._spreads:
                spread.add_pod(node_info.name)
            for scorer in self._scorers:
                scorer.add_pod(node.labels)
            self._room[position] -= 1
            self._enter(position)
        return dict(placed) if placed.total() == count else None

    def _enter(self, position: int) -> None:
        if self._room[position]:
            labels = self._nodes[position][1].labels
            group = tuple(
                c.counts[labels[c.key]]
                if c.key in self._per_node and c.key in labels
                else labels.get(c.key)
                for c in self._counters
            )
            heapq.heappush(self._heaps.setdefault(group, []), position)

    def _allowed(self) -> Iterable[list[int]]:
        """The groups that could take the next pod, starting after the last that was looked at."""
        for _ in range(len(self._heaps)):
            group, heap = self._heaps.popitem(last=False)
            while heap and self._is_forbidden(heap[0]):
                heapq.heappop(heap)
            if heap:
                self._heaps[group] = heap
                if all(spread.allows(self._nodes[heap[0]][0].name) for spread in self._spreads):
                    yield heap

    def _is_forbidden(self, position: int) -> bool:
        node_info, node, _, _ = self._nodes[position]
        return not self._affinity.max_pods(node_info, node.labels, 1)

    def _rank(self, heap: list[int]) -> tuple[tuple[float, int], int, int]:
        _, node, _, tier = self._nodes[heap[0]]
        return tier, -sum(scorer.score(node.labels) for scorer in self._scorers), heap[0]
