"""Reading the Pods of a file as the jobs that the pod webhook and the controller would make."""

from collections.abc import Iterator, Sequence

import msgspec
from msgspec.structs import replace

from muster.api.k8s.meta import Json, Object, ObjectT, reader
from muster.api.k8s.pod import Pod, SchedulingGate
from muster.api.kueue import constants as kueue
from muster.api.podspec.accelerators import wants_devices
from muster.api.schema import validate
from muster.cli.check.findings import Diagnostic
from muster.integrations.composed.compose import compose_all
from muster.integrations.composed.job import ComposedJob
from muster.integrations.integration import NewPod
from muster.integrations.pods import group, single
from muster.integrations.scheduler_groups import volcano
from muster.integrations.volcano.pod_group import PodGroup


def composed_jobs(bodies: Sequence[Json]) -> dict[int, ComposedJob]:
    """By the position of each pod that is written to be queued."""
    pods = (_as_gated(body, n) for n, body in enumerate(bodies) if _is_a(Pod, body))
    queued = filter(None, map(_as_claimed, pods))
    parents = (_read(PodGroup, body) for body in bodies if _is_a(PodGroup, body))
    compositions = (volcano.COMPOSITION, group.COMPOSITION, single.COMPOSITION)
    jobs = compose_all(compositions, queued, (), parents).jobs
    return {int(pod.metadata.uid): job for job in jobs for pod in job.pods}


def miscounted(job: ComposedJob) -> Iterator[Diagnostic]:
    path = ("metadata", "annotations", kueue.POD_GROUP_COUNT)
    if isinstance(job, volcano.VolcanoGroup):
        if job.parent and (reason := job.wait_reason()):  # else its PodGroup may be in the cluster
            yield Diagnostic("warning", f"by this file alone, {reason.text}")
    elif job.wait_reason():
        text = f"this file has only {len(job.pods)} of the {job.minimum()} pods of its group"
        yield Diagnostic("warning", f"{text}; none starts until all exist", path)
    elif job.excess_pods():
        text = f"this file has {len(job.pods)} pods of a group of {job.total()}"
        yield Diagnostic("warning", f"{text}; the last ones are deleted", path)


def _is_a(kind: type[Object], body: Json) -> bool:
    return (body.get("apiVersion"), body.get("kind")) == (kind.API_VERSION, kind.KIND)


def _read(kind: type[ObjectT], body: Json) -> ObjectT:
    stored = reader(kind)(msgspec.json.encode(validate.as_stored({}, body)))
    return replace(stored, metadata=replace(stored.metadata, resource_version=""))


def _as_claimed(pod: Pod) -> Pod | None:
    if claim := volcano.claim(NewPod(pod)):
        annotations = {**pod.metadata.annotations, **claim.annotations}
        return replace(pod, metadata=replace(pod.metadata, annotations=annotations))
    labels = pod.metadata.labels
    is_for_default = wants_devices(pod.spec) and any(kueue.GROUP in key for key in labels)
    return pod if kueue.QUEUE in labels or group.group_name(pod) or is_for_default else None


def _as_gated(body: Json, position: int) -> Pod:
    pod = _read(Pod, body)
    meta = replace(pod.metadata, uid=str(position))
    gates = (*pod.spec.scheduling_gates, SchedulingGate(kueue.ADMISSION_GATE))
    return replace(pod, metadata=meta, spec=replace(pod.spec, scheduling_gates=gates))
