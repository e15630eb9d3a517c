"""The nodes, and what is on each.

Nodes that have the same room left share a shelf. A cluster has far fewer shelves than nodes, so
finding the tightest fit does not take a look at every node.
"""

from collections.abc import Callable, Collection, Hashable, Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache

from msgspec import Struct
from msgspec.structs import replace

from muster.core.model.admission import Assignment
from muster.core.model.constraints import Constraints, Labels, Toleration, untolerated_taint
from muster.core.model.gang import Gang, QuotaUsage, Role
from muster.core.model.resources import ONE, PODS, Resources
from muster.core.placement.feasible_nodes import Node, Shortlist

REMEMBERED_DEMANDS = 256


@lru_cache(maxsize=4096)
def load(requests: Resources, pods: int) -> Resources:
    return (requests + {PODS: ONE}) * pods


@lru_cache(maxsize=2**14)
def plus(free: Resources, room: Resources) -> Resources:
    """Trying things out meets the same few sums again and again, and each has to be hashed."""
    return free + room


@lru_cache(maxsize=2**14)
def room_for(free: Resources, each: Resources) -> int:
    """How many such pods fit."""
    return max(min(free[name] // amount for name, amount in each.items() if amount), 0)


class Occupant(Struct, frozen=True, eq=False):
    """A pod, or so many seats that are kept for pods."""

    namespace: str
    requests: Resources  # of one pod
    node: str = ""
    labels: Labels = {}
    constraints: Constraints = Constraints()
    footprint: QuotaUsage = QuotaUsage()
    job: str = ""
    role: str = ""
    count: int = 1
    vacant: bool = False
    # What a vacancy's flavors add to its pods:
    node_labels: Labels = {}
    tolerations: tuple[Toleration, ...] = ()

    @classmethod
    def seats(
        cls, gang: Gang, role: Role, assignment: Assignment, node: str, count: int
    ) -> "Occupant":
        return cls(
            *(gang.namespace, role.requests, node, role.labels, role.constraints, role.quota_usage),
            *(gang.job, role.name, count, True, assignment.node_labels, assignment.tolerations),
        )

    def on(self, node: str, count: int) -> "Occupant":
        return replace(self, node=node, count=count)

    @property
    def each(self) -> Resources:
        return load(self.requests, 1)

    @property
    def demand(self) -> Hashable:
        """All that decides which nodes would do, if they were empty."""
        rules = self.constraints
        return (
            rules.node_terms,
            rules.tolerations,
            tuple(self.node_labels.items()),
            self.tolerations,
        )

    def accepts(self, node: Node) -> bool:
        return (
            self.node_labels.items() <= node.labels.items()
            and any(choice.matches(node.labels) for choice in self.constraints.node_terms)
            and not untolerated_taint(node.taints, self.constraints.tolerations + self.tolerations)
        )


class Berth:
    """A node's name, which pods may be bound to before the node is seen and after it is gone."""

    __slots__ = ("free", "name", "node", "occupants")

    def __init__(self, name: str) -> None:
        self.name = name
        self.node: Node | None = None
        self.free = Resources()
        self.occupants: dict[Occupant, None] = {}


class Floor:
    def __init__(self) -> None:
        self.berths: dict[str, Berth] = {}
        self.shelves: dict[Resources, dict[str, Berth]] = {}  # the usable nodes, by their room
        self.repellers: dict[Occupant, None] = {}  # occupants that others must keep apart from
        self.repelled_keys: set[str] = set()  # the labels that any of those has ever looked at
        self.sought = False  # some gang wants to be near other pods, so a new pod may help it
        self.namespaces: Mapping[str, Labels] = {}
        self.suspects: Collection[str] = ()  # nodes that keep failing jobs
        self.is_closed: Callable[[str], bool] = lambda node: False
        self._shortlists: dict[Hashable, Shortlist] = {}  # by demand

    def set_node(self, name: str, node: Node | None) -> bool:
        """Returns whether anything changed."""
        berth = self.berths.setdefault(name, Berth(name))
        if changed := berth.node != node:
            self._unshelve(berth)
            before, after = (
                each.allocatable if each else Resources() for each in (berth.node, node)
            )
            berth.node, berth.free = node, berth.free + after + before * -1
            self._shelve(berth)
            for shortlist in self._shortlists.values():
                shortlist.update(name, node)
        self._prune(berth)
        return changed

    def occupy(self, occupant: Occupant, sign: int = 1) -> None:
        if not occupant.node:
            return
        berth = self.berths.get(occupant.node) or self.berths.setdefault(
            occupant.node, Berth(occupant.node)
        )
        self.adjust(berth.name, load(occupant.requests, -sign * occupant.count))
        if sign < 0:
            del berth.occupants[occupant]
            self.repellers.pop(occupant, None)
            self._prune(berth)
            return
        berth.occupants[occupant] = None
        for term in occupant.constraints.anti_affinity:
            self.repellers[occupant] = None
            self.repelled_keys.update(each.key for each in term.selector.requirements)

    def adjust(self, node: str, room: Resources) -> None:
        berth = self.berths[node]
        self._unshelve(berth)
        berth.free = plus(berth.free, room)
        self._shelve(berth)

    @contextmanager
    def closing(self, is_closed: Callable[[str], bool]) -> Iterator[None]:
        """Within this, packing passes over some nodes."""
        before, self.is_closed = self.is_closed, is_closed
        try:
            yield
        finally:
            self.is_closed = before

    def free(self, resource: str) -> int:
        """On all usable nodes together."""
        return sum(max(room[resource], 0) * len(nodes) for room, nodes in self.shelves.items())

    def share(self, node: str, amounts: Resources) -> float:
        """How much of a node they take, in the resource of which they take most."""
        known = self.berths[node].node if node in self.berths else None
        whole = known.allocatable if known else Resources()
        return max((n / whole[name] for name, n in amounts.items() if whole[name]), default=0)

    def occupants(self, node: str) -> Collection[Occupant]:
        return self.berths[node].occupants if node in self.berths else ()

    def is_usable(self, name: str) -> bool:
        node = self.berths[name].node if name in self.berths else None
        return node is not None and node.usable

    def overfull(self, node: str) -> bool:
        return node in self.berths and any(amount < 0 for amount in self.berths[node].free.values())

    def could_seat(self, vacancy: Occupant) -> bool:
        """Whether kube-scheduler, which knows nothing of other vacancies, would find room."""
        berth = self.berths[vacancy.node]
        if not (berth.node and berth.node.usable and vacancy.accepts(berth.node)):
            return False
        kept = [each for each in berth.occupants if each.vacant and each is not vacancy]
        return all(
            berth.free[name] + sum(other.each[name] * other.count for other in kept) >= 0
            for name in vacancy.each
            if berth.free[name] < 0
        )

    def shortlist(self, wanted: Occupant) -> Shortlist:
        if (shortlist := self._shortlists.get(demand := wanted.demand)) is None:
            if len(self._shortlists) == REMEMBERED_DEMANDS:
                del self._shortlists[next(iter(self._shortlists))]
            shortlist = self._shortlists[demand] = Shortlist(wanted.accepts)
            for name, berth in self.berths.items():
                shortlist.update(name, berth.node)
        return shortlist

    def _shelve(self, berth: Berth) -> None:
        if berth.node and berth.node.usable:
            self.shelves.setdefault(berth.free, {})[berth.name] = berth

    def _unshelve(self, berth: Berth) -> None:
        if berth.node and berth.node.usable:
            shelf = self.shelves[berth.free]
            del shelf[berth.name]
            if not shelf:
                del self.shelves[berth.free]

    def _prune(self, berth: Berth) -> None:
        if berth.node is None and not berth.occupants:
            del self.berths[berth.name]
