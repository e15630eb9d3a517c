"""The spec of a Volcano Job, and the CRD rules that validate it."""

from typing import Annotated, Literal, get_args

from msgspec import Meta, field

from muster.api.k8s.meta import Json, Model
from muster.api.k8s.pod import Template
from muster.api.kueue.workload import MAX_POD_SETS, Count, Positive
from muster.api.network_topology import NetworkTopology
from muster.api.schema.crd import schema
from muster.core.lifecycle.policy import MOST_PODS
from muster.integrations.volcano.names import DEFAULT_QUEUE

DEFAULT_RETRIES = 3
LONGEST_NAME = 63

Event = Literal[
    "*",
    "PodFailed",
    "PodEvicted",
    "PodPending",
    "TaskCompleted",
    "TaskFailed",
    "Unknown",
    "JobUpdated",
]
Action = Literal[
    "RestartJob",
    "RestartTask",
    "RestartPartition",
    "RestartPod",
    "CompleteJob",
    "TerminateJob",
    "AbortJob",
    "ResumeJob",
]
# The API server estimates a CEL rule's cost from the bounds, so every field here has one.
Text = Annotated[str, Meta(max_length=253)]
TaskName = Annotated[
    str, Meta(max_length=LONGEST_NAME, pattern="^([a-z0-9]([-a-z0-9]*[a-z0-9])?)?$")
]


def _rules(*rules: tuple[str, str]) -> Meta:
    return schema(x_validations=[{"rule": rule, "message": message} for rule, message in rules])


def _fixed(name: str, view: str) -> tuple[str, str]:
    """A rule that a field cannot change. `view` is CEL for its value, with `{0}` for the spec."""
    return (
        f"{view.format('self')} == {view.format('oldSelf')}",
        f"{name} cannot change, unlike replicas, minAvailable and priorityClassName;"
        " delete the job and create it again",
    )


def _distinct(items: str, key: str, most: int) -> str:
    """CEL that is true if no two items have the same `key`.

    Comparing all pairs costs too much in a list longer than `most`, so `validation` checks those.
    """
    own = f"{items}[i].{key}"
    return (
        f"size({items}) > {most} || {list(range(most))}.all(i, i >= size({items}) || !has({own})"
        f" || {own} == '' || {items}.exists_one(u, has(u.{key}) && u.{key} == {own}))"
    )


class LifecyclePolicy(Model):
    RULES = (
        (
            "has(self.exitCode) != (has(self.event) || has(self.events) && size(self.events) > 0)",
            "a policy answers either events or an exitCode; give one of them",
        ),
        (
            "!has(self.exitCode) || self.exitCode != 0",
            "exitCode 0 is a success; use the event TaskCompleted",
        ),
    )

    action: Action
    event: Event | None = None
    events: Annotated[tuple[Event, ...], Meta(max_length=8)] = ()
    exit_code: int | None = None
    timeout: Text = ""

    def all_events(self) -> frozenset[Event]:
        return frozenset(filter(None, (self.event, *self.events)))


_ANSWERS = "(has(p.event) && p.event == e || has(p.events) && e in p.events)"
_POLICY_RULES = _rules(
    (
        f"{list(get_args(Event))}.all(e, size(self.filter(p, {_ANSWERS})) <= 1)",
        "two policies answer the same event; remove one",
    ),
    (
        f"!['*'].exists(e, self.exists(p, {_ANSWERS}))"
        f" || !{list(get_args(Event)[1:])}.exists(e, self.exists(p, {_ANSWERS}))",
        "'*' answers every event; remove it, or the other events",
    ),
    (
        "self.all(p, !has(p.exitCode) || self.exists_one(q, q.?exitCode.orValue(0) == p.exitCode))",
        "two policies answer the same exitCode; remove one",
    ),
)
Policies = tuple[LifecyclePolicy, ...]
# A job has room for a policy on every event and exit code. A task has less, because the cost of its
# rules is multiplied by the number of tasks.
JobPolicies = Annotated[Policies, Meta(max_length=8 + 255), _POLICY_RULES]
TaskPolicies = Annotated[Policies, Meta(max_length=32), _POLICY_RULES]


class DependsOn(Model):
    name: Annotated[tuple[TaskName, ...], Meta(max_length=MAX_POD_SETS)] = ()
    iteration: Literal["any", "all"] | None = None


class PartitionPolicy(Model):
    total_partitions: Positive
    partition_size: Positive
    min_partitions: Count = 0
    network_topology: NetworkTopology | None = None


class Task(Model):
    RULES = (
        (
            "self.?minAvailable.orValue(0) <= self.?replicas.orValue(0)",
            "minAvailable is above the task's replicas; lower it",
        ),
        (
            "!has(self.partitionPolicy) || self.?replicas.orValue(0)"
            " == self.partitionPolicy.totalPartitions * self.partitionPolicy.partitionSize",
            "replicas must be totalPartitions times partitionSize; change one of them",
        ),
    )

    name: TaskName = ""
    replicas: Count = 0
    min_available: Count | None = None
    template: Template = field(default_factory=Template)
    policies: TaskPolicies = ()
    max_retry: Count = 0
    depends_on: DependsOn | None = None
    partition_policy: PartitionPolicy | None = None


class Volume(Model):
    RULES = (
        (
            "has(self.volumeClaim) != (self.?volumeClaimName.orValue('') != '')",
            "give either volumeClaimName, of a claim that exists, or volumeClaim, for a new one",
        ),
    )

    mount_path: Annotated[str, Meta(max_length=1024, pattern="^[^:]+$")]
    volume_claim_name: Text = ""
    volume_claim: Json | None = None


_PODS = "self.tasks.map(t, t.?replicas.orValue(0)).sum()"
FIXED = (
    *("queue", "schedulerName", "maxRetry", "minSuccess", "ttlSecondsAfterFinished"),
    *("policies", "plugins", "volumes"),
)
FIXED_IN_TASKS = ("name", "template", "policies", "maxRetry", "dependsOn")


class JobSpec(Model):
    RULES = (
        (
            _distinct("self.tasks", "name", 64),
            "two tasks have the same name; rename one",
        ),
        (
            f"self.?minAvailable.orValue(0) <= {_PODS}",
            "minAvailable is above the replicas of all tasks together; lower it",
        ),
        (f"{_PODS} <= {MOST_PODS}", f"a gang may have {MOST_PODS} pods; lower its replicas"),
        *(_fixed(name, f"(has({{0}}.{name}) ? [{{0}}.{name}] : [])") for name in FIXED),
        *(
            _fixed(f"tasks[].{name}", f"{{0}}.tasks.map(t, has(t.{name}) ? [t.{name}] : [])")
            for name in FIXED_IN_TASKS
        ),
    )

    tasks: Annotated[tuple[Task, ...], Meta(min_length=1, max_length=MAX_POD_SETS)]
    queue: Text = DEFAULT_QUEUE
    scheduler_name: Text = "volcano"
    priority_class_name: Text = ""
    min_available: Count = 0
    min_success: Positive | None = None
    max_retry: Count = DEFAULT_RETRIES
    ttl_seconds_after_finished: Count | None = None
    running_estimate: str = ""
    network_topology: NetworkTopology | None = None
    policies: JobPolicies = ()
    plugins: Annotated[dict[str, tuple[str, ...]], Meta(max_length=16)] = field(
        default_factory=dict
    )
    volumes: Annotated[
        tuple[Volume, ...],
        Meta(max_length=256),
        _rules(
            (
                _distinct("self", "mountPath", 64),
                "two volumes have the same mountPath; change one",
            )
        ),
    ] = ()
