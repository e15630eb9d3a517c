"""Translating Kubeflow's restart policies and `runPolicy` into a `JobPolicy`."""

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

LINGER = 600.0  # seconds that the other ranks get to save and exit, after the job has succeeded
_FAILED, _DISRUPTED = frozenset({Trigger.FAILED}), frozenset({Trigger.DISRUPTED})
_KILLED = frozenset({None, *range(128, 256)})
_CLEANUPS = {"None": Cleanup.NONE, "All": Cleanup.ALL}


def role_policy(role: Role, minimum: int, restart: Action, give_up: Action) -> RolePolicy:
    """The restart policy covers only the program's faults. A machine's fault always restarts."""
    on_failure = {
        "Never": [Rule(give_up, _FAILED)],
        "ExitCode": [Rule(restart, exit_codes=_KILLED, killed_worker=True), Rule(give_up, _FAILED)],
    }.get(role.restart_policy, [Rule(restart, _FAILED)])
    rules = (Rule(restart, _DISRUPTED), *on_failure)
    return RolePolicy(role.name, role.replicas, minimum, rules, role.container)


def job_policy(
    roles: Sequence[RolePolicy], run: RunPolicy, goal: PodThreshold, *, coupled: bool
) -> JobPolicy:
    limit = run.backoff_limit
    return JobPolicy(
        tuple(roles),
        succeeds_early_at=(goal,),
        succeeds_finally_at=(goal,),
        retry_limit=None if limit is None else limit + 1,
        crash_limit=limit,
        shape=",".join(f"{role.name}={role.replicas}" for role in roles) if coupled else "",
        coupled=coupled,
        cleanup=_CLEANUPS.get(run.clean_pod_policy, Cleanup.LIVE),
        linger=0 if run.clean_pod_policy else LINGER,
        time_limit=run.active_deadline_seconds,
        keep_for=run.ttl_seconds_after_finished,
    )
