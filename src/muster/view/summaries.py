"""What the dashboard needs to search, count and draw one job. It is computed once per change."""

import contextlib
from collections.abc import Collection, Iterable, Iterator, Sequence
from datetime import datetime

from msgspec import Struct
from msgspec.structs import replace

from muster.api.errors import BadField
from muster.api.k8s import quantity
from muster.api.k8s.meta import seconds
from muster.api.k8s.pod import Pod
from muster.api.kueue.attempts import Attempt
from muster.api.kueue.workload import Admission, Workload
from muster.core.model.causes import Cause
from muster.core.model.gpus import gpus_in
from muster.integrations.interface import GenericJob
from muster.integrations.queue_order import Routes, route
from muster.integrations.workload.attempts import attempts_of
from muster.view.jobs import JobView, number, view_job


class Row(Struct, frozen=True, rename="camel"):
    job: JobView
    handle: str
    charged_to: str  # the ClusterQueue or Volcano Queue that is charged for it, or would be
    gpus: float
    preemptions: int = 0  # among the attempts that are remembered
    deleted_at: datetime | None = None


class JobRef(Struct, frozen=True):
    """Enough to find a job again, even once it is deleted."""

    namespace: str
    name: str
    uid: str


class JobSummary(Struct, frozen=True):
    row: Row
    created: float
    attempts: Sequence[Attempt]
    nodes: frozenset[str]  # those that it uses, or is still known to have used
    search_text: str
    reserved_paths: Sequence[Sequence[str]] = ()

    @property
    def ref(self) -> JobRef:
        return JobRef(self.row.job.namespace, self.row.job.name, self.row.job.uid)


def summarize(
    job: GenericJob,
    workload: Workload | None,
    pods: Collection[Pod],
    routes: Routes,
    *,
    no_controller: bool = False,
) -> JobSummary:
    view = view_job(job, workload, pods)
    view = view.without_controller() if no_controller else view
    admission = workload.status.admission if workload else None
    gpus = _admitted_gpus(admission) if admission else gpus_in(view.requests)
    if admission:
        queue = admission.cluster_queue
    else:
        named = workload.local_queue if workload else job.queue_name()
        queue = route(view.namespace, named, routes)
    attempts = attempts_of(job, workload, pods)
    nodes = frozenset(filter(None, _nodes(admission, attempts, pods)))
    row = Row(view, view.handle, queue, gpus, count_preemptions(attempts))
    words = (
        *(f"{view.namespace}/{view.name}", row.handle, view.queue, queue, view.user, view.array),
        *(view.state, view.reason, *nodes),
        *(f"{each.cause.words} {each.reason}" for each in attempts if each.cause),
    )
    text = " ".join(filter(None, words)).casefold()
    reserved = workload.status.muster.reserved_paths if workload and view.reserved else ()
    return JobSummary(row, seconds(view.created_at), attempts, nodes, text, reserved)


def without_reason(summary: JobSummary, note: str) -> JobSummary:
    """For a caller who cannot read every Workload, to whom a missing one may well exist."""
    if not summary.row.job.awaits_controller:
        return summary
    job = replace(summary.row.job, wait=None, reason=note or None)
    return replace(summary, row=replace(summary.row, job=job))


def count_preemptions(attempts: Iterable[Attempt]) -> int:
    return sum(each.cause is Cause.PREEMPTED for each in attempts)


def _nodes(
    admission: Admission | None, attempts: Iterable[Attempt], pods: Iterable[Pod]
) -> Iterator[str]:
    yield from (pod.spec.node_name for pod in pods)
    yield from (node for each in attempts for node in each.nodes)
    yield from (each.first_failure.node for each in attempts if each.first_failure)
    for assignment in admission.pod_set_assignments if admission else ():
        yield from (each.node for each in assignment.nodes)


def _admitted_gpus(admission: Admission) -> float:
    gpus = 0.0
    for each in admission.pod_set_assignments:
        with contextlib.suppress(BadField):
            gpus += number(int(gpus_in(quantity.parse_all(each.resource_usage, "resourceUsage"))))
    return gpus
