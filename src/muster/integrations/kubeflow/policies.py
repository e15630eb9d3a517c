"""Restart policies and `runPolicy`, as data for the one life cycle."""

from collections.abc import Sequence

from muster.core.lifecycle.policy import (
    Action,
    Cleanup,
    JobPolicy,
    PodThreshold,
    RolePolicy,
    Rule,
    Trigger,
)
from muster.integrations.kubeflow.spec import Role, RunPolicy

LINGER = 600.0  # seconds after a success for the other ranks to save what they have, and end
_FAILED, _DISRUPTED = frozenset({Trigger.FAILED}), frozenset({Trigger.DISRUPTED})
_KILLED = frozenset({None, *range(128, 256)})
_CLEANUPS = {"None": Cleanup.NONE, "All": Cleanup.ALL}


def role_policy(role: Role, minimum: int, restart: Action, give_up: Action) -> RolePolicy:
    """A machine's fault restarts it whatever its policy, which is about its program."""
    on_failure = {
        "Never": [Rule(give_up, _FAILED)],
        "ExitCode": [Rule(restart, exit_codes=_KILLED), Rule(give_up, _FAILED)],
    }.get(role.restart_policy, [Rule(restart, _FAILED)])
    policies = (Rule(restart, _DISRUPTED), *on_failure)
    return RolePolicy(role.name, role.replicas, minimum, policies, role.container)


def job_policy(
    roles: Sequence[RolePolicy], run: RunPolicy, goal: PodThreshold, *, coupled: bool
) -> JobPolicy:
    limit = run.backoff_limit
    return JobPolicy(
        tuple(roles),
        succeeds_at=(goal,),
        passes_with=(goal,),
        retry_limit=None if limit is None else limit + 1,
        crash_limit=limit,
        shape=",".join(f"{role.name}={role.replicas}" for role in roles) if coupled else "",
        coupled=coupled,
        cleanup=_CLEANUPS.get(run.clean_pod_policy, Cleanup.LIVE),
        linger=0 if run.clean_pod_policy else LINGER,
        time_limit=run.active_deadline_seconds,
        keep_for=run.ttl_seconds_after_finished,
    )
