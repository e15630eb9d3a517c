"""The pods of a Volcano Job, and the claims that they mount."""

import hashlib
from collections.abc import Callable, Mapping, Sequence

from muster.api.k8s.meta import Json
from muster.api.k8s.pod import Template, TemplateMeta
from muster.api.podspec.builder import MAIN, PodSpecBuilder
from muster.core.lifecycle.state import JobState, ReplicaId
from muster.core.model.ranks import ByRank, RankLabel
from muster.integrations.managed.job import Dependent
from muster.integrations.volcano.job.plugins.plugin import Plugin
from muster.integrations.volcano.job.spec import LONGEST_NAME, Task, Volume
from muster.integrations.volcano.job.status import version_of
from muster.integrations.volcano.job.tasks import PREFIX, Tasks
from muster.integrations.volcano.names import DEFAULT_QUEUE, group_name

GROUP_NAME = "scheduling.k8s.io/group-name"


def template(tasks: Tasks, task: Task, plugins: Sequence[Plugin]) -> Template:
    """A task's template.

    It must not depend on `replicas`, so that scaling does not evict the job.
    """
    job, spec, own = tasks.meta, tasks.spec, task.template.metadata
    builder = PodSpecBuilder(task.template.whole_spec())
    builder.default("schedulerName", spec.scheduler_name)
    builder.default("priorityClassName", spec.priority_class_name)
    if builder.spec.get("hostNetwork"):
        builder.default("dnsPolicy", "ClusterFirstWithHostNet")
    for volume in spec.volumes:
        claim = claim_name(tasks, volume)
        source = {"name": f"pvc-{_digest(claim)}", "persistentVolumeClaim": {"claimName": claim}}
        builder.mount(source, {"mountPath": volume.mount_path}, MAIN)
    for plugin in plugins:
        plugin.edit_template(tasks, task.name, builder)
    identity = {
        "job-name": job.name,
        "task-spec": task.name,
        "queue-name": spec.queue or DEFAULT_QUEUE,
    }
    labels = {key: value for key, value in identity.items() if len(value) <= LONGEST_NAME}
    annotations = _prefixed(identity | {"template-uid": f"{job.name}-{task.name}"})
    meta = TemplateMeta(
        own.labels | _prefixed(labels) | tasks.selector(),
        own.annotations | annotations | {GROUP_NAME: group_name(job)},
    )
    return Template(meta).with_spec(builder.spec)


def rank_labels(task: Task) -> tuple[RankLabel, ...]:
    index, parts = RankLabel(f"{PREFIX}task-index"), task.partition_policy
    if parts is None:
        return (index,)
    return index, RankLabel(f"{PREFIX}partition-id", step=parts.partition_size)


def pod_builder(
    tasks: Tasks, plugins: Sequence[Plugin], state: JobState
) -> Callable[[ReplicaId], Json]:
    by_name = {task.name: task for task in tasks.tasks}
    templates = {name: template(tasks, task, plugins) for name, task in by_name.items()}
    specs = {name: each.whole_spec() for name, each in templates.items()}
    run = _prefixed({"job-version": version_of(state), "job-retry-count": state.retries})

    def build(replica: ReplicaId) -> Json:
        meta, builder = templates[replica.role].metadata, PodSpecBuilder(specs[replica.role])
        for plugin in plugins:
            plugin.edit_pod(tasks, replica, builder)
        index = _prefixed({"task-index": replica.rank})
        labels = meta.labels | ByRank(rank_labels(by_name[replica.role])).labels_of(replica.rank)
        metadata = {"labels": labels, "annotations": meta.annotations | run | index}
        return {"metadata": metadata, "spec": builder.spec}

    return build


def claim_name(tasks: Tasks, volume: Volume) -> str:
    """A new claim's name is derived from the job's UID, so it need not be stored."""
    job = tasks.meta
    return volume.volume_claim_name or f"{job.name}-pvc-{_digest(job.uid + volume.mount_path)}"


def claims(tasks: Tasks) -> list[Dependent]:
    return [
        Dependent(
            "persistentvolumeclaims",
            {
                "apiVersion": "v1",
                "kind": "PersistentVolumeClaim",
                "metadata": {"name": claim_name(tasks, volume)},
                "spec": volume.volume_claim,
            },
            once=True,
            outlasts=True,
        )
        for volume in tasks.spec.volumes
        if not volume.volume_claim_name
    ]


def _prefixed(entries: Mapping[str, object]) -> dict[str, str]:
    return {PREFIX + key: str(value) for key, value in entries.items()}


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:12]
