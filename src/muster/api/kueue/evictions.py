"""How the reason for an eviction is written in a Workload's conditions."""

from collections.abc import Iterable

from muster.api.k8s.conditions import Condition, true_condition
from muster.core.model.admission import PREEMPTIONS, EvictionReason

# For a preemption this is the reason of the `Preempted` condition, and otherwise of `Evicted`.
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
    EvictionReason.REQUEUED: "RequeuedAtTimeLimit",
    EvictionReason.CHANGED: "OutOfSync",
    EvictionReason.UNBOUND: "PlacementTimeout",
    EvictionReason.NODE_LOST: "NodeFailures",
    EvictionReason.REFUSED: "PodsRefused",
    EvictionReason.NO_NEW_NODES: "NoNewNodes",
    EvictionReason.BETTER_FLAVOR: "FlavorMigration",
    EvictionReason.CHECK_RETRY: "AdmissionCheck",
    EvictionReason.REJECTED: "DeactivatedDueToAdmissionCheck",
    EvictionReason.CHECK_TIMEOUT: "AdmissionCheckTimeout",
    EvictionReason.NO_ROOM: "NoNodesAfterAdmissionChecks",
    EvictionReason.OTHER: "Evicted",
}
EVICTION_REASONS = {text: reason for reason, text in CONDITION_REASONS.items()}


def evicted_reason(reason: EvictionReason) -> str:
    return "Preempted" if reason in PREEMPTIONS else CONDITION_REASONS[reason]


def counted_as(reason: EvictionReason) -> tuple[str, str]:
    """The reason and underlying cause under which statistics and metrics count an eviction."""
    counted, _, underlying = evicted_reason(reason).partition("DueTo")
    return counted, underlying


def read_eviction_reason(evicted: Condition, conditions: Iterable[Condition]) -> EvictionReason:
    preempted = true_condition(conditions, "Preempted") if evicted.reason == "Preempted" else None
    return EVICTION_REASONS.get((preempted or evicted).reason, EvictionReason.OTHER)
