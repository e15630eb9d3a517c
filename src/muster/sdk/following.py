"""Finding a submitted job again, in the cluster or the history, and waiting for its end."""

import asyncio
import contextlib
from typing import NamedTuple

from muster.cli import lookup
from muster.cli.follow import progress
from muster.cli.follow.tracker import TrackedJob, track
from muster.cli.objects import by_name, objects
from muster.cli.past import find_deleted
from muster.integrations.interface import GenericJob
from muster.integrations.kubeflow.pytorch import PyTorchJob
from muster.kube.client import Client
from muster.sdk.errors import JobFailed
from muster.view import names
from muster.view.jobs import JobView


class Identity(NamedTuple):
    namespace: str
    name: str
    uid: str

    @property
    def handle(self) -> str:
        return names.handle(PyTorchJob, self.name)


class Seen(NamedTuple):
    view: JobView
    tracked: TrackedJob | None  # None if it has been deleted


async def find(client: Client, which: Identity) -> GenericJob | None:
    named = await objects(client, PyTorchJob, which.namespace, by_name(which.name))
    return next((job for job in named if job.metadata.uid == which.uid), None)


async def look(client: Client, which: Identity, *, until_ended: bool = False) -> Seen:
    if job := await find(client, which):
        async with track(client, [job]) as (tracked,):
            if until_ended:
                await _until_ended(tracked)
                await tracked.catch_up(client)
        if not tracked.gone:
            return Seen(tracked.view(), tracked)
    try:
        deleted = lookup.NoSuchJob(f"{which.handle} was deleted")
        return Seen((await find_deleted(client, which.uid, deleted))[0].job, None)
    except lookup.NoSuchJob as error:
        raise JobFailed(str(error)) from None


async def ended(client: Client, which: Identity, timeout: float | None) -> Seen:
    with contextlib.suppress(TimeoutError):
        async with asyncio.timeout(timeout):
            return await look(client, which, until_ended=True)
    if not (seen := await look(client, which)).view.ended:
        raise TimeoutError(f"after {timeout} s, {which.handle} {progress.sentence(seen.view)}")
    return seen


async def is_stuck(tracked: TrackedJob) -> bool:
    """Whether it can never start. A job may seem so just after its queue was created."""
    return not await tracked.until(lambda: not tracked.view().can_never_start, progress.SETTLE)


async def _until_ended(tracked: TrackedJob) -> None:
    while not (tracked.gone or tracked.view().ended):
        if await is_stuck(tracked):
            raise JobFailed(
                f"{lookup.handle(tracked.job)} cannot start: {tracked.view().reason}\nIt stays in"
                " line, and starts once that is mended. `cancel()` removes it."
            )
        await tracked.change(within=1)
