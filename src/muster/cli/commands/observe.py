"""`muster wait`."""

import asyncio
from collections.abc import Sequence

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
_ENDS = (State.SUCCEEDED, State.FAILED)


async def wait(target: Target, references: Sequence[str], timeout: str | None) -> int:
    limit = None if timeout is None else parse_duration(timeout, "--timeout")
    async with connect(target) as client:
        jobs, records = await find_live_or_deleted(client, references)
        code = await _wait_for(client, jobs, target, timeout, limit) if jobs else 0
    of_deleted = _report_deleted([each.job for each in records])
    return code or of_deleted


def _report_deleted(views: Sequence[JobView]) -> int:
    """As if they had been followed to their end, which a cancelled job does not reach."""
    ended = [view for view in views if view.state in _ENDS]
    code = progress.exit_code(ended)
    for state, report in ((State.SUCCEEDED, say), (State.FAILED, print_error)):
        for line in many.describe([view for view in ended if view.state is state]):
            report(line)
    if cancelled := [view for view in views if view.state not in _ENDS]:
        verb = "were deleted before they" if len(cancelled) > 1 else "was deleted before it"
        print_error(f"{tally.subject(cancelled)} {verb} ended")
    return code or int(bool(cancelled))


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
