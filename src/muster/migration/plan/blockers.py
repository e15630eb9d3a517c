"""Work that a take-over would harm. While there is any, nothing is changed."""

from collections.abc import Container, Iterable, Iterator

import msgspec

from muster.api.errors import BadField
from muster.api.k8s.conditions import true_condition
from muster.api.k8s.meta import Object, title
from muster.api.k8s.pod import Pod
from muster.api.kueue import constants as kueue
from muster.api.kueue.workload import Workload
from muster.api.schema import cel
from muster.integrations.managed.job import ManagedJob
from muster.integrations.registry import JOB_KIND_BY_NAME, PARENT_KINDS
from muster.integrations.trainer.job import TrainJob
from muster.migration.plan import job_state

_MADE_OF_PODS = {(Pod.API_VERSION, Pod.KIND), *((k.API_VERSION, k.KIND) for k in PARENT_KINDS)}


def of_workloads(
    workloads: Iterable[Workload], unmanaged: Container[type[Object]]
) -> Iterator[str]:
    for workload in workloads:
        if true_condition(workload.status.conditions, "Finished"):
            continue
        for owner in workload.metadata.owner_references[:1]:
            kind = JOB_KIND_BY_NAME.get((owner.api_version, owner.kind))
            if (owner.api_version, owner.kind) in _MADE_OF_PODS:
                continue
            if kind is None or kind in unmanaged:
                where = f"{workload.metadata.namespace}/{owner.name}"
                yield f"{owner.kind} {where} is queued by Kueue, and muster would not run it"
            elif workload.is_admitted and owner.kind == TrainJob.KIND:  # no pod leads to it
                yield f"{title(workload)} is a running TrainJob's, which muster cannot adopt"
        if kueue.ELASTIC in workload.metadata.annotations:
            yield f"{title(workload)} is elastic, and its job has a gate that only Kueue removes"


def of_jobs(jobs: Iterable[ManagedJob], api_version: str) -> Iterator[str]:
    """`api_version` is that of the CRD which they have now."""
    for job in jobs:
        adopted = job.status.muster.phase or job.metadata.deleting
        if not adopted and (problem := _problem(job, api_version)):
            yield f"{title(job)} {problem}"


def _problem(job: ManagedJob, api_version: str) -> str:
    if job_state.from_status(job, 0).ending:
        # On an update the API server skips unchanged fields, but checks the whole-object rules.
        body = msgspec.json.decode(msgspec.json.encode(job))
        broken = (text for rule, text in job.RULES if not cel.holds(rule, body))
        return next((f"has ended, and muster could not note that: {text}" for text in broken), "")
    if api_version not in job.api_versions():
        return f"is {api_version}, and muster runs only {job.API_VERSION}"
    try:
        job.pod_sets()
    except BadField as error:
        return f"would fail: {error}"
    return ""
