"""What a job of any kind asks for, and what it is given."""

from collections import defaultdict
from collections.abc import Mapping
from enum import Enum

from msgspec import Struct
from msgspec.structs import replace

from muster.core.amounts import Amounts, Slot, Usage
from muster.core.constraints import Constraints, Labels, Toleration

Counts = Mapping[str, int]  # pods, by role
REMEMBERED_PREEMPTORS = 32


class Role(Struct, frozen=True, cache_hash=True):
    """Pods that are alike."""

    name: str
    count: int
    requests: Amounts  # of one pod
    constraints: Constraints = Constraints()
    min_count: int | None = None  # it would rather start with this many than wait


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

    @property
    def rank(self) -> tuple[int, float, int, str, str]:
        """Its place in line: the smallest goes first."""
        return (-self.priority, self.queued_at, self.sequence, self.name, self.uid)

    def displaced(self, preemptor: "Gang") -> "Gang":
        chain = dict.fromkeys((preemptor.uid, *preemptor.displaced_by, *self.displaced_by))
        return replace(self, displaced_by=tuple(chain)[:REMEMBERED_PREEMPTORS])

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


class Assignment(Struct, frozen=True):
    """One role's part of an admission. It holds all that is needed to make the role's pods."""

    role: str
    count: int
    flavors: Mapping[str, str]  # by resource
    amounts: Amounts  # of all `count` pods
    node_labels: Labels = {}
    tolerations: tuple[Toleration, ...] = ()


class Admission(Struct, frozen=True):
    queue: str
    assignments: tuple[Assignment, ...]

    def counts(self, gang: Gang) -> Counts:
        """The pods that are paid for: as admitted, or fewer once the gang needs fewer."""
        needed = {role.name: role.count for role in gang.roles}
        return {a.role: min(a.count, needed.get(a.role, a.count)) for a in self.assignments}

    def usage(self, gang: Gang) -> Usage:
        counts = self.counts(gang)
        usage: dict[Slot, int] = defaultdict(int)
        for assignment in self.assignments:
            for resource, flavor in assignment.flavors.items():
                amount = assignment.amounts[resource]
                if counts[assignment.role] < assignment.count:
                    amount = amount * counts[assignment.role] // assignment.count
                usage[Slot(flavor, resource)] += amount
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
    OTHER = "another controller evicted it"


PREEMPTIONS = frozenset({Cause.PRIORITY, Cause.RECLAIM, Cause.BORROWER, Cause.FAIR_SHARE})


class Eviction(Struct, frozen=True):
    cause: Cause
    preemptor: Gang | None = None
