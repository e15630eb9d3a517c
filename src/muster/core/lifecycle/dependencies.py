"""Roles that wait for pods which have failed for good."""

from collections import Counter

from muster.core.lifecycle.policy import JobPolicy, RolePolicy
from muster.core.lifecycle.state import JobState


def unstartable(state: JobState, policy: JobPolicy) -> Counter[str]:
    """How many of each role's seats can never be filled."""
    lost = Counter[str]()
    if not (state.failed and any(role.after for role in policy.roles)):
        return lost
    filled = Counter(replica.role for replica in state.created)
    empty = Counter({role.name: role.replicas for role in policy.roles}) - filled
    hopeful = empty + Counter(replica.role for replica in state.active | state.succeeded)
    # One stranded role may strand the next, so this goes on until no more are found.
    while True:
        found = Counter(
            {r.name: empty[r.name] for r in policy.roles if _cannot_start(r, hopeful - lost)}
        )
        if found == lost:
            return +lost
        lost = found


def _cannot_start(role: RolePolicy, hopeful: Counter[str]) -> bool:
    missed = [
        (hopeful[goal.role] if goal.role else hopeful.total()) < goal.count for goal in role.after
    ]
    return bool(missed) and (all if role.after_any else any)(missed)
