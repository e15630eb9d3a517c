"""What the operator has set up: flavors, queues, cohorts and their policies."""

from collections.abc import Mapping
from enum import Enum, auto

from msgspec import Struct
from msgspec.structs import replace

from muster.core.amounts import ONE, Slot
from muster.core.constraints import Labels, Selector, Taint, Toleration

# For a job that names no queue: its namespace's `default`, else the one set up under this name.
ANY_DEFAULT = "(default)"
DEFAULT = "default"
# How the names of Volcano's queues start, and none of Kueue's can.
VOLCANO = "volcano:"


def spellings(local_queue: str) -> tuple[str, ...]:
    """The names by which the jobs of its namespace mean it."""
    return (local_queue, ANY_DEFAULT) if local_queue == DEFAULT else (local_queue,)


class Fault(Struct, frozen=True):
    """Why a queue admits nothing."""

    code: str  # in CamelCase, as a condition's reason
    text: str


STOPPED = Fault("Stopped", "it is stopped; set its spec.stopPolicy to None")
TERMINATING = Fault("Terminating", "it is being deleted, and will go once its jobs have ended")


class Flavor(Struct, frozen=True):
    name: str
    node_labels: Labels = {}
    taints: tuple[Taint, ...] = ()
    tolerations: tuple[Toleration, ...] = ()
    fault: Fault | None = None
    autoscaled: bool = False  # its nodes come when pods are pending, so quota alone admits


class Quota(Struct, frozen=True):
    nominal: int
    borrowing_limit: int | None = None
    lending_limit: int | None = None


class ResourceGroup(Struct, frozen=True):
    """Resources that a pod takes from one flavor together, and the flavors in order of choice."""

    resources: tuple[str, ...]
    flavors: tuple[str, ...]


class Victims(Enum):
    """Which gangs a waiting gang may preempt."""

    NONE = auto()
    LOWER_PRIORITY = auto()
    LOWER_OR_NEWER = auto()
    ANY = auto()


class Preemption(Struct, frozen=True):
    in_queue: Victims = Victims.NONE
    in_cohort: Victims = Victims.NONE
    to_borrow: bool = False  # preempt lower priorities in the cohort even in order to borrow,
    to_borrow_up_to: int | None = None  # but none above this priority

    @property
    def enabled(self) -> bool:
        return self.in_queue is not Victims.NONE or self.in_cohort is not Victims.NONE


class Fungibility(Struct, frozen=True):
    """Whether to settle for a flavor, or to look at the next."""

    settle_for_borrowing: bool = True
    settle_for_preemption: bool = False
    rather_preempt_than_borrow: bool = False


class Timing(Struct, frozen=True):
    """In seconds."""

    reserve_after: float = 600  # of waiting, before room is kept for a gang; may be infinite
    min_run_time: float = 0  # before a gang can be preempted


class Stop(Enum):
    NO = auto()
    HOLD = auto()
    DRAIN = auto()


class Cohort(Struct, frozen=True):
    name: str
    parent: str = ""
    quotas: Mapping[Slot, Quota] = {}
    weight: int = ONE
    fault: Fault | None = None
    always_fair: bool = False  # of a root: its tree shares fairly, whatever the setup says


class Queue(Struct, frozen=True):
    name: str
    parent: str = ""
    quotas: Mapping[Slot, Quota] = {}
    weight: int = ONE
    groups: tuple[ResourceGroup, ...] = ()
    namespaces: Selector | None = Selector()  # None admits no namespace
    strict: bool = False  # nobody passes a gang that does not fit
    preemption: Preemption = Preemption()
    fungibility: Fungibility = Fungibility()
    stop: Stop = Stop.NO
    fault: Fault | None = None
    open_ended: bool = False  # resources that it has no quota for are free, rather than forbidden
    reclaimable: bool = True  # others may take back what it has borrowed
    timing: Timing = Timing()

    def meek(self) -> "Queue":
        return replace(self, preemption=Preemption())


class LocalQueue(Struct, frozen=True):
    queue: str
    stop: Stop = Stop.NO


class FairSharing(Enum):
    """How a preemptor's share, once it runs, must compare with that of its victim's queue."""

    AT_MOST_FINAL = auto()
    BELOW_INITIAL = auto()


class Setup(Struct, frozen=True):
    flavors: Mapping[str, Flavor] = {}
    cohorts: Mapping[str, Cohort] = {}
    queues: Mapping[str, Queue] = {}
    local_queues: Mapping[tuple[str, str], LocalQueue] = {}  # by namespace and name
    namespaces: Mapping[str, Labels] = {}
    fair_sharing: tuple[FairSharing, ...] = ()  # the rules to try in turn; none turns it off
    uncharged: tuple[str, ...] = ()  # prefixes of the resources that need no quota
    quota_only: bool = False  # every flavor counts as autoscaled
    assumed_run_time: float = 12 * 3600  # of a gang that states none

    def has_the_rules_of(self, earlier: "Setup") -> bool:
        """Whether it differs only in its queues and cohorts, and in which namespaces there are."""
        shared = self.namespaces.keys() & earlier.namespaces.keys()
        parts = ("cohorts", "queues", "local_queues", "namespaces")
        return replace(self, **{part: getattr(earlier, part) for part in parts}) == earlier and all(
            self.namespaces[name] == earlier.namespaces[name] for name in shared
        )

    def local_queue(self, namespace: str, name: str) -> LocalQueue | None:
        """One under the empty namespace serves every namespace."""
        if name == ANY_DEFAULT and (own := self.local_queues.get((namespace, DEFAULT))):
            return own
        return self.local_queues.get((namespace, name)) or self.local_queues.get(("", name))
