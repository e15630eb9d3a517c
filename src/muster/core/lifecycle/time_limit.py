"""A managed job near its time limit: when it is signalled, and when its time is up."""

from msgspec.structs import replace

from muster.core.lifecycle import events
from muster.core.lifecycle.policy import JobPolicy
from muster.core.lifecycle.state import JobState, PodPhase, PodStates
from muster.core.workload.info import WorkloadInfo

REPORTED_WITHIN = 15.0  # seconds after the limit, for a kubelet to report an end from before it


def as_admitted(
    policy: JobPolicy, state: JobState, info: WorkloadInfo, lead: int | None
) -> JobPolicy:
    """The policy for the present admission. `lead` is the seconds from the signal to the limit."""
    limits = [] if info.out_of_time_at is None else [info.out_of_time_at]
    if policy.time_limit is not None and state.started_at is not None:
        limits.append(state.started_at + policy.time_limit)
    signal_at = int(min(limits)) - lead if lead and limits else None
    return replace(policy, signal_at=signal_at, requeues=info.requeues_left > 0)


def is_leaving_on_signal(state: JobState, policy: JobPolicy, pods: PodStates) -> bool:
    """Whether its programs have begun to fail, and none did before the signal.

    That is their answer to the signal, and no fault. The other ranks keep their time to save.
    """
    if policy.signal_at is None:
        return False
    failed = (
        each for each in events.present(state, pods).values() if each.phase is PodPhase.FAILED
    )
    return min((each.ended_at or 0 for each in failed), default=0) >= policy.signal_at


def is_up(state: JobState, policy: JobPolicy, pods: PodStates, now: float) -> bool:
    since, limit = state.started_at, policy.time_limit
    if limit is not None and since is not None and now >= since + limit:
        return True
    if not is_leaving_on_signal(state, policy, pods):
        return False
    servers = {role.name for role in policy.roles if role.serves}
    return not any(p.live for r, p in events.present(state, pods).items() if r.role not in servers)
