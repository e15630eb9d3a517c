"""`muster logs` and `muster wait`."""

import asyncio
from collections.abc import Sequence

from muster.api.k8s.duration import parse_duration
from muster.cli.connection import connect
from muster.cli.follow import progress
from muster.cli.follow.interrupt import on_interrupt
from muster.cli.follow.logs import Logs
from muster.cli.follow.output import Output
from muster.cli.follow.tracker import TrackedJob, track
from muster.cli.lookup import find_jobs, handle
from muster.cli.options import Target
from muster.cli.terminal import print_error, say
from muster.kube.client import Client
from muster.view.jobs import JobView

TIMED_OUT = 124  # as with timeout(1)


async def logs(target: Target, reference: str, *, follow: bool) -> int:
    """The exit code says whether the logs could be read, and not how the job ended."""
    async with connect(target) as client:
        jobs = await find_jobs(client, [reference])
        async with track(client, jobs) as (tracked,):
            if follow and not tracked.view().ended:
                with on_interrupt(jobs, [tracked], target, client.access.namespace):
                    (view,) = await _follow_to_end(client, [tracked], logs=True)
                return 0 if view.ended else 1
            output = Output()
            complete = await Logs(client, tracked, output).copy()
            output.end_line()
            if not any(pod.status.phase != "Pending" for pod in tracked.pods.values()):
                why = progress.sentence(tracked.view())
                say(f"{handle(tracked.job)} has no log, as a log goes with its pod; it {why}")
            return 0 if complete else 1


async def wait(target: Target, references: Sequence[str], timeout: str | None) -> int:
    limit = None if timeout is None else parse_duration(timeout, "--timeout")
    async with connect(target) as client:
        jobs = await find_jobs(client, references)
        async with track(client, jobs) as tracked:
            try:
                with on_interrupt(jobs, tracked, target, client.access.namespace):
                    async with asyncio.timeout(limit):
                        return progress.exit_code(await _follow_to_end(client, tracked, logs=False))
            except TimeoutError:
                unfinished = [each for each in tracked if not each.view().ended]
            for each in unfinished:
                print_error(f"after {timeout}, {handle(each.job)} {progress.sentence(each.view())}")
            if unfinished:
                return TIMED_OUT
            return progress.exit_code([each.view() for each in tracked])


async def _follow_to_end(
    client: Client, tracked: Sequence[TrackedJob], *, logs: bool
) -> list[JobView]:
    views = await progress.follow_to_end(client, tracked, logs=logs)
    for each, view in zip(tracked, views, strict=True):
        if view.can_never_start and not each.gone:
            print_error(f"{handle(each.job)} cannot start: {view.reason}")
    return views
