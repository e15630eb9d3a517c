"""Volcano's PodGroup.

A Job's PodGroup only displays the state of its Workload: nothing reads it. Those that others make
are read by `integrations/scheduler_groups`.
"""

from typing import Literal

import msgspec
from msgspec import field

from muster import keys
from muster.api.errors import BadField
from muster.api.k8s.conditions import Condition, Conditions
from muster.api.k8s.meta import Column, Json, Model, Object
from muster.api.k8s.quantity import Quantity, format_all
from muster.api.k8s.selectors import LabelSelector
from muster.api.kueue.workload import Count, Positive
from muster.api.network_topology import NetworkTopology
from muster.core.lifecycle.state import Ending, JobState, Phase
from muster.core.model.resources import ONE, PODS, Resources, total
from muster.core.workload.info import WorkloadInfo
from muster.integrations.volcano.job.job import Job
from muster.integrations.volcano.names import DEFAULT_QUEUE, bare_name, group_name

GroupPhase = Literal["Pending", "Inqueue", "Running", "Unknown", "Completed"]


class SubGroupPolicy(Model):
    name: str = ""
    sub_group_size: Positive = 1
    min_sub_groups: Count = 0
    label_selector: LabelSelector | None = None
    match_label_keys: tuple[str, ...] = ()
    network_topology: NetworkTopology | None = None


class PodGroupSpec(Model):
    min_member: int = 0
    min_task_member: dict[str, int] = field(default_factory=dict)
    min_resources: dict[str, Quantity] = field(default_factory=dict)
    queue: str = DEFAULT_QUEUE
    priority_class_name: str = ""
    network_topology: NetworkTopology | None = None
    sub_group_policy: tuple[SubGroupPolicy, ...] = ()

    def has_task_minimums(self) -> bool:
        """Volcano passes over `minTaskMember` if that adds up to more than `minMember`."""
        return sum(self.min_task_member.values()) <= self.min_member


class PodGroupStatus(Model):
    phase: GroupPhase | None = None
    conditions: tuple[Condition, ...] = ()
    running: int = 0
    succeeded: int = 0
    failed: int = 0


class PodGroup(Object):
    API_VERSION = "scheduling.volcano.sh/v1beta1"
    KIND = "PodGroup"
    PLURAL = "podgroups"
    VERSIONS = ("v1beta1",)
    SHORT_NAMES = ("pg", "podgroup-v1beta1")
    STATUS_APART = False
    COLUMNS = (
        Column("Status", ".status.phase"),
        Column("minMember", ".spec.minMember", "integer"),
        Column("Runnings", ".status.running", "integer"),
        Column("Age", ".metadata.creationTimestamp", "date"),
        Column("Queue", ".spec.queue", wide=True),
    )

    spec: PodGroupSpec = field(default_factory=PodGroupSpec)
    status: PodGroupStatus = field(default_factory=PodGroupStatus)

    @property
    def is_ours(self) -> bool:
        uid = self.metadata.labels.get(keys.JOB_UID)
        return bool(uid) and self.metadata.name.endswith(f"-{uid}")

    @property
    def is_anothers(self) -> bool:
        """Whether it is of no Volcano Job. One that Volcano made for a Job has only its owner."""
        owner = self.metadata.controller
        return not (self.is_ours or (owner and owner.api_version == Job.API_VERSION))

    def fields_without_effect(self) -> list[str]:
        is_passed_over = self.is_anothers and not self.spec.has_task_minimums()
        return ["spec.minTaskMember"] if is_passed_over else []


def new_group(job: Job, content: Json) -> Json:
    metadata = {
        "name": group_name(job.metadata),
        "labels": job.metadata.labels | {keys.JOB_UID: job.metadata.uid},
        "ownerReferences": [msgspec.structs.replace(job.reference(), controller=True)],
    }
    identity = {"apiVersion": PodGroup.API_VERSION, "kind": PodGroup.KIND, "metadata": metadata}
    return identity | content


def content_of(group: PodGroup) -> Json:
    content: Json = msgspec.to_builtins({"spec": group.spec, "status": group.status})
    return content


def mirror(job: Job, info: WorkloadInfo, before: PodGroup | None, now: float) -> PodGroup | None:
    """What the job's PodGroup should say; None if it should have none."""
    state = job.state()
    try:
        roles = job.policy().roles
    except BadField:
        return None
    if state.phase is Phase.ENDED:
        return None
    per_pod = {role.name: role.charge + {PODS: ONE} for role in info.gang.roles}
    spec = PodGroupSpec(
        job.status.min_available,
        {role.name: role.minimum for role in roles},
        format_all(total(per_pod.get(role.name, Resources()) * role.minimum for role in roles)),
        bare_name(job.queue_name()),
        job.spec.priority_class_name,
        job.spec.network_topology,
    )
    past = before.status if before else PodGroupStatus()
    phase = _phase(job, state, info, past.phase)
    conditions = Conditions(past.conditions, 0, now)
    if phase == "Running":
        conditions.set("Scheduled", True, "Scheduled", "Its minimum of pods has started")
    elif phase != "Completed":
        conditions.clear("Scheduled", "NotEnoughTasks", "It has less than its minimum of pods")
    if phase == "Pending" and info.reason:
        conditions.set("Unschedulable", True, "NotEnoughResources", info.reason.text)
    elif phase == "Unknown":
        conditions.set("Unschedulable", True, "NotEnoughTasks", "A lost pod is yet to be replaced")
    else:
        conditions.clear("Unschedulable", "Admitted", "It was given room")
    counts = job.status.running, job.status.succeeded, job.status.failed
    return PodGroup(spec, PodGroupStatus(phase, conditions.done(), *counts))


def _phase(job: Job, state: JobState, info: WorkloadInfo, before: GroupPhase | None) -> GroupPhase:
    if state.ending:
        return "Completed" if state.ending is Ending.COMPLETED else before or "Pending"
    if not info.charged:
        return "Pending"
    if state.phase is Phase.RUNNING:
        return "Running"
    return "Unknown" if state.disrupted_in and job.status.running else "Inqueue"
