"""Translating a Volcano Job's policies and minimums into a `JobPolicy`."""

from collections import Counter
from collections.abc import Iterator, Mapping

from muster.api.k8s.duration import parse_duration
from muster.core.lifecycle.policy import (
    MOST_PODS,
    Action,
    JobPolicy,
    PodThreshold,
    RolePolicy,
    Rule,
    Trigger,
)
from muster.integrations.volcano.job.spec import DEFAULT_RETRIES, Policies, Task
from muster.integrations.volcano.job.tasks import Tasks

ACTIONS = {
    "RestartJob": Action.RESTART_JOB,
    "RestartTask": Action.RESTART_ROLE,
    "RestartPartition": Action.RESTART_PARTITION,
    "RestartPod": Action.RESTART_POD,
    "CompleteJob": Action.COMPLETE,
    "TerminateJob": Action.TERMINATE,
    "AbortJob": Action.ABORT,
    "ResumeJob": Action.RESUME,
}
_TRIGGERS = {
    "*": tuple(Trigger),
    "PodFailed": (Trigger.FAILED,),
    "PodEvicted": (Trigger.DISRUPTED,),
    "PodPending": (Trigger.PENDING,),
    "TaskCompleted": (Trigger.ROLE_COMPLETED,),
    "TaskFailed": (Trigger.CRASHED,),
    "Unknown": (Trigger.SPLIT,),
    "JobUpdated": (),
}


def read_policy(tasks: Tasks) -> JobPolicy:
    spec, minimums = tasks.spec, _role_minimums(tasks)
    enough = (PodThreshold(spec.min_success),) if spec.min_success else ()
    succeeds_finally_at = [*enough, PodThreshold(tasks.minimum)]
    if tasks.minimum >= sum(tasks.minimums.values()):
        succeeds_finally_at += [PodThreshold(count, task) for task, count in tasks.minimums.items()]
    return JobPolicy(
        tuple(_role(tasks, task, minimums[task.name]) for task in tasks.tasks),
        _rules(spec.policies, "spec.policies"),
        succeeds_early_at=enough,
        succeeds_finally_at=tuple(succeeds_finally_at),
        retry_limit=spec.max_retry or DEFAULT_RETRIES,
        keep_for=spec.ttl_seconds_after_finished,
    )


def ignored_policies(tasks: Tasks) -> Iterator[str]:
    """The parts of policies that are accepted, and can never have an effect."""
    lists = {f"spec.tasks[{n}].policies": task.policies for n, task in enumerate(tasks.tasks)}
    for path, policies in {"spec.policies": tasks.spec.policies, **lists}.items():
        for index, policy in enumerate(policies):
            if policy.action == "ResumeJob":
                yield f"{path}[{index}] (ResumeJob)"
            if "JobUpdated" in policy.all_events():
                yield f"{path}[{index}] (JobUpdated)"
            if "PodPending" in policy.all_events() and not policy.timeout:
                yield f"{path}[{index}] (PodPending with no timeout)"


def _role_minimums(tasks: Tasks) -> Mapping[str, int]:
    """Divide the job's `minAvailable` among its tasks.

    Tasks take turns, a pod at a time: first up to their own minimums, and then beyond. So a lone
    master is in the gang wherever it is listed. A task that depends on another gets no turn until
    that one has its minimum.
    """
    depths, size = tasks.depths(), max(tasks.minimum, 1)
    if size == sum(tasks.minimums.values()):
        return tasks.minimums
    turns = sorted(
        (rank >= tasks.minimums[task.name], depths[task.name], rank, position)
        for position, task in enumerate(tasks.tasks)
        for rank in range(min(task.replicas, size, MOST_PODS))
    )
    return Counter(tasks.tasks[position].name for *_, position in turns[:size])


def _role(tasks: Tasks, task: Task, minimum: int) -> RolePolicy:
    after, parts = task.depends_on, task.partition_policy
    awaited = after.name if after else ()
    return RolePolicy(
        task.name,
        task.replicas,
        minimum,
        _rules(task.policies, f"task {task.name}: policies"),
        crash_limit=task.max_retry or DEFAULT_RETRIES,
        partition=parts.partition_size if parts else None,
        after=tuple(PodThreshold(tasks.minimums[name], name) for name in awaited),
        after_any=bool(after and after.iteration == "any"),
    )


def _rules(policies: Policies, path: str) -> tuple[Rule, ...]:
    return tuple(
        Rule(
            ACTIONS[policy.action],
            frozenset(trigger for event in policy.all_events() for trigger in _TRIGGERS[event]),
            () if policy.exit_code is None else (policy.exit_code,),
            parse_duration(policy.timeout or "0", f"{path}[{index}].timeout"),
        )
        for index, policy in enumerate(policies)
    )
