"""Restart policies and `runPolicy`, as data for the one life cycle."""

from collections.abc import Sequence

from muster.core.lifecycle.policy import Action, Cleanup, Goal, Policy, RoleRules, Rules, Trigger
from muster.integrations.kubeflow.spec import Role, RunPolicy

LINGER = 600.0  # seconds after a success for the other ranks to save what they have, and end
_FAILED, _DISRUPTED = frozenset({Trigger.FAILED}), frozenset({Trigger.DISRUPTED})
_KILLED = frozenset({None, *range(128, 256)})
_CLEANUPS = {"None": Cleanup.NONE, "All": Cleanup.ALL}


def role_rules(role: Role, minimum: int, restart: Action, give_up: Action) -> RoleRules:
    """A machine's fault restarts it whatever its policy, which is about its program."""
    on_failure = {
        "Never": [Policy(give_up, _FAILED)],
        "ExitCode": [Policy(restart, exit_codes=_KILLED), Policy(give_up, _FAILED)],
    }.get(role.restart_policy, [Policy(restart, _FAILED)])
    policies = (Policy(restart, _DISRUPTED), *on_failure)
    return RoleRules(role.name, role.replicas, minimum, policies, role.container)


def job_rules(roles: Sequence[RoleRules], run: RunPolicy, goal: Goal, *, coupled: bool) -> Rules:
    limit = run.backoff_limit
    return Rules(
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
