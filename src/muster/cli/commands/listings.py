"""`muster jobs` and `muster queues`."""

import contextlib
from collections import defaultdict
from collections.abc import Sequence
from datetime import UTC, datetime

from msgspec.structs import replace

from muster.api.k8s.meta import seconds
from muster.api.k8s.pod import Pod
from muster.api.kueue.queues import ClusterQueue, LocalQueue
from muster.api.kueue.workload import Workload
from muster.cli import tables
from muster.cli.connection import connect
from muster.cli.lookup import jobs_of, objects
from muster.cli.options import Format, Target
from muster.cli.terminal import say
from muster.controller.runtime import heartbeat
from muster.integrations.registry import JOB_KINDS
from muster.integrations.volcano.names import ROOT_QUEUE
from muster.integrations.volcano.queue import Queue
from muster.kube.errors import Forbidden, MissingCrds
from muster.view.jobs import view_job
from muster.view.queues import view_queue, view_volcano_queue, without_controller


async def jobs(target: Target, output: Format, *, everywhere: bool) -> int:
    async with connect(target) as client:
        namespace = "" if everywhere else client.access.namespace
        # Jobs are listed before pods, so that a failed job's failed pod is in the list too.
        found = await jobs_of(client, JOB_KINDS, namespace)
        workloads = {each.job_uid: each for each in await objects(client, Workload, namespace)}
        pods = defaultdict(list)
        for pod in await objects(client, Pod, namespace):
            pods[pod.job_uid].append(pod)
        no_controller = await heartbeat.has_lapsed(client)
    views = [
        view_job(job, workloads.get(job.metadata.uid), pods[job.metadata.uid])
        for job in found
        if job.metadata.uid in workloads or job.queue_name()
    ]
    views = [view.without_controller() for view in views] if no_controller else views
    views.sort(key=lambda view: (seconds(view.created_at), view.namespace, view.name))
    if output is Format.JSON:
        tables.print_json({"items": views})
    else:
        now = datetime.now(UTC)
        _show([tables.job_row(view, now) for view in views], "jobs", namespace)
    return 0


async def queues(target: Target, output: Format, *, everywhere: bool) -> int:
    async with connect(target) as client:
        namespace, cluster_queues = "" if everywhere else client.access.namespace, {}
        found = await objects(client, LocalQueue, namespace)
        with contextlib.suppress(Forbidden):  # many users may read their own namespace alone
            cluster_queues = {
                each.metadata.name: each for each in await objects(client, ClusterQueue)
            }
        views = [view_queue(queue, cluster_queues.get(queue.spec.cluster_queue)) for queue in found]
        with contextlib.suppress(Forbidden, MissingCrds):
            volcano_queues = await objects(client, Queue)
            views += [
                view_volcano_queue(q) for q in volcano_queues if q.metadata.name != ROOT_QUEUE
            ]
        if await heartbeat.has_lapsed(client):
            views = [replace(view, reason=without_controller(view.reason)) for view in views]
    if output is Format.JSON:
        tables.print_json({"items": views})
    else:
        _show([tables.queue_row(view) for view in views], "queues", namespace)
    return 0


def _show(rows: Sequence[tables.Row], what: str, namespace: str) -> None:
    if rows:
        tables.print_table(rows, namespaces=not namespace)
    else:
        say(f"there are no {what} in {f'namespace {namespace}' if namespace else 'any namespace'}")
