"""All that is known of one job when its next action is chosen."""

from enum import Enum, auto

from msgspec import Struct

from muster import defaults
from muster.core.model.admission import Admission, Eviction
from muster.core.model.causes import Cause
from muster.core.model.checks import Check
from muster.core.model.gang import Counts
from muster.core.model.wait_reason import WaitReason
from muster.core.workload.info import Outcome, StartEstimate, WorkloadInfo
from muster.core.workload.startup import Startup


class Timeouts(Struct, frozen=True):
    """Deadlines, in seconds."""

    to_start: float = defaults.PODS_READY_TIMEOUT
    to_recover: float = defaults.PODS_READY_TIMEOUT
    to_bind: float = defaults.BIND_TIMEOUT  # for a pod to get the node that it was assigned
    first_backoff: float = defaults.FIRST_BACKOFF
    longest_backoff: float = defaults.LONGEST_BACKOFF
    max_requeues: int | None = None  # after this many requeues a job is put on hold instead
    # For whoever else has a part in an eviction to confirm it.
    to_leave: float = defaults.OWNERLESS_EVICTION_TIMEOUT
    to_scale_up: float = defaults.SCALE_UP_TIMEOUT  # for a pod to get a new node


class RunState(Enum):
    """What a job's own controller is doing with its pods."""

    SUSPENDED = auto()  # it has none and will create none, and may be started
    RUNNING = auto()
    STOPPING = auto()
    STOPPED = auto()  # like SUSPENDED, but traces of the last admission remain on the job


class Drift(Enum):
    """How a job differs from its Workload."""

    NONE = auto()
    FIELDS = auto()  # such as its priority, which can change while it runs
    SIZE = auto()  # how many pods, for a kind that can be resized as it runs
    SHAPE = auto()  # its queue or its pods


class DuePods(Struct, frozen=True):
    """How many pods a job's controller creates without waiting for any of them to run."""

    at_first: int
    after_progress: int  # at least, if some of its work may be done


class JobInfo(Struct, frozen=True):
    run_state: RunState
    needs: Counts  # the most pods that it could still run at once
    ready: bool = False
    outcome: Outcome | None = None
    ending: str = ""  # how it ended, in words
    provisional: bool = False  # its pods have ended, and somebody else has yet to say how
    queued: bool = True  # it names a queue
    drift: Drift = Drift.NONE
    eviction_request: Eviction | None = None  # it wants its admission taken back
    creating_since: float | None = None  # since when another controller has been creating its pods
    leaves_pods: bool = False  # those that still run when it ends are never cleaned up
    independent_pods: bool = False  # the others can go on while one is missing
    cause: Cause | None = None  # why it failed, if the job itself says
    due: DuePods | None = None  # None if its controller creates all that it needs at once
    most_pods: int | None = None  # how far it may grow as it runs; None unless it is elastic
    vital_roles: frozenset[str] = frozenset()  # even independent pods cannot go on without these
    # Of a job that is made of pods:
    starts_singly: bool = False  # each pod is let through as it comes
    irreplaceable: bool = False  # it ends if its pod is deleted
    lacks_pods: bool = False  # it is charged for pods that somebody has yet to create or replace

    @property
    def final_outcome(self) -> Outcome | None:
        return None if self.provisional else self.outcome


class PodSummary(Struct, frozen=True):
    """A job's pods."""

    live: Counts = {}
    any_ended: bool = False
    any_staying: bool = False  # some pod is live, and is not being deleted
    newest: float = 0.0  # when the last pod was created
    last_gone: float = 0.0  # when one last went away
    ready: int = 0
    gated: int = 0  # how many of the live ones have muster's scheduling gate
    other_gate: str = ""  # somebody else's scheduling gate, if a pod has one
    unbound_since: float | None = None  # of those that kube-scheduler has been given
    unschedulable: bool = False  # kube-scheduler finds no node for one
    why_unbound: str = ""
    unschedulable_since: float | None = None  # since when it has also bound no other
    refused_on: frozenset[str] = frozenset()  # the nodes to which such pods are pinned
    lost: frozenset[str] = frozenset()  # nodes with some of these pods that muster has given up on
    lost_roles: frozenset[str] = frozenset()  # of the pods on those nodes
    startup: Startup = Startup()
    ungated: Counts = {}  # the live ones that are past muster's gate
    any_ungated_staying: bool = False

    @property
    def total(self) -> int:
        return sum(self.live.values())


class Observed(Struct, frozen=True):
    workload: WorkloadInfo | None
    job: JobInfo | None = None
    pods: PodSummary = PodSummary()
    # What the scheduler has decided:
    assumed_admission: Admission | None = None
    eviction: Eviction | None = None
    reason: WaitReason | None = None
    start_estimate: StartEstimate | None = None  # None if it has not been worked out yet
    unbound_nodes: frozenset[str] = frozenset()  # assigned nodes that still lack their pod
    lost_nodes: frozenset[str] | None = None  # see `Scheduler.lost_nodes`
    # A ResourceQuota, or a refusal by the API server, is in the way of its missing pods.
    create_refusal: WaitReason | None = None
    unwritable: WaitReason | None = None  # muster's writes to the job itself keep being refused
    undercharged: bool = False  # its real pods are larger than its quota has room for
    scale_up_deadline: tuple[float, Eviction] | None = None  # while it waits for new nodes
    failed_dependency: str = ""  # in words
    awaited: bool = False  # another job depends on it, and has yet to start
    checks: tuple[Check, ...] | None = None  # see `checks.required`
