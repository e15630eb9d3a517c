"""The queue config: flavors, queues, cohorts and their policies."""

from collections.abc import Iterable, Mapping
from enum import Enum, auto
from fnmatch import fnmatchcase

from msgspec import Struct
from msgspec.structs import replace

from muster import defaults
from muster.core.model.checks import Check
from muster.core.model.constraints import Labels, Selector, Taint, Toleration
from muster.core.model.level_words import ANY_TOPOLOGY, topology_with
from muster.core.model.past_usage import AdmissionFairSharing
from muster.core.model.resources import ONE, FlavorResource
from muster.core.model.topology import Topology, TopologyRequest

# The queue of a job that names none.
ANY_DEFAULT = "(default)"
DEFAULT = "default"


class QueueKind(Struct, frozen=True):
    """The API that a queue comes from. Wait reasons use it to speak in that API's words."""

    name: str
    prefix: str = ""  # before the name of each such queue, which keeps those of two APIs apart
    has_flavors: bool = True
    more_quota: str = "or raise the quota"
    strict_order: str = "which is StrictFIFO"

    def title(self, queue: str) -> str:
        return f"{self.name} {queue.removeprefix(self.prefix)}"


CLUSTER_QUEUE = QueueKind("ClusterQueue")


def kind_among(kinds: Iterable[QueueKind], queue: str) -> QueueKind:
    """The kind whose prefix this name has. A name with none of them is a ClusterQueue's."""
    return next((kind for kind in kinds if queue.startswith(kind.prefix)), CLUSTER_QUEUE)


def is_listed(namespace: str, patterns: Iterable[str]) -> bool:
    return any(fnmatchcase(namespace, pattern) for pattern in patterns)


class InactiveReason(Struct, frozen=True):
    """Why a queue admits nothing."""

    code: str  # in CamelCase, as a condition's reason
    text: str


CHECK_INACTIVE = "AdmissionCheckInactive"
STOPPED = InactiveReason("Stopped", "it is stopped; set its spec.stopPolicy to None")
TERMINATING = InactiveReason(
    "Terminating", "it is being deleted, and will go once its jobs have ended"
)


class Flavor(Struct, frozen=True):
    name: str
    node_labels: Labels = {}
    taints: tuple[Taint, ...] = ()
    tolerations: tuple[Toleration, ...] = ()
    inactive_reason: InactiveReason | None = None
    # True admits on quota alone. None waits for new nodes if there is an autoscaler; False never.
    autoscaled: bool | None = None
    topology: Topology | None = None


class Quota(Struct, frozen=True):
    nominal: int
    borrowing_limit: int | None = None
    lending_limit: int | None = None


class ResourceGroup(Struct, frozen=True):
    """Resources that a pod takes from one flavor together, and the flavors in order of choice."""

    resources: tuple[str, ...]
    flavors: tuple[str, ...]


class PreemptionPolicy(Enum):
    """Which gangs a waiting gang may preempt."""

    NONE = auto()
    LOWER_PRIORITY = auto()
    LOWER_OR_NEWER = auto()
    ANY = auto()


class Preemption(Struct, frozen=True):
    """A ClusterQueue's `spec.preemption`."""

    in_queue: PreemptionPolicy = PreemptionPolicy.NONE  # withinClusterQueue
    in_cohort: PreemptionPolicy = PreemptionPolicy.NONE  # reclaimWithinCohort
    to_borrow: bool = False  # borrowWithinCohort: preempt lower priorities in order to borrow
    to_borrow_up_to: int | None = None  # its maxPriorityThreshold
    across_trees: bool = False  # take nodes from gangs that have a lesser `Entitlement`

    @property
    def enabled(self) -> bool:
        return (
            self.in_queue is not PreemptionPolicy.NONE
            or self.in_cohort is not PreemptionPolicy.NONE
        )


class Fungibility(Struct, frozen=True):
    """A ClusterQueue's `spec.flavorFungibility`: whether to take a flavor or try the next."""

    settle_for_borrowing: bool = True  # whenCanBorrow: MayStopSearch
    settle_for_preemption: bool = False  # whenCanPreempt: MayStopSearch
    rather_preempt_than_borrow: bool = False  # preference: PreemptionOverBorrowing


class Timing(Struct, frozen=True):
    """In seconds."""

    reserve_after: float = defaults.RESERVE_AFTER  # until room is kept for a gang; may be infinite
    min_run_time: float = defaults.MIN_RUN_TIME  # before a gang can be preempted


class StopPolicy(Enum):
    NO = auto()
    HOLD = auto()
    DRAIN = auto()


class Cohort(Struct, frozen=True):
    name: str
    parent: str = ""
    quotas: Mapping[FlavorResource, Quota] = {}
    weight: int = ONE
    inactive_reason: InactiveReason | None = None
    # Marks the root of the spare tree. Its quota is whatever the nodes have, not an admin's figure,
    # and the tree uses fair sharing even if the config turns that off.
    spare: bool = False
    growth: Mapping[FlavorResource, int] = {}  # how much new nodes may add to that root's quota


