"""How the causes of an eviction are spelled in a Workload's conditions."""

from collections.abc import Iterable

from muster.api.k8s.conditions import Condition, holding
from muster.core.model.admission import PREEMPTIONS, Cause

# The reason of the `Preempted` condition for a preemption, and else that of `Evicted`.
SPELLINGS = {
    Cause.PRIORITY: "InClusterQueue",
    Cause.RECLAIM: "InCohortReclamation",
    Cause.BORROWER: "InCohortReclaimWhileBorrowing",
    Cause.FAIR_SHARE: "InCohortFairSharing",
    Cause.NOT_READY: "PodsReadyTimeout",
    Cause.NEVER_READY: "DeactivatedDueToRequeuingLimitExceeded",
    Cause.QUEUE_STOPPED: "ClusterQueueStopped",
    Cause.LOCAL_QUEUE_STOPPED: "LocalQueueStopped",
    Cause.HELD: "Deactivated",
    Cause.OUT_OF_TIME: "DeactivatedDueToMaximumExecutionTimeExceeded",
    Cause.CHANGED: "OutOfSync",
    Cause.UNBOUND: "PlacementTimeout",
    Cause.STRANDED: "NodeFailures",
    Cause.REFUSED: "PodsRefused",
    Cause.OTHER: "Evicted",
}
CAUSES = {spelling: cause for cause, spelling in SPELLINGS.items()}


def evicted_reason(cause: Cause) -> str:
    return "Preempted" if cause in PREEMPTIONS else SPELLINGS[cause]


def counted_as(cause: Cause) -> tuple[str, str]:
    """The reason and the underlying cause, in statistics and metrics."""
    reason, _, underlying = evicted_reason(cause).partition("DueTo")
    return reason, underlying


def read_cause(evicted: Condition, conditions: Iterable[Condition]) -> Cause:
    preempted = holding(conditions, "Preempted") if evicted.reason == "Preempted" else None
    return CAUSES.get((preempted or evicted).reason, Cause.OTHER)
