"""Watching jobs with their Workloads and pods, by UID and through any outage."""

import asyncio
import contextlib
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable, Iterator, Mapping, Sequence
from typing import Any, NoReturn

import msgspec

from muster.api.k8s.meta import Object, reader
from muster.api.k8s.pod import Pod
from muster.api.kueue.workload import Workload
from muster.cli import connection
from muster.cli.composed import ComposedWatches
from muster.cli.errors import CommandError
from muster.cli.objects import by_name, objects, pods_of, workloads_of
from muster.cli.tasks import background
from muster.controller.runtime import heartbeat
from muster.core import reasons
from muster.core.model.wait_reason import WaitCode
from muster.integrations.composed.job import ComposedJob
from muster.integrations.interface import GenericJob
from muster.kube.client import Client, Query
from muster.kube.errors import BadConfig, KubeError, MissingCrds, NotFound, Unauthorized
from muster.kube.informer import Informer, version_of
from muster.kube.resource import resource_of
from muster.kube.watch import Watch
from muster.view.jobs import JobView, view_job

PROBE_EVERY = 3.0
HEARTBEAT_EVERY = 1.0


class TrackedJob:
    """The latest state of one job. It is kept after the job is deleted."""

    def __init__(self, job: GenericJob, *, local: bool) -> None:
        self.job = job
        self._local = local
        self.gone = True  # until the first list has shown it
        self.workload: Workload | None = None
        self.pods: dict[str, Pod] = {}
        self._no_controller = False
        self._changed = asyncio.Event()

    def view(self) -> JobView:
        view = view_job(self.job, self.workload, self.pods.values(), time.time())
        if self._local and view.wait == WaitCode.NO_NODE.value:
            # No autoscaler serves the local cluster, so waiting for a new node would be in vain.
            never = reasons.no_node_ever(view.reason or "")
            return msgspec.structs.replace(view, wait=never.code.value, reason=never.text)
        return view.without_controller() if self._no_controller else view

    def is_explained(self) -> bool:
        """A quick sign that the controller has seen to it, which spares a whole `view`."""
        status = self.workload and self.workload.status
        has_reason = status and status.muster.wait not in ("", WaitCode.HELD.value)
        return bool(has_reason or (status and status.admission))

    def was_admitted(self) -> bool:
        """Such a job may have work to resume, so only its user deletes it."""
        workload = self.workload
        return bool(workload and (workload.is_admitted or workload.status.scheduling_stats))

    async def change(self, within: float | None = None) -> None:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(within):
                await self._changed.wait()

    async def until(self, holds: Callable[[], bool], within: float) -> bool:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(within):
                while not holds():
                    await self._changed.wait()
        return holds()

    def on_job(self, job: GenericJob, present: bool) -> None:
        self.job, self.gone = job, not present
        self._notify()

    def on_workload(self, workload: Workload, present: bool) -> None:
        if present or (self.workload and self.workload.metadata.uid == workload.metadata.uid):
            self.workload = workload if present else None
        self._notify()

    def on_pod(self, pod: Pod, present: bool) -> None:
        known = self.pods.get(uid := pod.metadata.uid)
        if not present:
            self.pods.pop(uid, None)
        elif not known or version_of(known) < version_of(pod):
            self.pods[uid] = pod
        self._notify()

    def on_heartbeat(self, lapsed: bool) -> None:
        if lapsed != self._no_controller:
            self._no_controller = lapsed
            self._notify()

    async def catch_up(self, client: Client) -> None:
        """List its pods. Their watch may lag the job's, and they explain why the job ended."""
        with contextlib.suppress(KubeError):
            namespace = self.job.metadata.namespace
            for pod in await objects(client, Pod, namespace, pods_of(self.job)):
                self.on_pod(pod, True)

    def _notify(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()


@contextlib.asynccontextmanager
async def track(client: Client, jobs: Sequence[GenericJob]) -> AsyncIterator[list[TrackedJob]]:
    """Watch these jobs. One job gets filtered watches; several share those of their namespaces."""
    local = connection.is_local(client.access)
    tracked = {job.metadata.uid: TrackedJob(job, local=local) for job in jobs}
    stored = [job for job in jobs if job.is_stored()]
    composed = defaultdict[str, list[ComposedJob]](list)
    for job in (each for each in jobs if isinstance(each, ComposedJob)):
        composed[job.metadata.namespace].append(job)
    groups = [ComposedWatches(client, *each) for each in composed.items()]
    watches = [*_watches_of_stored(client, stored, tracked)]
    for group in groups:
        for store in group.composer.stores.values():
            _deliver(store, tracked)
        _deliver(group.informers[Workload], tracked)
        _deliver(group.informers[Pod], tracked)
        watches += group.watches
    async with background() as spawn:
        for each in watches:
            try:
                await each.relist()
            except NotFound:
                raise MissingCrds([str(each.informer.resource)]) from None
            spawn(each.follow())
        for group in groups:
            group.composer.flush()
        followed = list(tracked.values())
        await _read_heartbeat(client, followed)
        spawn(_follow_heartbeat(client, followed))
        spawn(_fail_on_fatal_error(client, local=local))
        yield followed


def _watches_of_stored(
    client: Client, jobs: Sequence[GenericJob], tracked: Mapping[str, TrackedJob]
) -> Iterator[Watch[Any]]:
    queries: dict[tuple[type[Object], str], Query] = {}
    for job in jobs:
        meta = job.metadata
        own: dict[type[Object], Query] = {
            type(job): by_name(meta.name),
            Workload: workloads_of(job),
            Pod: pods_of(job),
        }
        queries |= {(kind, meta.namespace): query for kind, query in own.items()}
    for (kind, namespace), query in queries.items():
        informer = Informer(resource_of(kind), reader(kind))
        _deliver(informer, tracked)
        yield Watch(client, informer, namespace, query if len(jobs) == 1 else {})


def _deliver(informer: Informer[Any], tracked: Mapping[str, TrackedJob]) -> None:
    """Tell each job of the changes to itself, its Workload and its pods."""

    def listener(old: Object | None, new: Object | None) -> None:
        match latest := new or old:
            case Pod() if owner := tracked.get(latest.job_uid or ""):
                owner.on_pod(latest, new is not None)
            case Workload() if owner := tracked.get(latest.job_uid):
                owner.on_workload(latest, new is not None)
            case GenericJob() if owner := tracked.get(latest.metadata.uid):
                owner.on_job(latest, new is not None)

    informer.listen(listener)


async def _read_heartbeat(client: Client, jobs: Sequence[TrackedJob]) -> None:
    is_waiting = any(each.view().awaits_controller for each in jobs if not each.is_explained())
    lapsed = is_waiting and await heartbeat.has_lapsed(client)
    for each in jobs:
        each.on_heartbeat(lapsed)


async def _follow_heartbeat(client: Client, jobs: Sequence[TrackedJob]) -> NoReturn:
    while True:
        await asyncio.sleep(HEARTBEAT_EVERY)
        await _read_heartbeat(client, jobs)


async def _fail_on_fatal_error(client: Client, *, local: bool) -> NoReturn:
    """Watches retry for ever, so this raises the errors that waiting cannot cure."""
    while True:
        await asyncio.sleep(PROBE_EVERY)
        try:
            await client.read("/api", msgspec.Raw)
        except (Unauthorized, BadConfig):
            raise
        except KubeError:
            if local and not connection.is_local(client.access):
                raise CommandError(
                    "the local cluster was stopped; `muster up` starts it again"
                ) from None
