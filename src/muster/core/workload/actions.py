"""What can be done to a job or to its Workload. Each action is one write."""

import math

from msgspec import Struct

from muster.core.model.admission import Admission, Eviction
from muster.core.model.gang import Counts
from muster.core.model.wait_reason import WaitReason
from muster.core.workload.info import Outcome, Readiness, StartEstimate


class Wait(Struct, frozen=True):
    """Do nothing, until something changes or this time comes."""

    until: float = math.inf


class Start(Struct, frozen=True):
    """Let the job create its pods."""

    admission: Admission


class Stop(Struct, frozen=True):
    """Make the job remove its pods."""


class Reset(Struct, frozen=True):
    """Remove from a stopped job what its last admission put on it."""


class Fail(Struct, frozen=True):
    """End a job that has not started, because what it depends on has failed."""

    message: str


class DeletePods(Struct, frozen=True):
    """Delete the pods, because no job will."""


class CreateWorkload(Struct, frozen=True):
    """Create the job's Workload."""


class UpdateSpec(Struct, frozen=True):
    """Make the Workload ask for what the job now asks for."""

    reshape: bool = True  # its pods and queue too, not only fields such as the priority


class SetCounts(Struct, frozen=True):
    """Make the Workload of an elastic job ask for this many pods."""

    counts: Counts


class Deactivate(Struct, frozen=True):
    """Keep the job out of line until somebody resumes it."""


class RemoveFinalizer(Struct, frozen=True):
    """Let the Workload be deleted."""


class DeleteWorkload(Struct, frozen=True):
    """Delete the Workload."""


class SetChecks(Struct, frozen=True):
    """Make the Workload list these admission checks."""

    names: tuple[str, ...]


class RetryChecks(Struct, frozen=True):
    """Ask anew the checks that said `Retry` of a job without quota."""


class CheckGrowth(Struct, frozen=True):
    """Ask these checks whether a running job may have the pods that it now wants."""

    names: tuple[str, ...]


class ReserveQuota(Struct, frozen=True):
    """Charge the job, and ask these checks whether it may be admitted."""

    admission: Admission  # of quota alone
    checks: tuple[str, ...]
    reason: WaitReason | None


class Admit(Struct, frozen=True):
    admission: Admission


class Evict(Struct, frozen=True):
    eviction: Eviction


class Release(Struct, frozen=True):
    """Give back the quota of an evicted job whose pods are gone."""

    time_used: int
    timeouts: int = 0
    not_before: float | None = None
    withdrawals: int = 0


class Requeue(Struct, frozen=True):
    """Put the job back in line after a backoff or a hold."""


class Resize(Struct, frozen=True):
    """Charge for only this many pods from now on."""

    needs: Counts


class Finish(Struct, frozen=True):
    outcome: Outcome


class RecordAttempts(Struct, frozen=True):
    """Store a failure or a restart. Every other write of the status stores those too."""


class SetPodsReady(Struct, frozen=True):
    readiness: Readiness


class SetAwaitsReplacements(Struct, frozen=True):
    awaits: bool


class SetWaitReason(Struct, frozen=True):
    reason: WaitReason


class SetExpectedStart(Struct, frozen=True):
    estimate: StartEstimate


JobAction = Start | Stop | Reset | Fail
WorkloadAction = (
    CreateWorkload | UpdateSpec | SetCounts | Deactivate | RemoveFinalizer | DeleteWorkload
)
StatusAction = (
    Admit
    | ReserveQuota
    | SetChecks
    | RetryChecks
    | CheckGrowth
    | Evict
    | Release
    | Requeue
    | Resize
    | Finish
    | RecordAttempts
    | SetPodsReady
    | SetAwaitsReplacements
    | SetWaitReason
    | SetExpectedStart
)
Action = Wait | DeletePods | JobAction | WorkloadAction | StatusAction
