"""Packing a gang by topology: by counting room if that is enough, and otherwise by a search."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import partial

from muster.core.model.gang import Gang, PodControl
from muster.core.placement import ranks
from muster.core.placement.binpack import has_room_for
from muster.core.placement.candidates import Choice, NodeAssignment, NodeScores, rooms_for
from muster.core.placement.nodes import NodeIndex
from muster.core.placement.pod_info import PodInfo
from muster.core.placement.search_budget import SearchBudget
from muster.core.placement.topology.bundles import Bundle, Bundler, Need, Part
from muster.core.placement.topology.domain_search import DomainSearch, Fill
from muster.core.placement.topology.draft import Draft, Placed
from muster.core.placement.topology.filling import by_counting, by_packing
from muster.core.placement.topology.groups import NO_TOPOLOGY, Group
from muster.core.placement.topology.joint_search import search_jointly
from muster.core.placement.topology.orders import NodesByRank
from muster.core.placement.topology_spread import as_pinned

# At every node, for each role. So a search with no dead end is not cut short by earlier failures.
FREE_LOOKS = 2


class Packed(NodeAssignment):
    """It is a `NodeAssignment`, so that volumes and displacement need not know of topology."""

    def __init__(self, placed: Iterable[Placed], *, can_pin: bool) -> None:
        self.can_pin = can_pin
        self.by_rank: NodesByRank = {}
        for _, part, nodes in placed:
            self.by_rank.setdefault(part.pods.role, {}).update(zip(part.ranks, nodes, strict=True))
        super().__init__({role: dict(Counter(of.values())) for role, of in self.by_rank.items()})


class Packer:
    def __init__(
        self,
        index: NodeIndex,
        gang: Gang,
        groups: Sequence[Group],
        scores: NodeScores,
        placed_before: Callable[[], Sequence[PodInfo]],
    ) -> None:
        self.terms = ranks.terms_on_ranks(index, gang)
        self._index, self._gang, self._groups, self._scores = index, gang, groups, scores
        self._taken = ranks.taken_by(gang, placed_before()) if self.terms else {}
        for role, member in (each for group in groups for each in group.members.items()):
            self._taken[role] = member.taken
        self._at_rank: dict[str, dict[int, PodInfo]] = {}  # if the terms tell ranks apart

    def pack(self, roles: Sequence[PodInfo]) -> NodeAssignment | PodInfo:
        """A node for every pod, or the role that found no room. The index is left as it was."""
        index = self._index
        for role in roles:  # the usual "no" must be cheap
            rooms = rooms_for(index, role)
            if sum(room * len(index.by_free[free]) for free, room in rooms.items()) < role.count:
                return role
        parts = ranks.split(self._gang, roles, self._taken, self.terms) if self.terms else []
        self._at_rank = {}
        for pods, alike in parts or ():
            self._at_rank.setdefault(pods.role, {}).update(dict.fromkeys(alike, self._pinned(pods)))
        can_pin = parts is not None or any(group.is_binding for group in self._groups)
        roles = [self._pinned(role) for role in roles]
        slices = (s for g in self._groups for member in g.members.values() for s in member.slices)
        preferences = (False,) if all(each.required for each in slices) else (True, False)
        for barred in dict.fromkeys([self._gang.avoid_nodes.union(index.suspects), frozenset()]):
            draft = Draft(index, roles, Choice(barred, self._scores), follows_others=not self.terms)
            for preferred in preferences:
                if isinstance(found := self._attempt(draft, roles, preferred=preferred), list):
                    return Packed(found, can_pin=can_pin)
                unplaced = found
        return unplaced

    def _pinned(self, role: PodInfo) -> PodInfo:
        return role if self._gang.control is PodControl.MANAGED else as_pinned(role)

    def _attempt(
        self, draft: Draft, roles: Sequence[PodInfo], *, preferred: bool
    ) -> list[Placed] | PodInfo:
        packing, size = partial(by_packing, self._told_apart), len(self._index.by_name)
        # These searches run ordinary ones, so they cannot share the budget of those.
        budget = self._index.search_budgets.setdefault(f"{self._gang.namespace}/", SearchBudget())

        def search(fill: Fill, order: list[Bundle], looks: int) -> list[Placed] | None:
            placed = DomainSearch(draft, fill, packing, budget).run(order, looks * size)
            return placed if placed and self._binds(placed) else None

        first, *others = _orders(self._bundles(roles, preferred=preferred, one_by_one=False))
        if placed := search(by_counting, first, FREE_LOOKS * (len(roles) + 1)):
            return placed
        for bundle in first:
            if not draft.homes(bundle, bundle.home):
                return max(bundle.needs, key=lambda need: need.pods).role
        slices = _orders(self._bundles(roles, preferred=preferred, one_by_one=True))
        for fill, orders in ((by_counting, others), (packing, slices)):
            for order in orders:
                if placed := search(fill, order, FREE_LOOKS):
                    return placed
        has_rules = self.terms or any(role.constraints.depends_on_pods for role in roles)
        if has_rules and (placed := search_jointly(self._told_apart, draft, slices[0], budget)):
            return placed
        return max(first[0].needs, key=lambda need: need.pods).role

    def _bundles(
        self, roles: Sequence[PodInfo], *, preferred: bool, one_by_one: bool
    ) -> list[Bundle]:
        bundles, plain = [], {role.role: role for role in roles}
        for group in self._groups:
            if members := [plain.pop(name) for name in group.members if name in plain]:
                bundles.append(Bundler(self._index, group, preferred, one_by_one).bundle(members))
        if plain:
            parts = [
                Part(role, sorted(self._at_rank.get(name) or range(role.count)))
                for name, role in plain.items()
            ]
            needs = [Need(role, role.count, (), 0) for role in plain.values()]
            bundles.append(Bundle(Group(NO_TOPOLOGY, 0, {}), 0, (), parts, [], needs))
        return bundles

    def _told_apart(self, part: Part) -> list[Part]:
        if not (at_rank := self._at_rank.get(part.pods.role)):
            return [part]
        alike: dict[PodInfo, list[int]] = {}
        for rank in part.ranks:
            alike.setdefault(at_rank[rank], []).append(rank)
        return [Part(pods, same) for pods, same in alike.items()]

    def _binds(self, placed: Sequence[Placed]) -> bool:
        """Whether the pods meet the rules that they have for each other."""
        rules = [part.pods.constraints for _, part, _ in placed]
        is_repelled = len(placed) > 1 and self._index.pods_with_anti_affinity
        if not (self.terms or is_repelled or any(r.depends_on_pods for r in rules)):
            return True
        counts = Counter(
            (self._at_rank.get(part.pods.role, {}).get(rank, part.pods), node)
            for _, part, nodes in placed
            for rank, node in zip(part.ranks, nodes, strict=True)
        )
        return has_room_for(self._index, [pods.on(node, n) for (pods, node), n in counts.items()])


def _orders(bundles: list[Bundle]) -> list[list[Bundle]]:
    """The orders in which to try them: the hardest first, as the job lists them, and reversed."""

    def ease(bundle: Bundle) -> tuple[bool, bool, bool, int]:
        follows = any(need.role.constraints.affinity for need in bundle.needs)
        group, pods = bundle.group, sum(need.pods for need in bundle.needs)
        return follows, not group.is_binding, group.topology is NO_TOPOLOGY, -pods

    listed = tuple(range(len(bundles)))
    hardest = tuple(sorted(listed, key=lambda n: ease(bundles[n])))
    return [[bundles[n] for n in each] for each in dict.fromkeys([hardest, listed, hardest[::-1]])]
