"""What is stored about a managed job, and what is seen of its pods."""

from collections.abc import Mapping
from enum import Enum, auto
from typing import NamedTuple

from msgspec import Struct

from muster.core.lifecycle.policy import Action
from muster.core.model.admission import Eviction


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


class Fault(Struct, frozen=True):
    kind: FaultKind
    text: str
    of_node: bool = False  # the node would likely do the same to the next pod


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

    # Of those, the ones that were active when the job was evicted.
    interrupted: ReplicaIds = frozenset()
    disrupted_in: int = 0  # the attempt in which a machine took a pod; 0 once the job is whole
    disrupted_until: float = 0.0  # it does not count as whole before then
    ignored_restarts: int = 0  # container restarts from before the job was last whole again
    past_disruptions: int = 0  # the disruptions that a steady run has followed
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

    started_at: float | None = None
    ended_at: float | None = None
    history: tuple[Incident, ...] = ()
    pod_counts: Mapping[str, PodCounts] = {}

    @property
    def created(self) -> ReplicaIds:
        return self.active | self.succeeded | self.failed

    def count(self, replicas: ReplicaIds, role: str) -> int:
        return sum(replica.role == role for replica in replicas)
