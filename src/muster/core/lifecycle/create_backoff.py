"""Backing off from creating pods that the API server refuses, for a job that has its minimum.

The job runs on, and tries again less and less often. A refusal may be brief, so the job keeps the
room for its missing pods during the first few tries.
"""

from collections import Counter
from collections.abc import Iterable

from msgspec.structs import replace

from muster.core.lifecycle.policy import JobPolicy
from muster.core.lifecycle.state import CreateBackoff, JobState, ReplicaId
from muster.core.model.gang import Counts

# In seconds:
FIRST_PAUSE = 1
LONGEST_PAUSE = 600
IDLE_PAUSE = 8  # from a pause this long on, the room for the missing pods is given back
FORGOTTEN_AFTER = 600


def has_its_minimum(state: JobState, policy: JobPolicy) -> bool:
    return bool(state.active) and not _lacking(state, policy)


def needed(state: JobState, policy: JobPolicy, missing: list[ReplicaId]) -> list[ReplicaId]:
    """The missing replicas that the job cannot run without. No backoff delays these."""
    lacking, replicas = _lacking(state, policy), []
    for replica in missing:
        if lacking[replica.role] > 0:
            lacking[replica.role] -= 1
            replicas.append(replica)
    return replicas if replicas or state.active else missing[:1]


def spare(state: JobState, missing: list[ReplicaId]) -> list[ReplicaId]:
    """The replicas to create next. All are of one role, so that a refusal delays no other role."""
    backed_off = backoff.roles if (backoff := current(state)) else frozenset()
    replicas = [replica for replica in missing if replica.role not in backed_off]
    return [replica for replica in replicas if replica.role == replicas[0].role]


def begin(state: JobState, roles: Iterable[str], now: float) -> JobState:
    if backoff := current(state):
        return replace(state, create_backoff=replace(backoff, roles=backoff.roles.union(roles)))
    pause = FIRST_PAUSE
    if state.create_backoff and now < state.create_backoff.until + FORGOTTEN_AFTER:
        pause = min(2 * state.create_backoff.pause, LONGEST_PAUSE)
    return replace(state, create_backoff=CreateBackoff(frozenset(roles), now + pause, pause))


def review(before: JobState, state: JobState, now: float) -> JobState:
    """A new pod shows that the refusals have ceased. A pod that has gone may have made room."""
    if state.create_backoff is None:
        return state
    if any(replica.role in state.create_backoff.roles for replica in state.active - before.active):
        return replace(state, create_backoff=None)
    if now >= state.create_backoff.until or before.active - state.active:
        return replace(state, create_backoff=replace(state.create_backoff, over=True))
    return state


def current(state: JobState) -> CreateBackoff | None:
    return state.create_backoff if state.create_backoff and not state.create_backoff.over else None


def count_limits(state: JobState) -> Counts | None:
    """For each role in a long backoff, the pods that it has. It is charged for no more."""
    if (backoff := current(state)) and backoff.pause >= IDLE_PAUSE:
        return {role: state.count(state.active, role) for role in backoff.roles}
    return None


def _lacking(state: JobState, policy: JobPolicy) -> Counter[str]:
    minimum = Counter({role.name: role.minimum for role in policy.roles})
    return minimum - Counter(replica.role for replica in state.created)
