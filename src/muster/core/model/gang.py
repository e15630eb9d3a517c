"""A gang: what a job of any kind asks the scheduler for."""

import heapq
from collections.abc import Iterable, Iterator, Mapping
from enum import Enum, auto
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import replace

from muster.core.model.constraints import Constraints, Labels
from muster.core.model.device_charge import DeviceCharge
from muster.core.model.ranks import ByRank, Ranks
from muster.core.model.resources import Resources
from muster.core.model.topology import TopologyRequest

Counts = Mapping[str, int]  # pods, by role
REMEMBERED_PREEMPTORS = 32


class QuotaUsage(Struct, frozen=True, cache_hash=True):
    """What one pod counts for in its namespace's ResourceQuotas."""

    amounts: Resources = Resources()  # by ResourceQuota's names, such as `limits.cpu`
    scopes: frozenset[tuple[str, str]] = frozenset()  # what ResourceQuota scopes select on


class PodPriority(Struct, frozen=True, cache_hash=True):
    """A pod's own priority, by which kube-scheduler preempts. It need not be its job's."""

    value: int = 0
    granted: int = 0  # how much of it may be used against the pods of other namespaces
    preempts: bool = True


class Role(Struct, frozen=True):
    """The pods of a gang that share one template."""

    name: str
    count: int
    requests: Resources  # of one pod
    constraints: Constraints = Constraints()
    min_count: int | None = None  # the role would rather start with this many pods than wait
    labels: Labels = {}
    quota_usage: QuotaUsage = QuotaUsage()
    priority: PodPriority = PodPriority()
    by_rank: ByRank = ByRank()
    topology: TopologyRequest | None = None
    device_charge: DeviceCharge = DeviceCharge()
    # For a role in slices whose pods muster creates. No rank then takes the node of another.
    ranks: Ranks | None = None

    @property
    def charge(self) -> Resources:
        """The quota that each of its pods takes."""
        return self.device_charge.for_pod(self.requests)

    def charge_for(self, pods: int) -> Resources:
        """The quota that so many of its pods take, with the claims that they share."""
        return self.charge * pods + self.device_charge.shared

    @property
    def slice_size(self) -> int:
        """That of its largest slices; 1 if it has none."""
        return self.topology.slices[0].size if self.topology and self.topology.slices else 1

    def in_whole_slices(self, pods: int, beside: int) -> int:
        """The most of these pods that leave no slice in part, `beside` those that it has."""
        ended = len(self.ranks.ended) if self.ranks else 0
        return max(pods - (ended + beside + pods) % self.slice_size, 0)

    def is_to_run(self, rank: int) -> bool:
        """As far as that is known."""
        return self.ranks is None or (rank < self.ranks.total and rank not in self.ranks.ended)

    @property
    def all_constraints(self) -> Constraints:
        """With the pod terms that read a rank label."""
        return self.by_rank.terms or self.constraints

    @property
    def minimum(self) -> int:
        return self.count if self.min_count is None else min(self.min_count, self.count)


class PodControl(Enum):
    """How muster keeps a job from having pods until it is admitted."""

    MANAGED = auto()  # muster creates the pods itself
    SUSPENDED = auto()  # another controller does, unless the job is suspended
    GATED = auto()  # likewise, and each pod waits at a scheduling gate for muster to place it
    COMPOSED = auto()  # its pods come first, and nothing but their gates holds them back

    @property
    def gates_pods(self) -> bool:
        return self in (PodControl.GATED, PodControl.COMPOSED)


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
    preempted_by: tuple[str, ...] = ()
    job: str = ""  # the job's UID, which its pods carry; empty if muster does not place them
    preemptable: bool = True
    control: PodControl = PodControl.SUSPENDED
    avoid_nodes: frozenset[str] = frozenset()  # nodes to keep off, if there is a choice
    unpinned: bool = False  # pinning its pods has failed, so kube-scheduler chooses the nodes
    run_time: float | None = None  # the most seconds that it says it needs, once admitted
    count_limits: Counts | None = None  # if the API server or a check refuses further pods
    # The part of its priority class's value that no admin granted. It counts only against gangs of
    # the same namespace.
    boost: int = 0
    preempts: bool = True  # False if its class says `preemptionPolicy: Never`
    # It is charged at least this much from its admission on, for pods that are yet to come.
    min_resources: Resources = Resources()
    stoppable: bool = True  # False if muster only charges its pods, so that it is never a victim
    holds_quota: bool = False  # it has passed its admission checks, and waits for nodes alone

    @property
    def resizable(self) -> bool:
        """Whether the scheduler may move and resize it as it runs."""
        return self.control is not PodControl.SUSPENDED

    @property
    def requires_domain(self) -> bool:
        return any(role.topology and role.topology.is_binding for role in self.roles)

    @property
    def rank(self) -> tuple[int, float, int, str, str]:
        """Its sort key against gangs of other namespaces. The smallest goes first."""
        return (-self.priority, self.queued_at, self.sequence, self.name, self.uid)

    @property
    def local_rank(self) -> tuple[int, float, int, str, str]:
        """Its sort key against gangs of its own namespace."""
        return (-self.priority - self.boost, self.queued_at, self.sequence, self.name, self.uid)

    def priority_against(self, other: "Gang") -> int:
        return self.priority + self.boost if self.namespace == other.namespace else self.priority

    def outranks(self, other: "Gang") -> bool:
        return self.priority_against(other) > other.priority_against(self)

    def precedes(self, other: "Gang") -> bool:
        if self.namespace == other.namespace:
            return self.local_rank < other.local_rank
        return self.rank < other.rank

    @property
    def counts(self) -> Counts:
        return {role.name: role.count for role in self.roles}

    def max_count(self, role: Role) -> int:
        """How many of a role's pods the gang can use now."""
        if self.count_limits is None or role.name not in self.count_limits:
            return role.count
        return min(max(self.count_limits[role.name], role.minimum), role.count)

    def pod_priority(self, role: Role) -> PodPriority:
        """How far the role's pods may be planned to preempt.

        If they are not pinned, kube-scheduler takes the lowest pods of any node. Those are sure not
        to be another job's only if they are below the usual priority.
        """
        priority = role.priority
        if self.unpinned or role.constraints.opaque:
            priority = PodPriority(
                min(priority.value, 0), min(priority.granted, 0), priority.preempts
            )
        return priority if self.preempts else replace(priority, preempts=False)

    def after_preemption_by(self, preemptor: "Gang") -> "Gang":
        chain = dict.fromkeys((preemptor.uid, *preemptor.preempted_by, *self.preempted_by))
        return replace(self, preempted_by=tuple(chain)[:REMEMBERED_PREEMPTORS])

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"


def in_queue_order(namespaces: Iterable[Iterable[Gang]]) -> Iterator[Gang]:
    """The order of one queue, given each namespace's gangs sorted by `local_rank`.

    Each namespace puts forward its most urgent gang, which then competes by its own `rank`. So a
    boost can delay only other gangs of the same namespace.
    """
    return heapq.merge(*namespaces, key=attrgetter("rank"))
