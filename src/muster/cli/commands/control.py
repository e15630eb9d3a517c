"""`muster cancel`, `muster hold` and `muster resume`."""

import asyncio
from collections.abc import Sequence
from functools import partial

from muster.api.k8s.pod import Pod
from muster.api.kueue.workload import Workload
from muster.cli.connection import connect
from muster.cli.errors import CommandError
from muster.cli.follow.progress import SLOW_AFTER, sentence
from muster.cli.follow.tracker import TrackedJob, track
from muster.cli.lookup import find_jobs, handle
from muster.cli.options import Target
from muster.cli.submit.creation import delete_job
from muster.cli.terminal import say
from muster.controller.runtime import heartbeat
from muster.core.lifecycle.state import Ending
from muster.integrations.composed.job import ComposedJob
from muster.integrations.interface import GenericJob
from muster.integrations.managed.job import ManagedJob
from muster.integrations.volcano.command import Command, command_for
from muster.kube.client import Client
from muster.kube.informer import key_of
from muster.kube.parallel import for_each_parallel
from muster.kube.resource import resource_of
from muster.view import tally
from muster.view.jobs import CHECK_CONTROLLER, PENDING, SUSPENDED

STOP_WITHIN = 40.0  # Kubernetes' default grace period, and a little
SEEN_WITHIN = 120.0  # for a busy controller to create a new job's Workload
_KEEP_THEIR_PODS = ("ReplicaSet", "ReplicationController", "StatefulSet", "DaemonSet", "RayCluster")


async def cancel(target: Target, references: Sequence[str]) -> int:
    async with connect(target) as client:
        jobs = await find_jobs(client, references)
        for job in jobs:
            _require_cancellable(job)
        async with track(client, jobs) as tracked:
            views = [each.view() for each in tracked]
            doomed = [each.job for each in _waiting_first(tracked)]
            await for_each_parallel(doomed, partial(delete_job, client))
            for group in tally.by_array([view for view in views if view.ended]):
                say(f"{tally.subject(group)} had already ended, and is now deleted")
            by_uid = {each.job.metadata.uid: each for each in tracked}
            stops = (
                _report_stop(tally.subject(group), [by_uid[view.uid] for view in group])
                for group in tally.by_array([view for view in views if not view.ended])
            )
            await asyncio.gather(*stops)
    return 0


def _require_cancellable(job: GenericJob) -> None:
    owners = (pod.metadata.controller for pod in _pods_of(job))
    if owner := next((each for each in owners if each and each.kind in _KEEP_THEIR_PODS), None):
        raise CommandError(
            f"{handle(job)} would come back, since {owner.kind} {owner.name} replaces its pods;"
            " delete or scale down what made them with kubectl, or use `muster hold`"
        )


def _require_resumable(job: GenericJob) -> None:
    if isinstance(job, ComposedJob) and job.is_adopted():
        raise CommandError(
            f"{handle(job)} started without a queue, so muster charges it and cannot hold it;"
            " to stop it, delete it"
        )
    started = (pod for pod in _pods_of(job) if pod.live and not pod.spec.is_gated)
    if pod := next((each for each in started if not each.metadata.controller), None):
        raise CommandError(
            f"a hold would end {handle(job)} for good, since nothing creates pod"
            f" {pod.metadata.name} again; if you mean that, use `muster cancel`"
        )


def _pods_of(job: GenericJob) -> Sequence[Pod]:
    return job.pods if isinstance(job, ComposedJob) else ()


def _waiting_first(tracked: Sequence[TrackedJob]) -> list[TrackedJob]:
    """The last in line comes first, or each job would be admitted as those ahead of it leave."""
    admitted = {each: None for each in tracked if each.workload and each.workload.is_admitted}
    return [*(each for each in reversed(tracked) if each not in admitted), *admitted]


