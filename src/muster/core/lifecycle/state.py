"""What is stored about a managed job, and what is seen of its pods."""

from collections.abc import Mapping
from enum import Enum, auto
from typing import NamedTuple

from msgspec import Struct

from muster.core.lifecycle.policy import Action
from muster.core.model.admission import Eviction
from muster.core.model.blame import Evidence
from muster.core.model.causes import Cause


class ReplicaId(NamedTuple):
    """A position in a role. One pod after another may take it."""

    role: str
    rank: int


ReplicaIds = frozenset[ReplicaId]


class FaultKind(Enum):
    """Whose fault something is. The values are stored."""

    MACHINE = "Machine"
    PROGRAM = "Program"
    MANIFEST = "Manifest"
    NOBODY = "Nobody"


_USUAL_CAUSES = {
    FaultKind.MACHINE: Cause.LOST_NODE,
    FaultKind.PROGRAM: Cause.CRASHED,
    FaultKind.MANIFEST: Cause.CANNOT_START,
    FaultKind.NOBODY: Cause.RESTARTED,
}


def usual_cause(kind: FaultKind) -> Cause:
    return _USUAL_CAUSES[kind]


class Fault(Struct, frozen=True):
    kind: FaultKind
    text: str
    of_node: bool = False  # the node would likely do the same to the next pod
    cause: Cause | None = None  # if it is not the usual one of its kind
    container: str = ""  # the one that failed, if one did
    run: int = 0  # how often that container had been restarted by then


class Restarts(Struct, frozen=True):
    """Of the container that a pod's kubelet has restarted most."""

    count: int = 0
    last_run: float = 0.0  # seconds, of the last run that has ended
    is_down: bool = False  # it has ended again, and is yet to be restarted


class PodPhase(Enum):
    PENDING = auto()
    RUNNING = auto()
    SUCCEEDED = auto()
    FAILED = auto()


class PodState(Struct, frozen=True):
    """What the state machine sees of one pod."""

    name: str
    attempt: int
    phase: PodPhase
    created_at: float = 0.0
    node: str = ""
    ready: bool = False
    live: bool = True
    deleting: bool = False  # it was deleted before it had ended
    unschedulable: bool = False
    misplaced: bool = False  # the node that it was pinned to is no longer assigned
    node_not_ready_since: float | None = None  # when its node stopped being ready
    fault: Fault | None = None
    exit_code: int | None = None
    ended_at: float | None = None  # when its containers ended for good; `phase` lags by seconds
    crashes: int = 0
    killed_worker: bool = False  # it failed because a signal killed a process that it launched
    cannot_wait: bool = False  # the init container that muster added to it cannot start
    last_step: float = 0.0  # when one of its containers was started, or an init container ended
    restarts: Restarts = Restarts()
    version: int = 0  # its resourceVersion
    raised_at: float | None = None  # see `Evidence`
    exit_codes: Mapping[str, int] = {}  # of a pod that has failed, by container

    @property
    def evidence(self) -> Evidence:
        return Evidence(self.ended_at or 0.0, self.exit_code, self.version, self.raised_at)

    @property
    def waits_since(self) -> float:
        """A fault that shows only after a long init container has not lasted since its creation."""
        return max(self.created_at, self.last_step)


PodStates = Mapping[ReplicaId, PodState]


class Phase(Enum):
    """The values are stored."""

    PENDING = "Pending"
    RUNNING = "Running"
    RESTARTING = "Restarting"
    ENDING = "Ending"
    ENDED = "Ended"


class Ending(Enum):
    """The values are stored."""

    COMPLETED = "Completed"
    FAILED = "Failed"
    TERMINATED = "Terminated"
    ABORTED = "Aborted"


class Incident(Struct, frozen=True):
    at: float
    pod: str
    node: str
    fault_kind: FaultKind
    cause: str
    action: str  # what muster did, in words
    exit_code: int | None = None
    of_node: bool = False
    role: str = ""
    rank: int = 0
    attempt: int = 0  # in which it happened
    attempt_cause: Cause | None = None  # `Fault.cause`
    container: str = ""
    run: int = 0


class Timer(Struct, frozen=True):
    due: float
    replicas: ReplicaIds  # of one role
    action: Action
    fault: Fault
    until_running: bool  # it is cancelled for a replica once that has a running pod


class UnconfirmedFailure(Struct, frozen=True):
    """A program failed. If a peer's machine turns out to be dead, that was the real cause."""

    until: float
    retries: int  # before the failure


