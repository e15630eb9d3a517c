"""`batch.volcano.sh/v1alpha1` Jobs."""

import contextlib
from collections.abc import Callable, Iterable, Mapping

from msgspec import field

from muster.api.errors import BadField
from muster.api.k8s.duration import parse_duration
from muster.api.k8s.memo import per_version
from muster.api.k8s.meta import Column, Json
from muster.api.k8s.pod import Template
from muster.api.kueue.workload import PodSet
from muster.api.network_topology import NetworkTopology
from muster.core.lifecycle.policy import JobPolicy
from muster.core.lifecycle.state import JobState, ReplicaId
from muster.core.model.ranks import RankLabel
from muster.integrations.interface import Partitions
from muster.integrations.managed.job import Dependent, Keys, ManagedJob
from muster.integrations.volcano import names
from muster.integrations.volcano.job import annotations, pods, policy, status, validation
from muster.integrations.volcano.job.plugins import registry as plugins
from muster.integrations.volcano.job.spec import LONGEST_NAME, JobSpec, Task
from muster.integrations.volcano.job.status import JobStatus
from muster.integrations.volcano.job.tasks import Tasks, pod_name
from muster.integrations.workload.limits import gather_templates


class Job(ManagedJob, kw_only=True):
    API_VERSION = "batch.volcano.sh/v1alpha1"
    KIND = "Job"
    PLURAL = "jobs"
    VERSIONS = ("v1alpha1",)
    VOLCANO_QUEUE_FIELD = ("spec", "queue")
    SHORT_NAMES = ("vcjob", "vj")
    COLUMNS = (
        Column("Status", ".status.state.phase"),
        Column("minAvailable", ".status.minAvailable", "integer"),
        Column("Runnings", ".status.running", "integer"),
        Column("Age", ".metadata.creationTimestamp", "date"),
        Column("Queue", ".spec.queue", wide=True),
    )
    RULES = (
        (
            "!has(self.spec) || self.spec.tasks.all(t, size(self.metadata.name)"
            " + (has(t.name) ? size(t.name) : size('default0')) + 2"
            " + (t.?replicas.orValue(0) > 1 ? size(string(t.replicas - 1)) : 1)"
            f" <= {LONGEST_NAME})",
            f"a pod's name, JOB-TASK-INDEX, would be over {LONGEST_NAME} characters; shorten the"
            " job's name or the task's",
        ),
    )

    spec: JobSpec = field(default_factory=lambda: JobSpec(()))
    status: JobStatus = field(default_factory=JobStatus)

    def queue_name(self) -> str:
        return self.queue_label() or names.queue_name(self.spec.queue)

    def priority_class(self) -> str:
        return self.spec.priority_class_name

    def stated_time(self) -> float | None:
        estimate = self.spec.running_estimate
        return parse_duration(estimate, "spec.runningEstimate") if estimate else None

    def preemptable(self) -> bool:
        """The annotation counts only in a Volcano Queue. In a ClusterQueue, the admin decides."""
        return bool(self.queue_label()) or annotations.preemptable(self._tasks())

    def own_claims(self) -> dict[str, Json]:
        tasks, new = self._tasks(), (v for v in self.spec.volumes if not v.volume_claim_name)
        return {pods.claim_name(tasks, volume): volume.volume_claim or {} for volume in new}

    def read_policy(self) -> JobPolicy:
        tasks = self._tasks()
        validation.check(tasks)
        for plugin in plugins.load(self.spec.plugins):
            plugin.check(tasks)
        return policy.read_policy(tasks)

    def templates(self) -> Mapping[str, Template]:
        tasks, loaded = self._tasks(), plugins.load(self.spec.plugins)
        return gather_templates((t.name, pods.template(tasks, t, loaded)) for t in tasks.tasks)

    def network_topology(self, pod_sets: Iterable[PodSet]) -> NetworkTopology | None:
        return self.spec.network_topology or super().network_topology(pod_sets)

    def partitions(self) -> Mapping[str, Partitions]:
        return {
            task.name: Partitions(parts.partition_size, parts.network_topology)
            for task in self._tasks().tasks
            if (parts := task.partition_policy) and parts.network_topology
        }

    def pod_name(self, replica: ReplicaId) -> str:
        return pod_name(self.metadata.name, replica)

    def rank_labels(self, role: str) -> tuple[RankLabel, ...]:
        task = self._tasks_by_name().get(role)
        return pods.rank_labels(task) if task else ()

    def pod_builder(self, state: JobState) -> Callable[[ReplicaId], Json]:
        tasks = Tasks(self.metadata, self.spec, self.status.first_replicas, state.fenced_in)
        return pods.pod_builder(tasks, plugins.load(self.spec.plugins), state)

    def dependents(self, ssh_keys: Keys) -> list[Dependent]:
        tasks, loaded = self._tasks(), plugins.load(self.spec.plugins)
        of_plugins = [each for plugin in loaded for each in plugin.dependents(tasks, ssh_keys)]
        return pods.claims(tasks) + of_plugins

    def render(self, state: JobState, now: float) -> JobStatus:
        tasks = self._tasks()
        claims = [pods.claim_name(tasks, volume) for volume in self.spec.volumes]
        controlled = {f"volume-pvc-{claim}": claim for claim in claims if state.attempt}
        if state.dependents:
            controlled |= {f"plugin-{name}": name for name in plugins.names(self.spec.plugins)}
        return status.render(self.status, state, tasks, controlled, now)

    def found_state(self) -> JobState:
        return status.found_state(self.status)

    def fields_without_effect(self) -> list[str]:
        tasks = self._tasks()
        unused = [*policy.ignored_policies(tasks), *annotations.ignored_annotations(tasks)]
        if self.preemptable() and not annotations.preemptable(tasks):
            unused.append(f"{annotations.PREEMPTABLE} in a Kueue queue")
        with contextlib.suppress(BadField):
            unused += plugins.unknown_flags(self.spec.plugins) + plugins.idle(tasks)
        return unused

    @per_version
    def _tasks_by_name(self) -> dict[str, Task]:
        return {task.name: task for task in self._tasks().tasks}

    @per_version
    def _tasks(self) -> Tasks:
        fenced_in = self.status.muster.fenced_in
        return Tasks(self.metadata, self.spec, self.status.first_replicas, fenced_in)
