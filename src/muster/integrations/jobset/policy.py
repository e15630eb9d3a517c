"""Translating a JobSet's policies into a `JobPolicy`.

A replicated job is a role, and each of its Jobs is a partition of that role.
"""

from collections.abc import Iterator

from msgspec.structs import replace

from muster.core.lifecycle.policy import (
    Action,
    Budget,
    JobPolicy,
    PartitionPolicy,
    PodThreshold,
    RolePolicy,
    Rule,
    Trigger,
)
from muster.integrations.jobset.spec import (
    FailureReason,
    JobSetSpec,
    JobSpec,
    OnPodCondition,
    PodFailureRule,
    ReplicatedJob,
)

# The names of rules are the reasons of the conditions that they lead to.
FAILED_JOBS, FAIL_JOBSET = "FailedJobs", "FailJobSetFailurePolicyAction"
DISRUPTED = OnPodCondition("DisruptionTarget", "True")
_ACTIONS = {
    "FailJobSet": (Action.FAIL, Budget.NONE),
    "RestartJobSet": (Action.RESTART_JOB, Budget.RETRIES),
    "RestartJobSetAndIgnoreMaxRestarts": (Action.RESTART_JOB, Budget.NONE),
    "RestartJob": (Action.RESTART_PARTITION, Budget.RETRIES),
    "RestartJobAndIgnoreMaxRestarts": (Action.RESTART_PARTITION, Budget.NONE),
}
_FAILING_CODES = frozenset(range(1, 256))
_COUNT = Rule(Action.RESTART_POD, budget=Budget.FAILURES)
_IGNORE = Rule(Action.RESTART_POD, budget=Budget.NONE)


def read_policy(spec: JobSetSpec) -> JobPolicy:
    """For a spec that `validation.check` has passed."""
    targets, needs_all = spec.success_targets, spec.success_policy.operator == "All"
    sizes = (f"{r.name}={r.replicas}x{r.job.size}" for r in spec.replicated_jobs)
    return JobPolicy(
        tuple(_role(spec, position) for position in range(len(spec.replicated_jobs))),
        succeeds_early_at=()
        if needs_all
        else tuple(replace(_complete(r), count=1) for r in targets),
        succeeds_with_all=tuple(map(_complete, targets)) if needs_all else (),
        keeps_finished_roles=True,
        retry_limit=(spec.failure_policy.max_restarts if spec.failure_policy else 0) + 1,
        shape=",".join(sizes),
        keep_for=spec.ttl_seconds_after_finished,
    )


def _role(spec: JobSetSpec, position: int) -> RolePolicy:
    replicated = spec.replicated_jobs[position]
    job, earlier = replicated.job, spec.replicated_jobs[:position]
    awaited: dict[str, str] = {each.name: each.status for each in replicated.depends_on}
    if spec.starts_in_order:
        awaited = {each.name: "Ready" for each in [r for r in earlier if r.replicas][-1:]}
    ready = (r for r in earlier if awaited.get(r.name) == "Ready")
    return RolePolicy(
        replicated.name,
        replicated.replicas * job.size,
        replicated.replicas * job.at_once,
        tuple(_rules(spec, replicated)),
        partition=job.size,
        after=tuple(replace(_complete(r), of_each=r.job.at_once) for r in ready),
        after_success=tuple(_complete(r) for r in earlier if awaited.get(r.name) == "Complete"),
        each_partition=PartitionPolicy(
            job.at_once,
            job.failure_limit,
            max(job.failure_limit, 1) if job.restart_policy == "OnFailure" else None,
            job.active_deadline_seconds,
            job.shares_work,
        ),
    )


def _complete(replicated: ReplicatedJob) -> PodThreshold:
    size = replicated.job.size
    return PodThreshold(replicated.replicas, replicated.name, partition=size, of_each=size)


def _rules(spec: JobSetSpec, replicated: ReplicatedJob) -> Iterator[Rule]:
    job = replicated.job
    by_policy = _when_job_fails(spec, replicated, "PodFailurePolicy")
    by_limit = _when_job_fails(spec, replicated, "BackoffLimitExceeded")
    by_deadline = _when_job_fails(spec, replicated, "DeadlineExceeded")
    responses = {"FailJob": by_policy, "Ignore": _IGNORE}
    pod_spec = job.template.pod_spec()
    everyone = tuple(each.name for each in pod_spec.containers + pod_spec.init_containers)
    for rule in _pod_rules(job):
        if on := rule.on_exit_codes:
            codes = frozenset(on.values) if on.operator == "In" else _FAILING_CODES - {*on.values}
            containers = (on.container_name,) if on.container_name else everyone
            yield replace(
                responses.get(rule.action, _COUNT), exit_codes=codes, containers=containers
            )
    yield replace(_COUNT, triggers=frozenset({Trigger.FAILED}))
    yield replace(by_limit, triggers=frozenset({Trigger.PARTITION_FAILED}))
    yield replace(by_deadline, triggers=frozenset({Trigger.PARTITION_TIMED_OUT}))
    restart = _when_disrupted(job, by_policy, by_limit)
    yield Rule(restart, frozenset({Trigger.DISRUPTED}), name="PodDisrupted")


def _pod_rules(job: JobSpec) -> tuple[PodFailureRule, ...]:
    return job.pod_failure_policy.rules if job.pod_failure_policy else ()


def _when_job_fails(spec: JobSetSpec, replicated: ReplicatedJob, reason: FailureReason) -> Rule:
    if (policy := spec.failure_policy) is None:
        return Rule(Action.FAIL, name=FAILED_JOBS)
    for index, rule in enumerate(policy.rules):
        reasons, targets = rule.on_job_failure_reasons, rule.target_replicated_jobs
        if (reason in reasons or not reasons) and (replicated.name in targets or not targets):
            action, budget = _ACTIONS[rule.action]
            name = f"FailurePolicy_{rule.name or f'failurePolicyRule{index}'}"
            name = FAIL_JOBSET if action is Action.FAIL else name
            return Rule(action, budget=budget, precedence=index, name=name)
    return Rule(Action.RESTART_JOB, precedence=len(policy.rules), name="DefaultFailurePolicy")


def _when_disrupted(job: JobSpec, by_policy: Rule, by_limit: Rule) -> Action:
    """What JobSet would restart. Where it would give up, all that may depend on the lost pod."""
    stated = next((r.action for r in _pod_rules(job) if DISRUPTED in r.on_pod_conditions), "Count")
    if stated == "Ignore" or (stated == "Count" and job.failure_limit):
        return Action.RESTART_POD
    action = (by_policy if stated == "FailJob" else by_limit).action
    if not (job.is_indexed and job.at_once == job.size) and action is Action.FAIL:
        return Action.RESTART_POD  # these are no ranks of one program
    return Action.RESTART_JOB if action is Action.FAIL else action
