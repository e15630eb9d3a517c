"""Following many jobs, such as an array's: a line for each end, and a summary.

Jobs that wait for the same reason share one line, and cost nothing until they change.
"""

import asyncio
import contextlib
from collections.abc import Sequence

from muster.cli.failure import failure_excerpt
from muster.cli.follow.logs import Logs, Selection
from muster.cli.follow.output import Output
from muster.cli.follow.progress import SETTLE, sentence
from muster.cli.follow.tracker import TrackedJob
from muster.cli.lookup import array_of
from muster.cli.tasks import background
from muster.cli.terminal import print_error, say
from muster.integrations.workload.attempts import attempts_of
from muster.kube.client import Client
from muster.view import tally
from muster.view.jobs import NO_CONTROLLER, JobView, State

FEW = 5  # jobs that are still followed one by one
MOST_EXCERPTS = 3
MOST_GROUPS = 20


def are_many(jobs: Sequence[TrackedJob]) -> bool:
    return len(jobs) > FEW or (len(jobs) > 1 and any(array_of(each.job) for each in jobs))


def describe(views: Sequence[JobView]) -> list[str]:
    """A line for each group of jobs that are alike."""
    groups = tally.alike(views)
    lines = [f"{tally.subject(group)} {sentence(group[0])}" for group in groups[:MOST_GROUPS]]
    if rest := [view for group in groups[MOST_GROUPS:] for view in group]:
        lines.append(f"{tally.subject(rest)}: {tally.counts(rest)}; `muster jobs` says why")
    return lines


async def follow_to_end(
    client: Client, jobs: Sequence[TrackedJob], *, logs: Selection | None
) -> list[JobView]:
    """Jobs that can never start are returned with no message, which is left to the caller."""
    follower = _Follower(client, jobs, logs)
    try:
        await follower.run()
    finally:
        follower.output.end_line()
    views = [each.view() for each in jobs]
    kept = [view for each, view in zip(jobs, views, strict=True) if view.ended or not each.gone]
    if len(kept) < len(jobs) or any(view.ended for view in kept):
        deleted = f"{len(jobs) - len(kept)} deleted" * (len(kept) < len(jobs))
        say(f"{tally.subject(views)}: {', '.join(filter(None, (tally.counts(kept), deleted)))}")
    if failed := [view for view in views if view.exit_code]:
        print_error(f"{tally.subject(failed)} failed")
    return views


class _Follower:
    def __init__(self, client: Client, jobs: Sequence[TrackedJob], logs: Selection | None) -> None:
        self.output = Output()
        self._client, self._jobs, self._logs = client, jobs, logs
        self._tasks: dict[TrackedJob, asyncio.Task[None]] = {}
        self._said = set[object]()
        self._given_up = set[str]()
        self._ended = self._excerpts = 0

    async def run(self) -> None:
        async with background() as spawn:
            self._tasks = {each: spawn(self._follow(each)) for each in self._jobs}
            await asyncio.wait(self._tasks.values())

    async def _follow(self, tracked: TrackedJob) -> None:
        view = tracked.view()
        had_ended = view.ended
        streams = Logs(self._client, tracked, self.output, view.name, self._logs or Selection())
        async with streams.streaming() if self._logs else contextlib.nullcontext():
            while not ((view := tracked.view()).ended or tracked.gone):
                if not view.can_never_start:
                    self._mention(view)
                    await tracked.change()
                elif await _is_stuck(tracked):
                    self._give_up_on(view.array)
                    return
            if view.ended and not had_ended and (self._logs or view.exit_code):
                await tracked.catch_up(self._client)
        self._ended += 1
        if view.ended and (view.exit_code or not had_ended):
            await self._report_end(tracked)

    def _mention(self, view: JobView) -> None:
        """Whatever has the same wait code is said once, and so is each job's own trouble."""
        is_news = view.wait == NO_CONTROLLER or (view.reason and not view.awaits_controller)
        topic = view.wait or (view.uid, view.reason)
        if is_news and topic not in self._said:
            self._said.add(topic)
            self.output.end_line()
            say(f"{view.handle} {sentence(view)}")

    async def _report_end(self, tracked: TrackedJob) -> None:
        view, count = tracked.view(), f"({self._ended} of {len(self._jobs)})"
        excerpt = ""
        if view.state is State.FAILED and self._excerpts < MOST_EXCERPTS and not self._logs:
            self._excerpts += 1
            attempts = attempts_of(tracked.job, tracked.workload, tracked.pods.values())
            excerpt = await failure_excerpt(self._client, view, tracked.job, attempts)
        self.output.end_line()
        if excerpt:
            say(excerpt)
        (print_error if view.exit_code else say)(f"{view.handle} {sentence(view)} {count}")

    def _give_up_on(self, array: str | None) -> None:
        """The members that wait for the turn of one that can never start would wait for ever."""
        if array is None or array in self._given_up:
            return
        self._given_up.add(array)
        for each, task in self._tasks.items():
            view = each.view()
            if view.array == array and view.state is State.WAITING and not view.can_never_start:
                task.cancel()


async def _is_stuck(tracked: TrackedJob) -> bool:
    return not await tracked.until(
        lambda: tracked.gone or not tracked.view().can_never_start, SETTLE
    )
