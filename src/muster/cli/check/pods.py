"""Reading the Pods of a file as the jobs that the pod webhook and the controller would make."""

from collections.abc import Iterator, Sequence

import msgspec
from msgspec.structs import replace

from muster.api.k8s.meta import Json, reader
from muster.api.k8s.pod import Pod, SchedulingGate
from muster.api.kueue import constants as kueue
from muster.api.schema import validate
from muster.cli.check.findings import Diagnostic
from muster.integrations.composed.compose import compose_all
from muster.integrations.composed.job import ComposedJob
from muster.integrations.pods import group, single


def composed_jobs(bodies: Sequence[Json]) -> dict[int, ComposedJob]:
    """By the position of each pod that names a queue or a group."""
    pods = (_as_gated(body, position) for position, body in enumerate(bodies) if _is_pod(body))
    queued = (pod for pod in pods if kueue.QUEUE in pod.metadata.labels or group.group_name(pod))
    jobs = compose_all((group.COMPOSITION, single.COMPOSITION), queued, ()).jobs
    return {int(pod.metadata.uid): job for job in jobs for pod in job.pods}


def miscounted(job: ComposedJob) -> Iterator[Diagnostic]:
    path = ("metadata", "annotations", kueue.POD_GROUP_COUNT)
    if job.wait_reason():
        text = f"this file has only {len(job.pods)} of the {job.minimum()} pods of its group"
        yield Diagnostic("warning", f"{text}; none starts until all exist", path)
    elif job.excess_pods():
        text = f"this file has {len(job.pods)} pods of a group of {job.total()}"
        yield Diagnostic("warning", f"{text}; the last ones are deleted", path)


def _is_pod(body: Json) -> bool:
    return (body.get("apiVersion"), body.get("kind")) == (Pod.API_VERSION, Pod.KIND)


def _as_gated(body: Json, position: int) -> Pod:
    pod = reader(Pod)(msgspec.json.encode(validate.as_stored({}, body)))
    meta = replace(pod.metadata, uid=str(position), resource_version="")
    gates = (*pod.spec.scheduling_gates, SchedulingGate(kueue.ADMISSION_GATE))
    return replace(pod, metadata=meta, spec=replace(pod.spec, scheduling_gates=gates))
