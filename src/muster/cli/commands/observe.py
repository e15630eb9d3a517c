"""`muster wait`."""

import asyncio
from collections.abc import Sequence

from msgspec.structs import replace

from muster.api.k8s.duration import parse_duration
from muster.cli.connection import connect
from muster.cli.follow import many, progress
from muster.cli.follow.interrupt import on_interrupt
from muster.cli.follow.logs import Selection
from muster.cli.follow.tracker import TrackedJob, track
from muster.cli.options import Target
from muster.cli.past import find_live_or_deleted
from muster.cli.terminal import print_error, say
from muster.integrations.interface import GenericJob
from muster.kube.client import Client
from muster.view import tally
from muster.view.jobs import JobView, State

TIMED_OUT = 124  # as with timeout(1)


async def wait(target: Target, references: Sequence[str], timeout: str | None) -> int:
    limit = None if timeout is None else parse_duration(timeout, "--timeout")
    async with connect(target) as client:
        jobs, records = await find_live_or_deleted(client, references)
        code = await _wait_for(client, jobs, target, timeout, limit) if jobs else 0
    deleted = [_say_how_it_ended(each.job) for each in records]
    return code or progress.exit_code(deleted)


def _say_how_it_ended(deleted: JobView) -> JobView:
    """As if it had been followed to its end, which a cancelled job does not reach."""
    if deleted.state is State.CANCELLED or not deleted.ended:
        print_error(f"{deleted.handle} was deleted before it ended")
        return replace(deleted, exit_code=None)
    (print_error if deleted.exit_code else say)(f"{deleted.handle} {progress.sentence(deleted)}")
    return deleted


async def _wait_for(
    client: Client,
    jobs: Sequence[GenericJob],
    target: Target,
    timeout: str | None,
    limit: float | None,
) -> int:
    async with track(client, jobs) as tracked:
        try:
            with on_interrupt(jobs, tracked, target, client.access.namespace):
                async with asyncio.timeout(limit):
                    return progress.exit_code(await follow_to_end(client, tracked, logs=None))
        except TimeoutError:
            unfinished = [view for each in tracked if not (view := each.view()).ended]
        for line in many.describe(unfinished):
            print_error(f"after {timeout}, {line}")
        if unfinished:
            return TIMED_OUT
        return progress.exit_code([each.view() for each in tracked])


async def follow_to_end(
    client: Client, tracked: Sequence[TrackedJob], *, logs: Selection | None
) -> list[JobView]:
    follow = many.follow_to_end if many.are_many(tracked) else progress.follow_to_end
    views = await follow(client, tracked, logs=logs)
    present = (view for each, view in zip(tracked, views, strict=True) if not each.gone)
    for group in tally.alike([view for view in present if view.can_never_start]):
        print_error(f"{tally.subject(group)} cannot start: {group[0].reason}")
    return views
