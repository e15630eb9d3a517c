"""Telling the user where a job stands, each time that this changes, until it has ended."""

import asyncio
import contextlib
import re
import time
from collections.abc import Callable, Sequence

import msgspec

from muster.api.k8s.meta import Object
from muster.cli.follow.logs import Logs
from muster.cli.follow.output import Output
from muster.cli.follow.tracker import TrackedJob
from muster.cli.lookup import handle
from muster.cli.tasks import background
from muster.cli.terminal import print_error, say
from muster.kube.client import Client
from muster.kube.errors import KubeError
from muster.kube.resource import EVENTS
from muster.view.jobs import JobView, State

POLL_EVERY = 0.25
SETTLE = 1.5  # a controller may see a job before the queue that was created just ahead of it
SLOW_AFTER = 4.0  # until then, it is normal that nothing has happened


class _Event(msgspec.Struct):
    message: str = ""


def sentence(view: JobView) -> str:
    """What follows the job's name."""
    if view.ended:
        return ": ".join(filter(None, (view.state.lower(), view.reason)))
    if view.reason and view.reason.startswith(("waiting ", "on hold")):
        return f"is {view.reason}"
    return ": ".join(filter(None, (f"is {view.state.lower()}", view.reason)))


async def report_progress(
    client: Client,
    tracked: TrackedJob,
    output: Output,
    enough: Callable[[JobView, float], bool] = lambda view, lasted: False,
) -> JobView:
    """Until it ends, is deleted, can never start, or has been as it is for `enough`."""
    standing, since, told = "", 0.0, set[str]()
    while True:
        view = tracked.view()
        if view.ended or tracked.gone:
            await tracked.catch_up(client)
            return tracked.view()
        if sentence(view) != standing:
            # Pods that are stuck take turns at their reasons, which need telling only once each.
            told = told if view.state in (State.STARTING, State.RUNNING) else set()
            standing, since = sentence(view), time.monotonic()
        lasted = time.monotonic() - since
        if view.can_never_start and lasted >= SETTLE:
            return view
        if (news := await _news(client, tracked, view, lasted)) and news not in told:
            told.add(news)
            output.end_line()
            say(f"{handle(tracked.job)} {news}")
        if not view.can_never_start and enough(view, lasted):
            return view
        await tracked.change(within=1 if lasted > SLOW_AFTER else POLL_EVERY)


async def _news(client: Client, tracked: TrackedJob, view: JobView, lasted: float) -> str:
    quiet_start = view.state is State.STARTING and not view.reason
    if view.can_never_start or ((quiet_start or view.awaits_controller) and lasted < SLOW_AFTER):
        return ""
    if view.state is State.RUNNING and not (
        view.reason or view.pods.running or view.pods.succeeded
    ):
        return ""  # it has failed at once, as its end will tell
    if quiet_start:
        # Why a pod cannot be created, or a volume be mounted, is told in events alone.
        warning = await _last_warning(client, next(iter(tracked.pods.values()), tracked.job))
        return sentence(msgspec.structs.replace(view, reason=warning))
    return sentence(view)


async def _last_warning(client: Client, subject: Object) -> str:
    query = {"fieldSelector": f"involvedObject.uid={subject.metadata.uid},type=Warning"}
    with contextlib.suppress(KubeError):
        if events := await client.list(EVENTS, _Event, subject.metadata.namespace, query):
            # Each try at creating a pod has a new name in it, and the same cause.
            return re.sub(r'pods "[^"]*" is ', "its pod is ", events[-1].message)
    return ""


async def follow_to_end(client: Client, jobs: Sequence[TrackedJob], *, logs: bool) -> list[JobView]:
    """Follow them all to their ends, and tell each end. One that can never start is left untold."""
    output = Output()

    async def one(tracked: TrackedJob) -> JobView:
        name = handle(tracked.job)
        streams = Logs(client, tracked, output, name if len(jobs) > 1 else "")
        async with streams.streaming() if logs else contextlib.nullcontext():
            view = await report_progress(client, tracked, output)
        output.end_line()
        if view.ended:
            (print_error if view.exit_code else say)(f"{name} {sentence(view)}")
        elif tracked.gone:
            print_error(f"{name} was deleted before it ended")
        return view

    try:
        async with background() as spawn:
            tasks: list[asyncio.Task[JobView]] = [spawn(one(tracked)) for tracked in jobs]
            return [await task for task in tasks]
    finally:
        output.end_line()


def exit_code(views: Sequence[JobView]) -> int:
    """That of the first job that did not succeed."""
    codes = (1 if view.exit_code is None else view.exit_code for view in views)
    return next((code if 0 < code < 256 else 1 for code in codes if code), 0)