class CreateBackoff(Struct, frozen=True):
    """A pause in creating pods that the API server has refused."""

    roles: frozenset[str]
    until: float
    pause: int
    over: bool = False  # an expired backoff is kept, so that the next is longer


class PodCounts(Struct, frozen=True):
    """A role's pods that have not ended."""

    pending: int = 0
    running: int = 0
    ready: int = 0
    terminating: int = 0
    ready_partitions: int = 0  # the unfinished ones that have all the pods that they run at once


class PartitionId(NamedTuple):
    role: str
    number: int


class PartitionState(Struct, frozen=True):
    """Of a partition that has a `PartitionPolicy`. The first two outlast its restarts."""

    restarts: int = 0  # those of this partition alone
    retries: int = 0  # those of them that used one of the job's retries
    failures: int = 0
    unconfirmed: UnconfirmedFailure | None = None  # its `retries` are the failures before
    excused_crashes: int = 0  # restarts in place from before the job was last whole again
    started_at: float | None = None  # only if it has a time limit


class UserCommand(Struct, frozen=True):
    """An action that a user has asked for."""

    uid: str
    action: Action


class JobState(Struct, frozen=True):
    phase: Phase = Phase.PENDING
    ending: Ending | None = None
    message: str = ""  # why it is ending or restarting, or what keeps its pods from starting
    started: bool = False  # it is admitted, and may create pods
    attempt: int = 0  # goes up at every start and restart
    retries: int = 0
    disruptions: int = 0

    # A replica is in at most one of the first three.
    active: ReplicaIds = frozenset()
    succeeded: ReplicaIds = frozenset()
    failed: ReplicaIds = frozenset()
    to_delete: ReplicaIds = frozenset()  # any pod of these replicas must be deleted

    # Of those, the ones that were active when the job was evicted or ran out of time.
    interrupted: ReplicaIds = frozenset()
    disrupted_in: int = 0  # the attempt in which a machine took a pod; 0 once the job is whole
    disrupted_until: float = 0.0  # it does not count as whole before then
    ignored_restarts: int = 0  # container restarts from before the job was last whole again
    past_disruptions: int = 0  # the disruptions that a steady run has followed
    excused_restarts: int = 0  # those of one container that are no part of a crash loop
    quick_retries: int = 0  # how many pods in a row have failed soon after they started
    quick_retry_in: int = 0  # the attempt that the last of those began
    left_pod_in: int = 0  # the last attempt that left a pod on a lost node, where it may live on
    fenced_in: int = 0  # `left_pod_in`, as it was when the job last had no active pod
    shape: str = ""  # the `JobPolicy.shape` that its pods were created for
    unconfirmed_failure: UnconfirmedFailure | None = None
    # The same, where only part of the job was restarted and its peers ran on.
    unconfirmed_retry: UnconfirmedFailure | None = None
    timers: tuple[Timer, ...] = ()
    not_before: float = 0.0  # no pod is created until then
    create_backoff: CreateBackoff | None = None
    # The job cannot start whole, and asks to be evicted.
    eviction_request: Eviction | None = None
    dependents: str = ""  # identifies the set of dependents that is known to exist
    last_command: str = ""
    skips_wait: bool = False  # a pod could not wait for its peer's name, so none is made to
    attempt_is_unused: bool = False  # it was evicted before its restart had a pod
    claimed_gpus: Mapping[str, int] = {}  # by role, what one pod's claims were admitted for

    cause: Cause | None = None  # of its ending; None if its pods' failures have to tell
    started_at: float | None = None
    reshaped_at: float | None = None  # when a change of `shape` last restarted it
    ended_at: float | None = None
    history: tuple[Incident, ...] = ()
    pod_counts: Mapping[str, PodCounts] = {}
    partitions: Mapping[PartitionId, PartitionState] = {}  # those to which anything has happened
    restarts: int = 0  # of the whole job, whoever's fault they were
    rule: str = ""  # the name of the one that last restarted the whole job, or ended it

    @property
    def created(self) -> ReplicaIds:
        return self.active | self.succeeded | self.failed

    @property
    def last_begun(self) -> int:
        """A restart's attempt begins with its first pod. An eviction before that uses no number."""
        awaits_pods = self.phase is Phase.RESTARTING and not self.created
        return max(self.attempt - (awaits_pods or self.attempt_is_unused), 0)

    def count(self, replicas: ReplicaIds, role: str) -> int:
        return sum(replica.role == role for replica in replicas)
