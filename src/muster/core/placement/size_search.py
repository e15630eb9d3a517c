"""Packing pods of a few sizes exactly: node by node, trying each way to fill the node.

It knows which pods cannot share a host, and nothing else of what pods require of each other. So if
it finds no packing there is none, but one that it finds has yet to be checked.
"""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from itertools import accumulate
from operator import add, le, mul

from muster.core.model.constraints import HOSTNAME
from muster.core.model.resources import Resources
from muster.core.placement.candidates import Candidate, NodeAssignment
from muster.core.placement.nodes import NodeIndex, NodeInfo
from muster.core.placement.pod_affinity import exclude_each_other
from muster.core.placement.pod_info import PodInfo
from muster.core.placement.room import plus, room_for
from muster.core.placement.search_budget import SearchBudget

MOST_SIZES = 8
STEPS_PER_FILLING = 4

Counts = tuple[int, ...]  # pods, by size


class SizeSearch:
    """Roles that could take each other's places count as one size."""

    def __init__(
        self, index: NodeIndex, found: Mapping[PodInfo, Sequence[Candidate]], budget: SearchBudget
    ) -> None:
        self._budget = budget
        nodes = {each[0]: each[1] for candidates in found.values() for each in candidates}
        self._nodes = list(nodes)
        picky = [r for r in found if r.constraints.ports or r.constraints.anti_affinity]
        if not all(HOSTNAME in node.labels for node in nodes.values()):
            picky = []
        budget.spend(len(picky) * len(found))
        apart = {(a, b) for a in picky for b in found if exclude_each_other(index, a, b)}
        apart |= {(b, a) for a, b in apart}
        sizes: dict[Hashable, list[PodInfo]] = {}
        for role, candidates in found.items():
            avoids = tuple((role, other) in apart for other in found) if apart else ()
            where = frozenset(each[0] for each in candidates)
            sizes.setdefault((role.per_pod, where, avoids), []).append(role)
        self._roles = list(sizes.values())
        firsts = [roles[0] for roles in self._roles]
        self._requests = [role.per_pod for role in firsts]
        self._where = [{each[0] for each in found[role]} for role in firsts]
        self._apart = [[n for n, b in enumerate(firsts) if (a, b) in apart] for a in firsts]
        self._wanted = tuple(sum(role.count for role in roles) for roles in self._roles)
        resources = sorted({name for requests in self._requests for name in requests})
        self._amounts = [[requests[name] for requests in self._requests] for name in resources]

    @property
    def is_practical(self) -> bool:
        return len(self._roles) <= MOST_SIZES

    def run(self) -> NodeAssignment | None:
        fillings, reach = self._tables()
        failed: dict[Counts, int] = {}  # these pods do not fit on the nodes from this one on
        stack, chosen = [(self._wanted, iter(fillings[0]))], list[Counts]()
        while stack:
            self._budget.spend(STEPS_PER_FILLING)
            (left, untried), at = stack[-1], len(stack) - 1
            del chosen[at:]
            if (filling := next(untried, None)) is None:
                failed[stack.pop()[0]] = at
                continue
            chosen.append(tuple(map(min, filling, left)))
            rest = tuple(a - b for a, b in zip(left, chosen[-1], strict=True))
            if not any(rest):
                return self._by_role(chosen)
            is_new = failed.get(rest, len(fillings)) > at + 1
            if is_new and all(map(le, self._measures(rest), reach[at + 1])):
                stack.append((rest, iter(fillings[at + 1])))
        return None

    def _measures(self, counts: Counts) -> Counts:
        """The pods of each size, and what they come to in each resource."""
        return (*counts, *(sum(map(mul, counts, amounts)) for amounts in self._amounts))

    def _tables(self) -> tuple[list[list[Counts]], list[Counts]]:
        """Each node's fillings, fullest first, and the most that fits from each node on."""
        whole = self._measures(self._wanted)
        known: dict[Hashable, tuple[list[Counts], Counts]] = {}

        def fullness(filling: Counts) -> float:
            shares = [a / (b or 1) for a, b in zip(self._measures(filling), whole, strict=True)]
            return sum(shares[len(filling) :])

        def of(node: NodeInfo) -> tuple[list[Counts], Counts]:
            most = tuple(
                min(room_for(node.free, self._requests[n]), wanted) if node in self._where[n] else 0
                for n, wanted in enumerate(self._wanted)
            )
            if (node.free, most) not in known:
                found = sorted(self._fillings(node.free, most, ()), key=fullness, reverse=True)
                reach = tuple(map(max, zip(*map(self._measures, found), strict=True)))
                known[node.free, most] = found, reach
            return known[node.free, most]

        fillings, reaches = zip(*map(of, self._nodes), strict=True)
        sums = accumulate(reaches[::-1], lambda a, b: tuple(map(add, a, b)))
        return list(fillings), list(sums)[::-1]

    def _fillings(self, free: Resources, most: Counts, counts: Counts) -> Iterator[Counts]:
        """The ways to go on from `counts` that leave room for no further pod."""
        self._budget.spend(STEPS_PER_FILLING)

        def room(size: int) -> int:
            if any(counts[other] for other in self._apart[size] if other < len(counts)):
                return 0
            limit = min(most[size], 1) if size in self._apart[size] else most[size]
            taken = counts[size] if size < len(counts) else 0
            return min(room_for(free, self._requests[size]), limit - taken)

        if (size := len(counts)) == len(most):
            if not any(map(room, range(size))):
                yield counts
            return
        fit = room(size)
        for count in [fit] if size == len(most) - 1 else range(fit, -1, -1):
            rest = plus(free, self._requests[size] * -count)
            yield from self._fillings(rest, most, (*counts, count))

    def _by_role(self, chosen: Sequence[Counts]) -> NodeAssignment:
        assignment: NodeAssignment = {}
        for size, roles in enumerate(self._roles):
            filled = zip(self._nodes, chosen, strict=False)
            slots = (node.name for node, counts in filled for _ in range(counts[size]))
            for role in roles:
                assignment[role.role] = dict(Counter(next(slots) for _ in range(role.count)))
        return assignment
