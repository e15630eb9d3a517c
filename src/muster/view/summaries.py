"""What the dashboard needs to search, count and draw one job. It is computed once per change."""

import contextlib
from collections.abc import Collection

from msgspec import Struct

from muster.api.errors import BadField
from muster.api.k8s import quantity
from muster.api.k8s.meta import seconds
from muster.api.k8s.pod import Pod
from muster.api.kueue.workload import Admission, Workload
from muster.core.model.gpus import gpus_in
from muster.integrations.interface import GenericJob
from muster.view.gpu_hours import Interval
from muster.view.jobs import JobView, number, view_job
from muster.view.queue_order import Routes, route


class Row(Struct, frozen=True, rename="camel"):
    job: JobView
    handle: str
    charged_to: str  # the ClusterQueue or Volcano Queue that is charged for it, or would be
    gpus: float


class JobSummary(Struct, frozen=True):
    row: Row
    created: float
    interval: Interval | None  # of its latest admission
    nodes: frozenset[str]
    search_text: str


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
    interval = None
    if view.admitted_at:
        interval = Interval(seconds(view.admitted_at), seconds(view.finished_at) or None, gpus)
    nodes = frozenset(pod.spec.node_name for pod in pods if pod.live and pod.spec.node_name)
    handle = view.handle
    words = (f"{view.namespace}/{view.name}", handle, view.queue, queue, view.state, view.reason)
    return JobSummary(
        Row(view, handle, queue, gpus),
        seconds(view.created_at),
        interval,
        nodes,
        " ".join(filter(None, (*words, *nodes))).casefold(),
    )


def _admitted_gpus(admission: Admission) -> float:
    gpus = 0.0
    for each in admission.pod_set_assignments:
        with contextlib.suppress(BadField):
            gpus += number(int(gpus_in(quantity.parse_all(each.resource_usage, "resourceUsage"))))
    return gpus