async def _report_stop(name: str, tracked: Sequence[TrackedJob]) -> None:
    if await _pods_stop(tracked, SLOW_AFTER):
        say(f"{name} is cancelled")
    else:
        say(f"{name} is cancelled; waiting for its pods to stop")
        if not await _pods_stop(tracked, STOP_WITHIN):
            say(f"the pods of {name} are still stopping, and keep its quota until they have")


async def _pods_stop(tracked: Sequence[TrackedJob], within: float) -> bool:
    async def stop(job: TrackedJob) -> bool:
        return await job.until(lambda: not any(pod.live for pod in job.pods.values()), within)

    return all(await asyncio.gather(*map(stop, tracked)))


async def set_active(target: Target, references: Sequence[str], *, active: bool) -> int:
    async with connect(target) as client:
        jobs = await find_jobs(client, references)
        for job in () if active else jobs:
            _require_resumable(job)
        async with track(client, jobs) as tracked:
            aborted = [each for each in tracked if active and _is_aborted(each.job)]
            others = [each for each in tracked if each not in aborted]
            if len(jobs) > len(references):  # of an array or a glob, some may well have ended
                others = [each for each in others if not each.view().ended] or others[:1]
            workloads = {each: await _await_workload(each) for each in others}
            for each in aborted:
                await _resume_aborted(client, each)
            results: dict[TrackedJob, str] = {}

            async def set_one(each: TrackedJob) -> None:
                results[each] = await _set_active(client, each.job, workloads[each], active)

            try:
                await for_each_parallel(others if active else _waiting_first(others), set_one)
            finally:
                for result in dict.fromkeys(results.values()):
                    alike = [each.view() for each in others if results.get(each) == result]
                    for group in tally.by_array(alike):
                        say(f"{tally.subject(group)} {result}")
    return 0


def _is_aborted(job: GenericJob) -> bool:
    return isinstance(job, ManagedJob) and job.state().ending is Ending.ABORTED


async def _resume_aborted(client: Client, tracked: TrackedJob) -> None:
    job = tracked.job
    await client.create(resource_of(Command), job.metadata.namespace, command_for("ResumeJob", job))
    if await tracked.until(lambda: not _is_aborted(tracked.job), SLOW_AFTER):
        say(f"{handle(job)} is back in line")
    elif await heartbeat.has_lapsed(client):
        say(f"{handle(job)} will be resumed; {CHECK_CONTROLLER}")
    else:
        say(f"{handle(job)} will be resumed when the controller gets to it")


async def _await_workload(tracked: TrackedJob) -> Workload:
    """A new job has no Workload until the controller has seen it. Raises if none comes."""

    def settled() -> bool:
        return tracked.workload is not None or tracked.gone or tracked.view().wait != PENDING

    if not await tracked.until(settled, SLOW_AFTER):
        say(f"{handle(tracked.job)} {sentence(tracked.view())}")
        await tracked.until(settled, SEEN_WITHIN)
    view, name = tracked.view(), handle(tracked.job)
    if view.ended:
        raise CommandError(
            f"{name} has already {view.state.lower()}; to repeat it, submit it again"
        )
    if tracked.workload:
        return tracked.workload
    if view.queue:
        raise CommandError(f"{name} {sentence(view)}")
    raise CommandError(f"{name} is in no queue, so it has no place in line; set its spec.suspend")


async def _set_active(client: Client, job: GenericJob, workload: Workload, active: bool) -> str:
    """Returns what to say after the job's name."""
    suspended = isinstance(job, ManagedJob) and job.paused() and SUSPENDED.format(job.SUSPEND_FIELD)
    if workload.spec.active == active:
        state = f"is {suspended}" if suspended else "is not on hold"
        return state if active else "is already on hold"
    patch = {"metadata": {"uid": workload.metadata.uid}, "spec": {"active": active}}
    await client.patch(resource_of(Workload), key_of(workload), patch)
    if active:
        return f"is still {suspended}" if suspended else "is back in line"
    stopping = ", and its pods are being stopped" if workload.is_admitted else ""
    return f"is on hold{stopping}; `muster resume` puts it back in line"
