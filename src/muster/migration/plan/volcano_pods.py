"""The writes that make jobs of the pods which Volcano has bound for others, such as Spark.

After an interruption they can be made again from the first.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator

from msgspec.structs import replace

from muster import keys
from muster.api.k8s.meta import Json, Object
from muster.api.k8s.pod import Pod
from muster.api.kueue import constants as kueue
from muster.api.kueue.grants import SYSTEM_NAMESPACE
from muster.api.kueue.workload import PodSet, Workload
from muster.api.podspec.pod_info import role_of
from muster.core.workload import actions
from muster.core.workload.info import Readiness
from muster.integrations.composed.compose import compose_all
from muster.integrations.composed.job import ComposedJob
from muster.integrations.registry import COMPOSITIONS
from muster.integrations.scheduler_groups.volcano import GROUP_NAME, SCHEDULER, VolcanoGroup
from muster.integrations.workload import builder as workload_builder
from muster.integrations.workload import running
from muster.migration.plan import adoption
from muster.migration.plan.adoption import ClusterSnapshot, Write


def adoptions(
    pods: Iterable[Pod],
    workloads: Collection[Workload],
    groups: Iterable[Object],
    snapshot: ClusterSnapshot,
) -> Iterator[Iterable[Write]]:
    """One sequence for each job. `pods` are all those that belong to no stored job of muster's."""
    members = [_marked(pod) for pod in pods if _is_due(pod)]
    jobs, _ = compose_all(COMPOSITIONS, members, workloads, groups)
    return (_adopt(job, snapshot) for job in jobs if any(pod.live for pod in job.pods))


def _is_due(pod: Pod) -> bool:
    meta, owner = pod.metadata, pod.metadata.controller
    is_exempt = meta.namespace == SYSTEM_NAMESPACE or (owner and owner.kind == "DaemonSet")
    is_kueues = kueue.MANAGED in meta.labels and keys.POD_GROUP not in meta.annotations
    was_bound = pod.spec.scheduler_name == SCHEDULER and pod.spec.node_name
    return bool(was_bound) and not (is_exempt or is_kueues)


def _marked(pod: Pod) -> Pod:
    """Volcano names a PodGroup on every pod, but may have been stopped before it could."""
    meta = pod.metadata
    mark = VolcanoGroup.mark(meta.annotations.get(GROUP_NAME) or f"podgroup-{meta.uid}")
    labels, annotations = meta.labels | {kueue.MANAGED: "true"}, meta.annotations | mark
    return replace(pod, metadata=replace(meta, labels=labels, annotations=annotations))


def _adopt(job: ComposedJob, snapshot: ClusterSnapshot) -> Iterator[Write]:
    """A controller may be running, which would finish a Workload that has no pods yet.

    That controller reads no PodGroup, so the queue is written once the admission has fixed it.
    """
    yield from (Write("patch", pod, _pod_patch(job, pod)) for pod in job.pods)
    body = workload_builder.create(job, snapshot.pod_defaults)
    spec = body["spec"]
    spec.pod_sets = _as_many_as_exist(job, spec.pod_sets)
    workload = Workload(spec, metadata=body["metadata"])
    if job.workload is None:
        yield Write("create", workload, body)
    else:
        workload = replace(job.workload, spec=spec)
    if not job.is_admitted():
        pods_by_node = defaultdict[str, Counter[str]](Counter)
        for pod in (pod for pod in job.pods if pod.live):
            pods_by_node[role_of(pod)][pod.spec.node_name] += 1
        info = adoption.workload_info(workload, job, snapshot)
        admission = running.as_it_runs(info.gang, pods_by_node, snapshot.config, snapshot.nodes)
        steps = actions.Admit(admission), actions.SetPodsReady(Readiness.READY)
        yield from adoption.write_status(workload, job, snapshot, *steps)
        shape = {"queueName": spec.queue_name, "podSets": spec.pod_sets}
        yield Write("patch", workload, {"spec": shape})


def _as_many_as_exist(job: ComposedJob, pod_sets: Iterable[PodSet]) -> tuple[PodSet, ...]:
    """A group that runs with less than its minimum must not be stopped for that."""
    counts = Counter(map(role_of, job.headcount().members))
    return tuple(replace(each, count=min(each.count, counts[each.name])) for each in pod_sets)


def _pod_patch(job: ComposedJob, pod: Pod) -> Json:
    labels = {kueue.MANAGED: "true", keys.JOB_UID: job.metadata.uid, kueue.POD_SET: role_of(pod)}
    mark = {keys.POD_GROUP: pod.metadata.annotations[keys.POD_GROUP]}
    return {"metadata": {"labels": labels, "annotations": mark}}
