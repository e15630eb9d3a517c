"""Roles that wait for pods which have failed for good."""

from collections import Counter

from muster.core.lifecycle.policy import RoleRules, Rules
from muster.core.lifecycle.state import Life


def stranded(life: Life, rules: Rules) -> Counter[str]:
    """How many of each role's seats can never be filled."""
    lost = Counter[str]()
    if not (life.failed and any(role.after for role in rules.roles)):
        return lost
    filled = Counter(seat.role for seat in life.filled)
    empty = Counter({role.name: role.replicas for role in rules.roles}) - filled
    hopeful = empty + Counter(seat.role for seat in life.taken | life.succeeded)
    # One stranded role may strand the next, so this goes on until no more are found.
    while True:
        found = Counter({r.name: empty[r.name] for r in rules.roles if _in_vain(r, hopeful - lost)})
        if found == lost:
            return +lost
        lost = found


def _in_vain(role: RoleRules, hopeful: Counter[str]) -> bool:
    missed = [
        (hopeful[goal.role] if goal.role else hopeful.total()) < goal.count for goal in role.after
    ]
    return bool(missed) and (all if role.after_any else any)(missed)
