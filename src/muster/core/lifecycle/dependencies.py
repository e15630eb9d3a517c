"""Roles that wait for pods which have failed for good."""

from collections import Counter

from muster.core.lifecycle.policy import JobPolicy, RolePolicy
from muster.core.lifecycle.state import JobState


def unstartable(state: JobState, policy: JobPolicy) -> Counter[str]:
    """How many of each role's replicas can never be created."""
    lost = Counter[str]()
    if not (state.failed and any(role.after for role in policy.roles)):
        return lost
    created = Counter(replica.role for replica in state.created)
    uncreated = Counter({role.name: role.replicas for role in policy.roles}) - created
    may_succeed = uncreated + Counter(replica.role for replica in state.active | state.succeeded)
    # A role that cannot start may keep the next from starting, so repeat until nothing is added.
    while True:
        blocked = (role.name for role in policy.roles if _cannot_start(role, may_succeed - lost))
        found = Counter({name: uncreated[name] for name in blocked})
        if found == lost:
            return +lost
        lost = found


def _cannot_start(role: RolePolicy, may_succeed: Counter[str]) -> bool:
    missed = [
        (may_succeed[threshold.role] if threshold.role else may_succeed.total()) < threshold.count
        for threshold in role.after
    ]
    return bool(missed) and (all if role.after_any else any)(missed)
