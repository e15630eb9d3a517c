"""What a job of any kind asks for, and what it is given."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator, KeysView, Mapping
from enum import Enum
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import replace

from muster.core.amounts import Amounts, Slot, Usage
from muster.core.constraints import Constraints, Labels, Toleration

Counts = Mapping[str, int]  # pods, by role
REMEMBERED_PREEMPTORS = 32


class Footprint(Struct, frozen=True, cache_hash=True):
    """One pod, as a namespace's ResourceQuotas see it."""

    amounts: Amounts = Amounts()  # under their names for things, such as `limits.cpu`
    traits: frozenset[tuple[str, str]] = frozenset()  # what their scopes select on
    unstated: frozenset[str] = frozenset()  # what one of its containers leaves open


class Role(Struct, frozen=True):
    """Pods that are alike."""

    name: str
    count: int
    requests: Amounts  # of one pod
    constraints: Constraints = Constraints()
    min_count: int | None = None  # it would rather start with this many than wait
    labels: Labels = {}
    footprint: Footprint = Footprint()

    @property
    def least(self) -> int:
        return self.count if self.min_count is None else min(self.min_count, self.count)


class Gang(Struct, frozen=True):
    uid: str
    namespace: str
    name: str
    local_queue: str
    roles: tuple[Role, ...]
    priority: int = 0
    queued_at: float = 0.0
    sequence: int = 0  # orders gangs that were queued within the same second
    # The gang that last preempted this one, then those that preempted either of them before.
    displaced_by: tuple[str, ...] = ()
    job: str = ""  # the UID that its pods go by; empty if they are not ours to place
    preemptable: bool = True
    flexible: bool = False  # muster makes its pods, so it can be moved and resized as it runs
    shunned: frozenset[str] = frozenset()  # nodes to keep off, if there is a choice
    loose: bool = False  # pinning its pods has failed, so kube-scheduler gets a free hand
    run_time: float | None = None  # the most seconds that it says it needs, once admitted
    ceiling: Counts | None = None  # of the roles whose further pods are being refused
    # The part of its class's value that no admin granted. It counts only within its namespace.
    boost: int = 0
    preempts: bool = True  # False if its class says `preemptionPolicy: Never`

    @property
    def rank(self) -> tuple[int, float, int, str, str]:
        """Its place among other namespaces' gangs: the smallest goes first."""
        return (-self.priority, self.queued_at, self.sequence, self.name, self.uid)

    @property
    def local_rank(self) -> tuple[int, float, int, str, str]:
        """Its place among its own namespace's gangs."""
        return (-self.priority - self.boost, self.queued_at, self.sequence, self.name, self.uid)

    def priority_beside(self, other: "Gang") -> int:
        return self.priority + self.boost if self.namespace == other.namespace else self.priority

    def outranks(self, other: "Gang") -> bool:
        return self.priority_beside(other) > other.priority_beside(self)

    def precedes(self, other: "Gang") -> bool:
        if self.namespace == other.namespace:
            return self.local_rank < other.local_rank
        return self.rank < other.rank

    @property
    def counts(self) -> Counts:
        return {role.name: role.count for role in self.roles}

    def most(self, role: Role) -> int:
        """How many of a role's pods it has a use for now."""
        if self.ceiling is None or role.name not in self.ceiling:
            return role.count
        return min(max(self.ceiling[role.name], role.least), role.count)

    def displaced(self, preemptor: "Gang") -> "Gang":
        chain = dict.fromkeys((preemptor.uid, *preemptor.displaced_by, *self.displaced_by))
        return replace(self, displaced_by=tuple(chain)[:REMEMBERED_PREEMPTORS])

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


def in_line(namespaces: Iterable[Iterable[Gang]]) -> Iterator[Gang]:
    """The order of one queue, from each namespace's gangs in their `local_rank`.

    A namespace puts forward its most urgent gang, which then competes by its own `rank`. So a boost
    can delay only the other gangs of its namespace.
    """
    return heapq.merge(*namespaces, key=attrgetter("rank"))


class Pin(Enum):
    """How pods are held to the nodes of their plan. The values are stored."""

    NONE = ""
    NAME = "Name"
    HOSTNAME = "Hostname"  # the same, by a label; it takes less room to say of many nodes


class Assignment(Struct, frozen=True):
    """One role's part of an admission. It holds all that is needed to make the role's pods."""

    role: str
    count: int
    flavors: Mapping[str, str]  # by resource
    amounts: Amounts  # of all `count` pods
    node_labels: Labels = {}
    tolerations: tuple[Toleration, ...] = ()
    nodes: Mapping[str, int] = {}  # how many pods on each; empty if admitted on quota alone
    pin: Pin = Pin.NONE

    def scaled(self, count: int) -> "Assignment":
        if count == self.count:
            return self
        amounts = Amounts({name: n * count // self.count for name, n in self.amounts.items()})
        return replace(self, count=count, amounts=amounts)


class Admission(Struct, frozen=True):
    queue: str
    assignments: tuple[Assignment, ...]
    preempted: bool = False  # others were stopped to make its room

    @property
    def nodes(self) -> KeysView[str]:
        return {node: None for each in self.assignments for node in each.nodes}.keys()

    def counts(self, gang: Gang) -> Counts:
        """The pods that are paid for: as admitted, or fewer once the gang needs fewer."""
        needed = gang.counts
        return {a.role: min(a.count, needed.get(a.role, a.count)) for a in self.assignments}

    def trimmed(self, gang: Gang) -> "Admission":
        counts = self.counts(gang)
        return replace(self, assignments=tuple(a.scaled(counts[a.role]) for a in self.assignments))

    def usage(self, gang: Gang) -> Usage:
        usage: dict[Slot, int] = defaultdict(int)
        for assignment in self.trimmed(gang).assignments:
            for resource, flavor in assignment.flavors.items():
                usage[Slot(flavor, resource)] += assignment.amounts[resource]
        return {slot: amount for slot, amount in usage.items() if amount > 0}


class Cause(Enum):
    """Why an admission is taken back."""

    PRIORITY = "a job that comes first in its queue needs the room"
    RECLAIM = "the queue that it borrows from needs the room"
    BORROWER = "a more urgent borrower needs the room"
    FAIR_SHARE = "its queue has more than its fair share"
    NOT_READY = "its pods did not become ready in time"
    NEVER_READY = "its pods did not become ready in time, too many times"
    QUEUE_STOPPED = "its ClusterQueue is being drained"
    LOCAL_QUEUE_STOPPED = "its LocalQueue is being drained"
    HELD = "it was put on hold"
    OUT_OF_TIME = "it used up its maximum execution time"
    CHANGED = "the job no longer matches what was admitted"
    UNBOUND = "its pods did not get their nodes in time"
    STRANDED = "a node that it was given is gone, or has no room for it"
    REFUSED = "it could not be started whole"
    OTHER = "another controller evicted it"


PREEMPTIONS = frozenset({Cause.PRIORITY, Cause.RECLAIM, Cause.BORROWER, Cause.FAIR_SHARE})
WITHDRAWALS = frozenset({Cause.UNBOUND, Cause.STRANDED, Cause.REFUSED})


class Eviction(Struct, frozen=True):
    cause: Cause
    preemptor: Gang | None = None
    detail: str = ""
    nodes: frozenset[str] = frozenset()  # that its next plan should do without
