"""Printing a job's state each time that it changes, until the job has ended."""

import asyncio
import contextlib
import re
import time
from collections.abc import Callable, Sequence

import msgspec

from muster.api.k8s.meta import Object
from muster.cli.failure import failure_excerpt
from muster.cli.follow.logs import Logs, Selection
from muster.cli.follow.output import Output
from muster.cli.follow.tracker import TrackedJob
from muster.cli.lookup import handle
from muster.cli.tasks import background
from muster.cli.terminal import print_error, say
from muster.integrations.workload.attempts import attempts_of
from muster.kube.client import Client
from muster.kube.errors import KubeError
from muster.kube.resource import EVENTS
from muster.view.jobs import JobView, State

POLL_EVERY = 0.25
SETTLE = 1.5  # a controller may see a job before the queue that was created just ahead of it
SLOW_AFTER = 4.0  # seconds; until then it is normal that nothing has happened


class _Event(msgspec.Struct):
    message: str = ""


def sentence(view: JobView) -> str:
    """The job's state as the rest of a sentence that begins with its name: "is running"."""
    if view.ended:
        return ": ".join(filter(None, (view.state.lower(), view.reason)))
    if view.reason and view.reason.startswith(("waiting ", "on hold")):
        return f"is {view.reason}"
    return ": ".join(filter(None, (f"is {view.state.lower()}", view.reason)))


async def report_progress(
    client: Client,
    tracked: TrackedJob,
    output: Output,
    done: Callable[[JobView, float], bool] = lambda view, elapsed: False,
) -> JobView:
    """Print each change until the job ends, is deleted or can never start.

    It also returns once `done(view, seconds)` is true, for the seconds since the last change.
    """
    current, since, printed = "", 0.0, set[str]()
    while True:
        view = tracked.view()
        if view.ended or tracked.gone:
            await tracked.catch_up(client)
            return tracked.view()
        if sentence(view) != current:
            # A stuck pod alternates between reasons, and each is printed only once.
            printed = printed if view.state in (State.STARTING, State.RUNNING) else set()
            current, since = sentence(view), time.monotonic()
        elapsed = time.monotonic() - since
        if view.can_never_start and elapsed >= SETTLE:
            return view
        if (update := await _update_text(client, tracked, view, elapsed)) and update not in printed:
            printed.add(update)
            output.end_line()
            say(f"{handle(tracked.job)} {update}")
        if not view.can_never_start and done(view, elapsed):
            return view
        await tracked.change(within=1 if elapsed > SLOW_AFTER else POLL_EVERY)


async def _update_text(client: Client, tracked: TrackedJob, view: JobView, elapsed: float) -> str:
    """What to print for this state. Empty if it is not worth printing yet."""
    quiet_start = view.state is State.STARTING and not view.reason
    if view.can_never_start or ((quiet_start or view.awaits_controller) and elapsed < SLOW_AFTER):
        return ""
    has_news = view.reason or view.pods.running or view.pods.succeeded
    if view.state is State.RUNNING and not has_news:
        return ""  # its pods failed at once, and the final message will say so
    if quiet_start:
        # Why a pod cannot be created, or a volume be mounted, shows only in Events.
        warning = await _last_warning(client, next(iter(tracked.pods.values()), tracked.job))
        return sentence(msgspec.structs.replace(view, reason=warning))
    return sentence(view)


async def _last_warning(client: Client, subject: Object) -> str:
    query = {"fieldSelector": f"involvedObject.uid={subject.metadata.uid},type=Warning"}
    with contextlib.suppress(KubeError):
        if events := await client.list(EVENTS, _Event, subject.metadata.namespace, query):
            # Each retry names a new pod. Without the name, the same cause is printed only once.
            return re.sub(r'pods "[^"]*" is ', "its pod is ", events[-1].message)
    return ""


async def follow_to_end(
    client: Client, jobs: Sequence[TrackedJob], *, logs: Selection | None
) -> list[JobView]:
    """Follow the jobs until each has ended, and print how it ended.

    A job that can never start is returned with no message, which is left to the caller.
    """
    output = Output()

    async def follow(tracked: TrackedJob) -> JobView:
        name = handle(tracked.job)
        streams = Logs(client, tracked, output, name if len(jobs) > 1 else "", logs or Selection())
        async with streams.streaming() if logs else contextlib.nullcontext():
            view = await report_progress(client, tracked, output)
        output.end_line()
        if view.ended:
            # The log of a lone pod has just been shown.
            if view.exit_code and not (logs and len(jobs) == 1 and view.pods.wanted <= 1):
                attempts = attempts_of(tracked.job, tracked.workload, tracked.pods.values())
                if excerpt := await failure_excerpt(client, view, tracked.job, attempts):
                    say(excerpt)
            (print_error if view.exit_code else say)(f"{name} {sentence(view)}")
        elif tracked.gone:
            print_error(f"{name} was deleted before it ended")
        return view

    try:
        async with background() as spawn:
            tasks: list[asyncio.Task[JobView]] = [spawn(follow(tracked)) for tracked in jobs]
            return [await task for task in tasks]
    finally:
        output.end_line()


def exit_code(views: Sequence[JobView]) -> int:
    """The exit code of the first job that did not succeed, or 0."""
    codes = (1 if view.exit_code is None else view.exit_code for view in views)
    return next((code if 0 < code < 256 else 1 for code in codes if code), 0)