class Queue(Struct, frozen=True):
    name: str
    parent: str = ""
    quotas: Mapping[FlavorResource, Quota] = {}
    weight: int = ONE
    groups: tuple[ResourceGroup, ...] = ()
    namespaces: Selector | None = Selector()  # None admits no namespace
    strict: bool = False  # StrictFIFO: no gang passes one that does not fit
    preemption: Preemption = Preemption()
    fungibility: Fungibility = Fungibility()
    stop: StopPolicy = StopPolicy.NO
    inactive_reason: InactiveReason | None = None
    open_ended: bool = False  # resources that it has no quota for are free, rather than forbidden
    reclaimable: bool = True  # others may take back what it has borrowed
    timing: Timing = Timing()
    granted: bool = True  # False if muster created the queue, and no admin has given it a share
    kind: QueueKind = CLUSTER_QUEUE
    checks: tuple[Check, ...] = ()
    by_usage: bool = False  # the local queue that has used least goes first
    # The first few flavors of its only resource group, to which running gangs move when they can.
    migrate_to: tuple[str, ...] = ()

    @property
    def title(self) -> str:
        return self.kind.title(self.name)

    def without_preemption(self) -> "Queue":
        return replace(self, preemption=Preemption())


class LocalQueue(Struct, frozen=True):
    queue: str
    stop: StopPolicy = StopPolicy.NO
    # For a local queue that namespaces share: patterns for those that may use it. None allows every
    # namespace that is not confined.
    namespaces: tuple[str, ...] | None = None
    weight: int = ONE  # divides its past usage


class FairSharing(Enum):
    """How a preemptor's share, once it runs, must compare with that of its victim's queue."""

    AT_MOST_FINAL = auto()
    BELOW_INITIAL = auto()


class QueueConfig(Struct, frozen=True):
    flavors: Mapping[str, Flavor] = {}
    cohorts: Mapping[str, Cohort] = {}
    queues: Mapping[str, Queue] = {}
    local_queues: Mapping[tuple[str, str], LocalQueue] = {}  # by namespace and name
    namespaces: Mapping[str, Labels] = {}
    fair_sharing: tuple[FairSharing, ...] = ()  # the rules to try in turn; none turns it off
    uncharged: tuple[str, ...] = ()  # prefixes of the resources that need no quota
    quota_only: bool = False  # every flavor counts as autoscaled
    assumed_run_time: float = defaults.ASSUMED_RUN_TIME  # of a gang that states none
    aliases: Mapping[tuple[str, str], str] = {}  # what each of `default_names` stands for
    confined: frozenset[str] = frozenset()  # namespaces that must keep to their own local queues
    shared_kinds: tuple[QueueKind, ...] = ()  # those whose queues a job names with no LocalQueue
    admission_fair_sharing: AdmissionFairSharing = AdmissionFairSharing()
    topologies: Mapping[str, Topology] = {}  # by name, for requests that name their own
    device_resources: Mapping[str, str] = {}  # the quota resource of each known DeviceClass

    def topology_of(
        self, request: TopologyRequest | None, flavors: Iterable[str]
    ) -> Topology | None:
        """The topology by which a role with this request and these flavors is placed, if any."""
        if request and request.topology == ANY_TOPOLOGY:
            own = self.topology_of(None, flavors)
            found = topology_with(request.level, (own,)) if own else None
            return found or topology_with(request.level, tuple(self.topologies.values()))
        if request and request.topology:
            return self.topologies.get(request.topology)
        known = filter(None, map(self.flavors.get, flavors))
        return next((flavor.topology for flavor in known if flavor.topology), None)

    def kind_of(self, name: str) -> QueueKind:
        """Of a queue or a local queue, which need not exist."""
        return kind_among(self.shared_kinds, name)

    def default_names(self) -> list[str]:
        """Each name that a job can have for its queue if its user chose none."""
        return [ANY_DEFAULT, *(kind.prefix + DEFAULT for kind in self.shared_kinds)]

    def has_the_rules_of(self, earlier: "QueueConfig") -> bool:
        """Whether the two differ only in queues and cohorts, and in which namespaces exist."""
        shared = self.namespaces.keys() & earlier.namespaces.keys()
        parts = ("cohorts", "queues", "local_queues", "aliases", "confined", "namespaces")
        if replace(self, **{part: getattr(earlier, part) for part in parts}) != earlier:
            return False
        return all(self.namespaces[name] == earlier.namespaces[name] for name in shared)

    def resolve(self, namespace: str, name: str) -> str:
        """The name of the local queue that a job of this namespace means."""
        return self.aliases.get((namespace, name)) or self.aliases.get(("", name), name)

    def names_for(self, namespace: str, name: str) -> list[str]:
        """The names by which the jobs of a namespace mean one of its local queues."""
        aliases = (each for each in self.default_names() if self.resolve(namespace, each) == name)
        return [name, *aliases]

    def local_queue(self, namespace: str, name: str) -> LocalQueue | None:
        """The namespace's own, or else a shared one, which is stored under the empty namespace."""
        name = self.resolve(namespace, name)
        return self.local_queues.get((namespace, name)) or self.local_queues.get(("", name))

    def may_use(self, namespace: str, name: str) -> bool:
        """Whether a namespace may use an existing local queue.

        A confined namespace may still use a shared queue that is its default.
        """
        shared = self.local_queues.get(("", name))
        if shared is None or (namespace, name) in self.local_queues:
            return True
        if shared.namespaces is not None:
            return is_listed(namespace, shared.namespaces)
        defaults = (self.aliases.get((namespace, each)) for each in self.default_names())
        return namespace not in self.confined or name in defaults
