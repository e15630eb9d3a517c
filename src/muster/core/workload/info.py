"""A Workload as the core sees it: all that muster remembers of a gang across a restart."""

from enum import Enum, auto

from msgspec import Struct

from muster.core.model.admission import Admission, EvictionReason
from muster.core.model.checks import Answers
from muster.core.model.gang import Counts, Gang
from muster.core.model.node_pools import ScaleUpRefusal
from muster.core.model.topology import Path
from muster.core.model.wait_reason import WaitCode, WaitReason


class Owner(Enum):
    """Who starts and stops the gang's pods."""

    JOB = auto()  # muster, through a job of a kind that it knows
    DELETED = auto()  # the job is gone, and its pods are being removed
    ORPHANED = auto()  # the job is gone, and has left its pods running
    FOREIGN = auto()  # some other controller
    NONE = auto()  # the Workload has no owner
    ADOPTED = auto()  # nobody: the Workload only charges a pod that no gate held

    @property
    def gone(self) -> bool:
        return self in (Owner.DELETED, Owner.ORPHANED)


class Readiness(Enum):
    STARTING = auto()
    READY = auto()
    RECOVERING = auto()


class Outcome(Enum):
    SUCCEEDED = auto()
    FAILED = auto()
    ABANDONED = auto()  # its job is gone


class StartEstimate(Struct, frozen=True):
    """When a waiting gang is expected to start, and whether it has a reservation."""

    start: float | None = None
    reserved: bool = False
    is_lower_bound: bool = False  # more gangs may be ahead of it than were counted
    domains: str = ""  # those that are reserved, in words, if it asks for a level
    paths: tuple[Path, ...] = ()  # of the first of those domains


class WorkloadInfo(Struct, frozen=True):
    gang: Gang  # as it is now: without the pods that it no longer needs
    owner: Owner = Owner.JOB
    active: bool = True  # False while on hold
    invalid_reason: WaitReason | None = None  # why it cannot be admitted as written
    quarantined: bool = False  # for now it gets no more than it has; `invalid_reason` says why
    time_limit: int | None = None
    original_counts: Counts | None = None  # as in its spec, if it has since given some pods back

    admission: Admission | None = None
    admitted_at: float = 0.0
    checkpoint_at: float = 0.0
    readiness: Readiness = Readiness.STARTING
    readiness_since: float = 0.0
    awaits_replacements: bool = False
    missing_claim: str = ""  # why one of its pods cannot have its claims, if so
    claims_grew: bool = False  # its pods claim more devices than its admission is for
    evicted: EvictionReason | None = None  # since it was last admitted
    evicted_at: float = 0.0
    eviction_message: str = ""
    finished: bool = False

    # The quota that it holds until it is admitted. Meanwhile `admission` is None: it has no pods.
    reserved_quota: Admission | None = None
    reserved_at: float = 0.0
    checks: Answers = Answers()
    is_stripped: bool = False  # it is admitted, and a check's controller has erased muster's fields

    time_used: int = 0  # in earlier admissions
    timeouts: int = 0  # how often its pods failed to become ready
    requeues_left: int = 0  # how often it may yet go back in line at its time limit
    withdrawals: int = 0  # how often in a row it could not be started whole
    scale_up_refusal: ScaleUpRefusal | None = None
    not_before: float | None = None
    awaits_requeue: bool = False  # it was not put back in line after its eviction
    reason: WaitReason | None = None
    explained_at: float = 0.0
    start_estimate: StartEstimate = StartEstimate()

    has_finalizer: bool = True  # which keeps the Workload for as long as pods live
    deleting: bool = False

    @property
    def charged(self) -> bool:
        return self.admission is not None and not self.finished

    @property
    def is_leaving(self) -> bool:
        return bool(self.evicted) or self.deleting or self.owner is Owner.DELETED

    @property
    def waits_since(self) -> float:
        return max(self.gang.queued_at, self.evicted_at)

    @property
    def pending(self) -> bool:
        over = self.finished or self.deleting or self.owner.gone or self.owner is Owner.ADOPTED
        return self.active and not (self.admission or self.reserved_quota or over)

    @property
    def is_blocked(self) -> bool:
        """Whether it stays out of line until somebody else acts."""
        code = self.invalid_reason and self.invalid_reason.code
        is_stopped = code in (WaitCode.GATED, WaitCode.REFUSED) or bool(code and code.is_permanent)
        return self.quarantined or is_stopped

    @property
    def own_hold(self) -> WaitReason | None:
        """Why its job has put it on hold, if `muster resume` cannot end that."""
        reason = self.invalid_reason
        return reason if reason and reason.code is WaitCode.HELD else None

    @property
    def out_of_time_at(self) -> float | None:
        limit = self.time_limit
        return None if limit is None else self.admitted_at + limit - self.time_used

    @property
    def is_queued(self) -> bool:
        is_kept_out = self.invalid_reason or self.not_before is not None or self.checks.any_against
        return self.pending and not is_kept_out
