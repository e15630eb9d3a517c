"""What a gang is given when it is admitted, and why that is taken back."""

from collections import defaultdict
from collections.abc import KeysView, Mapping
from enum import Enum

from msgspec import Struct
from msgspec.structs import replace

from muster.core.model.checks import Check, PodUpdate
from muster.core.model.constraints import Labels, Toleration
from muster.core.model.device_charge import DeviceCharge
from muster.core.model.gang import Counts, Gang
from muster.core.model.node_pools import ScaleUpRefusal
from muster.core.model.queues import Flavor, Queue
from muster.core.model.resources import FlavorResource, Resources, Usage, total
from muster.core.model.topology import Order

# The role of an assignment with no pods, which holds the rest of a gang's `min_resources`.
HEADROOM = "muster-headroom"


class Pin(Enum):
    """How pods are tied to their assigned nodes. The values are stored."""

    NONE = ""
    NAME = "Name"


class Assignment(Struct, frozen=True):
    """One role's part of an admission, with all that is needed to create the role's pods."""

    role: str
    count: int
    flavors: Mapping[str, str]  # by resource
    resources: Resources  # of all `count` pods
    node_labels: Labels = {}
    tolerations: tuple[Toleration, ...] = ()
    nodes: Mapping[str, int] = {}  # how many pods on each; empty if admitted on quota alone
    pin: Pin = Pin.NONE
    ranks: Mapping[int, str] = {}  # the node of each rank, if pod affinity tells them apart
    order: Order = ()  # the node of each rank, if the role was placed by topology
    devices: DeviceCharge = DeviceCharge()  # how its devices came to their part of `resources`
    update: PodUpdate | None = None  # `node_labels` and `tolerations` include its own

    def updated(self, update: PodUpdate | None) -> "Assignment":
        if update is None:
            return self
        labels = {**self.node_labels, **update.node_labels}
        tolerations = tuple(dict.fromkeys((*self.tolerations, *update.tolerations)))
        return replace(self, node_labels=labels, tolerations=tolerations, update=update)

    def scaled(self, count: int) -> "Assignment":
        if count == self.count:
            return self
        shared, amounts = self.devices.shared, self.resources.items()
        scaled = {r: (n - shared[r]) * count // self.count + shared[r] for r, n in amounts}
        return replace(self, count=count, resources=Resources(scaled))

    def unpinned(self) -> "Assignment":
        """With its flavors alone, so that kube-scheduler chooses among their nodes."""
        return replace(self, nodes={}, pin=Pin.NONE, order=())


class Admission(Struct, frozen=True):
    queue: str
    assignments: tuple[Assignment, ...]
    preempted: bool = False  # others were stopped to make its room
    awaits_nodes: bool = False  # it has no nodes yet, and an autoscaler is to add them
    awaits_checks: bool = False  # it is quota alone: there are no nodes, and may be no pods

    @property
    def flavors(self) -> set[str]:
        return {name for each in self.assignments for name in each.flavors.values()}

    @property
    def updates(self) -> dict[str, PodUpdate]:
        return {each.role: each.update for each in self.assignments if each.update}

    def checks_in(self, queue: Queue) -> tuple[Check, ...]:
        """Pods that request nothing have no flavor, and could run on the nodes of any."""
        if not queue.checks or any(each.count and not each.flavors for each in self.assignments):
            return queue.checks
        return tuple(c for c in queue.checks if not c.flavors or c.flavors & self.flavors)

    def quota_alone(self) -> "Admission":
        assignments = tuple(replace(each.unpinned(), ranks={}) for each in self.assignments)
        return Admission(self.queue, assignments, self.preempted, awaits_checks=True)

    def updated(self, updates: Mapping[str, PodUpdate]) -> "Admission":
        assignments = tuple(each.updated(updates.get(each.role)) for each in self.assignments)
        return replace(self, assignments=assignments)

    def with_flavor_settings(self, known: Mapping[str, Flavor]) -> "Admission":
        """With the node labels and tolerations that its flavors have now."""

        def of(assignment: Assignment) -> Assignment:
            flavors = [
                known[name] for name in sorted({*assignment.flavors.values()} & known.keys())
            ]
            labels = {key: value for flavor in flavors for key, value in flavor.node_labels.items()}
            tolerations = tuple(each for flavor in flavors for each in flavor.tolerations)
            return replace(assignment, node_labels=labels, tolerations=tolerations)

        return replace(self, assignments=tuple(map(of, self.assignments)))

    @property
    def nodes(self) -> KeysView[str]:
        return {node: None for each in self.assignments for node in each.nodes}.keys()

    def counts(self, gang: Gang) -> Counts:
        """The pods that are charged: as admitted, or fewer once the gang needs fewer."""
        needed = gang.counts
        return {a.role: min(a.count, needed.get(a.role, a.count)) for a in self.assignments}

    def trimmed(self, gang: Gang) -> "Admission":
        """The admission without the pods that the gang no longer needs."""
        counts = self.counts(gang)
        scaled = tuple(a.scaled(counts[a.role]) for a in self.assignments)
        return replace(self, assignments=scaled).with_headroom(gang, self)

    @property
    def headroom(self) -> Assignment | None:
        return next((each for each in self.assignments if each.role == HEADROOM), None)

    def without_headroom(self) -> "Admission":
        return replace(self, assignments=tuple(a for a in self.assignments if a.role != HEADROOM))

    def with_headroom(self, gang: Gang, before: "Admission") -> "Admission":
        """New pods use up the headroom of `before`, and pods that have left give it back.

        It takes no quota that `before` did not have, so no scheduler needs to be asked.
        """
        if (headroom := before.headroom) is None:
            return self
        pods = self.without_headroom()
        held, used = before._total(), pods._total()
        taken, left = total(each.resources for each in pods.assignments), Resources()
        for resource, flavor in headroom.flavors.items():
            fr = FlavorResource(flavor, resource)
            spare = held.get(fr, 0) - used.get(fr, 0)
            if (amount := min(gang.min_resources[resource] - taken[resource], spare)) > 0:
                left[resource] = amount
        return replace(self, assignments=(*pods.assignments, replace(headroom, resources=left)))

    def usage(self, gang: Gang) -> Usage:
        return self.trimmed(gang)._total()

    def _total(self) -> Usage:
        usage: dict[FlavorResource, int] = defaultdict(int)
        for assignment in self.assignments:
            for resource, flavor in assignment.flavors.items():
                usage[FlavorResource(flavor, resource)] += assignment.resources[resource]
        return {fr: amount for fr, amount in usage.items() if amount > 0}


class EvictionReason(Enum):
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
    REQUEUED = "it reached its time limit, and goes back in line"
    CHANGED = "the job no longer matches what was admitted"
    UNBOUND = "its pods did not get their nodes in time"
    NODE_LOST = "a node that it was given is gone, or no longer suits it"
    REFUSED = "it could not be started whole"
    NO_NEW_NODES = "it got no new nodes"
    BETTER_FLAVOR = "it moves to a flavor that its queue prefers"
    CHECK_RETRY = "an admission check asked for another try"
    REJECTED = "an admission check rejected it"
    CHECK_TIMEOUT = "an admission check did not answer in time"
    NO_ROOM = "it passed its admission checks, and found no nodes in time"
    OTHER = "another controller evicted it"


PREEMPTIONS = frozenset(
    {
        EvictionReason.PRIORITY,
        EvictionReason.RECLAIM,
        EvictionReason.BORROWER,
        EvictionReason.FAIR_SHARE,
    }
)
# Evictions of a gang that could not start whole on the nodes that it was given.
WITHDRAWALS = frozenset({EvictionReason.UNBOUND, EvictionReason.NODE_LOST, EvictionReason.REFUSED})
# Evictions of a gang that held quota alone until its deadline.
LAPSES = frozenset({EvictionReason.CHECK_TIMEOUT, EvictionReason.NO_ROOM})


class Eviction(Struct, frozen=True):
    reason: EvictionReason
    preemptor: Gang | None = None
    detail: str = ""
    nodes: frozenset[str] = frozenset()  # to avoid at its next admission
    scale_up_refusal: ScaleUpRefusal | None = None
    preemptor_queue: str = ""
    not_before: float | None = None  # when it may go back in line
