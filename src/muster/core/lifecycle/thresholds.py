"""Whether enough of a job's pods have succeeded, for it to end or for a role to begin."""

from collections import Counter
from collections.abc import Iterable

from muster.core.lifecycle.policy import JobPolicy, PodThreshold, RolePolicy
from muster.core.lifecycle.state import JobState, ReplicaId, ReplicaIds


def met(threshold: PodThreshold, replicas: Iterable[ReplicaId]) -> bool:
    ours = (
        r for r in replicas if threshold.role in (None, r.role) and not (threshold.first and r.rank)
    )
    partitions = Counter((r.role, r.rank // threshold.partition) for r in ours)
    return sum(pods >= threshold.of_each for pods in partitions.values()) >= threshold.count


def has_succeeded(state: JobState, policy: JobPolicy) -> bool:
    """Whether the job need not wait for its other pods."""
    if policy.succeeds_with_all and all(met(t, state.succeeded) for t in policy.succeeds_with_all):
        return True
    return any(met(threshold, state.succeeded) for threshold in policy.succeeds_early_at)


def is_due(role: RolePolicy, state: JobState) -> bool:
    """Whether the steps that come before this role have succeeded."""
    return all(met(threshold, state.succeeded) for threshold in role.after_success)


def finished_roles(state: JobState, policy: JobPolicy) -> set[str]:
    succeeded = Counter(replica.role for replica in state.succeeded)
    return {role.name for role in policy.roles if succeeded[role.name] >= role.replicas}


def work_that_stands(state: JobState, policy: JobPolicy) -> ReplicaIds:
    """The pods that have succeeded, and do not run again when the others are stopped."""
    if not policy.coupled:
        return state.succeeded
    kept = finished_roles(state, policy) if policy.keeps_finished_roles else ()
    return frozenset(each for each in state.succeeded if each.role in kept)
