"""Creating objects in order, and knowing at every moment which of them exist."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Awaitable, Iterable

from muster.api import upload
from muster.api.k8s.meta import Object, reader
from muster.api.kueue.constants import GATED_BY
from muster.cli.errors import CommandError
from muster.cli.lookup import handle
from muster.cli.submit import uploads
from muster.cli.submit.checks import STRICT
from muster.cli.submit.manifest import Item, Resolved
from muster.cli.submit.report import Report
from muster.integrations.composed.job import ComposedJob
from muster.integrations.interface import GenericJob
from muster.kube.client import Client
from muster.kube.errors import ApiError, Conflict, KubeError, LostReply, NotFound
from muster.kube.informer import key_of
from muster.kube.parallel import for_each_parallel
from muster.kube.resource import resource_of
from muster.view.names import queue_label


class Submission:
    def __init__(self, client: Client, report: Report) -> None:
        self.jobs: list[GenericJob] = []
        self.sources: dict[str, Resolved] = {}  # by the job's UID
        self.client = client
        self.report = report
        self._announces = True

    @contextlib.asynccontextmanager
    async def all_or_nothing(self, *, announces: bool) -> AsyncIterator[None]:
        """For the jobs of one command. A lone job is whole as soon as `create` has announced it."""
        self._announces = announces
        try:
            yield
        except BaseException:
            if not announces:
                await self._remove(self.jobs)
            raise

    async def create(self, resolved: Iterable[Resolved]) -> None:
        for each in resolved:
            if each.item.payloads:
                await self._create_with_payloads(each)
            else:
                await _uninterrupted(self._create(each, announces=self._announces))

    async def replace(self, job: GenericJob, resolved: Resolved) -> None:
        """Not all kinds let a job's templates change, so the job is created anew."""
        await delete_job(self.client, job)
        at = [each.metadata.uid for each in self.jobs].index(job.metadata.uid)
        del self.jobs[at]
        body, payloads = uploads.renewed(resolved.item.body, resolved.item.payloads)
        await self.create([resolved._replace(item=Item(body, resolved.item.origin, payloads))])
        self.jobs.insert(at, self.jobs.pop())

    async def _create_with_payloads(self, resolved: Resolved) -> None:
        """The job comes first, to own them. Until they are stored, a gate keeps it out of line."""
        gated = resolved.item.merged({"metadata": {"annotations": {GATED_BY: upload.GATE}}})
        before = len(self.jobs)
        try:
            await _uninterrupted(self._create(resolved._replace(item=gated), announces=False))
            job = self.jobs[before]
            for payload in resolved.item.payloads:
                await uploads.store(self.client, payload, job)
            ungated = {"metadata": {"uid": job.metadata.uid, "annotations": {GATED_BY: None}}}
            reply = await self.client.patch(resolved.resource, key_of(job), ungated)
        except BaseException:
            await self._remove(self.jobs[before:])
            raise
        self.jobs[before], self.sources[job.metadata.uid] = reader(type(job))(reply), resolved
        if self._announces:
            self._announce(job, resolved.item)

    async def _create(self, resolved: Resolved, *, announces: bool) -> None:
        item, resource, namespace, exists = resolved
        if exists:
            self.report.say(f"{item.kind} {item.name} is there already")
            return
        try:
            reply = await self.client.create(resource, namespace, item.body, STRICT)
        except LostReply as error:
            raise CommandError(
                f"{item} may or may not have been created: {error}. Look with `muster jobs` before"
                " trying again."
            ) from None
        except ApiError as error:
            raise CommandError(f"{item} was not created, nor anything after it: {error}") from None
        if not item.job_kind:
            self.report.say(f"created {item.kind} {item.name}".rstrip())
            return
        job = reader(item.job_kind)(reply)
        self.jobs.append(job)
        self.sources[job.metadata.uid] = resolved
        if announces:
            self._announce(job, item)

    def _announce(self, job: GenericJob, item: Item) -> None:
        self.report.say(f"submitted {handle(job)} to queue {queue_label(item.queue)}")

    async def _remove(self, jobs: list[GenericJob]) -> None:
        remaining = {job.metadata.uid: job for job in self.jobs}

        async def remove(job: GenericJob) -> None:
            await delete_job(self.client, job)
            del remaining[job.metadata.uid]

        try:
            await _uninterrupted(for_each_parallel(jobs, remove))
        except KubeError as error:
            self.report.warn(f"cannot remove what was submitted: {error}; see `muster jobs`")
        finally:
            self.jobs[:] = remaining.values()


async def _uninterrupted(requests: Awaitable[None]) -> None:
    """Ctrl-C waits for them, so that what the user is then told is true."""
    task = asyncio.ensure_future(requests)
    try:
        await asyncio.shield(task)
    except asyncio.CancelledError:
        await task
        raise


async def delete_job(client: Client, job: GenericJob) -> None:
    """Delete the job and its pods. The UID protects a newer job that has the same name."""

    async def delete(stored: Object) -> None:
        with contextlib.suppress(NotFound, Conflict):
            await client.delete(resource_of(type(stored)), key_of(stored), uid=stored.metadata.uid)

    await for_each_parallel(job.pods if isinstance(job, ComposedJob) else [job], delete)
