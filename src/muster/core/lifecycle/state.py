"""What is remembered of a job's life, and what is seen of its pods."""

from collections.abc import Mapping
from enum import Enum, auto
from typing import NamedTuple

from msgspec import Struct

from muster.core.lifecycle.policy import Action
from muster.core.model.admission import Eviction


class Seat(NamedTuple):
    """A pod's place in its gang. One pod after another may take it."""

    role: str
    rank: int


Seats = frozenset[Seat]


class Blame(Enum):
    """Whose fault something is. The values are stored."""

    MACHINE = "Machine"
    PROGRAM = "Program"
    MANIFEST = "Manifest"
    NOBODY = "Nobody"


class Trouble(Struct, frozen=True):
    blame: Blame
    text: str
    of_node: bool = False  # the node would likely do the same to the next pod


class Stage(Enum):
    PENDING = auto()
    RUNNING = auto()
    SUCCEEDED = auto()
    FAILED = auto()


class Member(Struct, frozen=True):
    """A pod."""

    name: str
    attempt: int
    stage: Stage
    created_at: float = 0.0
    node: str = ""
    ready: bool = False
    live: bool = True
    deleting: bool = False  # it was told to go before it had ended
    unschedulable: bool = False
    misplaced: bool = False  # the plan has lost the seat that it was meant for
    silent_since: float | None = None  # when its node stopped being ready
    trouble: Trouble | None = None
    exit_code: int | None = None
    ended_at: float | None = None  # when its containers did, for good; its stage lags by seconds
    crashes: int = 0


Members = Mapping[Seat, Member]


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
    blame: Blame
    cause: str
    action: str  # what muster did, in words
    exit_code: int | None = None
    of_node: bool = False
    role: str = ""


class Timer(Struct, frozen=True):
    due: float
    seats: Seats  # of one role
    action: Action
    trouble: Trouble
    until_running: bool  # it is called off for a seat when a pod runs there


class Doubt(Struct, frozen=True):
    """A program failed. If a peer's machine turns out to be dead, that was the real cause."""

    until: float
    retries: int  # before the failure


class Stall(Struct, frozen=True):
    """A pause in asking for what the API server has refused."""

    roles: frozenset[str]
    until: float
    pause: int
    over: bool = False  # it is remembered, so that the next is longer


class Tally(Struct, frozen=True):
    """A role's pods that have not ended."""

    pending: int = 0
    running: int = 0
    ready: int = 0
    terminating: int = 0


class Order(Struct, frozen=True):
    """An action that a user has asked for."""

    uid: str
    action: Action


class Life(Struct, frozen=True):
    phase: Phase = Phase.PENDING
    ending: Ending | None = None
    message: str = ""  # why it is ending or restarting, or what keeps its pods from starting
    started: bool = False  # it is admitted, and may make pods
    attempt: int = 0  # goes up at every start and restart
    retries: int = 0
    disruptions: int = 0

    # A seat is in at most one of the first three.
    taken: Seats = frozenset()
    succeeded: Seats = frozenset()
    failed: Seats = frozenset()
    doomed: Seats = frozenset()  # whatever pod is in one of these must go

    interrupted: Seats = frozenset()  # of those, the ones that were at work when it was evicted
    broken_in: int = 0  # the attempt in which a machine took one of its pods, until it is whole
    pardoned: int = 0  # restarts in place that came before it was last made whole
    outlasted: int = 0  # of its disruptions, those after which it has had a steady run
    strayed_in: int = 0  # the last attempt to leave a pod on a silent node, where it may live on
    fenced_in: int = 0  # `strayed_in`, as it was when the job last had no pod at work
    shape: str = ""  # what its pods were made for
    doubt: Doubt | None = None
    refund: Doubt | None = None  # the same, where only a part was restarted and its peers ran on
    timers: tuple[Timer, ...] = ()
    not_before: float = 0.0  # no pod is made until then
    stall: Stall | None = None
    setback: Eviction | None = None  # it cannot start whole, and wants its admission taken back
    fixtures: str = ""  # names the set of Services and the like that is known to be in place
    last_order: str = ""

    started_at: float | None = None
    ended_at: float | None = None
    history: tuple[Incident, ...] = ()
    tallies: Mapping[str, Tally] = {}

    @property
    def filled(self) -> Seats:
        return self.taken | self.succeeded | self.failed

    def count(self, seats: Seats, role: str) -> int:
        return sum(seat.role == role for seat in seats)
