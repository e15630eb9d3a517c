"""How the causes of an eviction are spelled in a Workload's conditions."""

from collections.abc import Iterable

from muster.api.k8s.conditions import Condition, true_condition
from muster.core.model.admission import PREEMPTIONS, EvictionReason

# The reason of the `Preempted` condition for a preemption, and else that of `Evicted`.
CONDITION_REASONS = {
    EvictionReason.PRIORITY: "InClusterQueue",
    EvictionReason.RECLAIM: "InCohortReclamation",
    EvictionReason.BORROWER: "InCohortReclaimWhileBorrowing",
    EvictionReason.FAIR_SHARE: "InCohortFairSharing",
    EvictionReason.NOT_READY: "PodsReadyTimeout",
    EvictionReason.NEVER_READY: "DeactivatedDueToRequeuingLimitExceeded",
    EvictionReason.QUEUE_STOPPED: "ClusterQueueStopped",
    EvictionReason.LOCAL_QUEUE_STOPPED: "LocalQueueStopped",
    EvictionReason.HELD: "Deactivated",
    EvictionReason.OUT_OF_TIME: "DeactivatedDueToMaximumExecutionTimeExceeded",
    EvictionReason.CHANGED: "OutOfSync",
    EvictionReason.UNBOUND: "PlacementTimeout",
    EvictionReason.NODE_LOST: "NodeFailures",
    EvictionReason.REFUSED: "PodsRefused",
    EvictionReason.OTHER: "Evicted",
}
EVICTION_REASONS = {spelling: cause for cause, spelling in CONDITION_REASONS.items()}


def evicted_reason(reason: EvictionReason) -> str:
    return "Preempted" if reason in PREEMPTIONS else CONDITION_REASONS[reason]


def counted_as(cause: EvictionReason) -> tuple[str, str]:
    """The reason and the underlying cause, in statistics and metrics."""
    reason, _, underlying = evicted_reason(cause).partition("DueTo")
    return reason, underlying


def read_eviction_reason(evicted: Condition, conditions: Iterable[Condition]) -> EvictionReason:
    preempted = true_condition(conditions, "Preempted") if evicted.reason == "Preempted" else None
    return EVICTION_REASONS.get((preempted or evicted).reason, EvictionReason.OTHER)
