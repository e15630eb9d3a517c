"""Creating objects in order, and knowing at every moment which of them exist."""

import asyncio
import contextlib
from collections.abc import Sequence

from muster.api.k8s.meta import reader
from muster.cli.errors import CommandError
from muster.cli.lookup import handle
from muster.cli.submit.checks import STRICT
from muster.cli.submit.manifest import Resolved
from muster.cli.submit.report import Report
from muster.integrations.interface import GenericJob
from muster.kube.client import Client
from muster.kube.errors import ApiError, Conflict, LostReply, NotFound
from muster.kube.informer import key_of
from muster.kube.resource import resource_of
from muster.view.names import queue_label


class Submission:
    def __init__(self, client: Client, report: Report) -> None:
        self.jobs: list[GenericJob] = []
        self.sources: dict[str, Resolved] = {}  # by the job's UID
        self.client = client
        self.report = report

    async def create(self, resolved: Sequence[Resolved]) -> None:
        for each in resolved:
            # Ctrl-C waits for the request, so that what the user is then told is true.
            creating = asyncio.create_task(self._create(each))
            try:
                await asyncio.shield(creating)
            except asyncio.CancelledError:
                await creating
                raise

    async def replace(self, job: GenericJob, resolved: Resolved) -> None:
        """Not all kinds let a job's templates change, so the job is created anew."""
        await delete_job(self.client, job)
        at = [each.metadata.uid for each in self.jobs].index(job.metadata.uid)
        del self.jobs[at]
        await self.create([resolved])
        self.jobs.insert(at, self.jobs.pop())

    async def _create(self, resolved: Resolved) -> None:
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
        self.report.say(f"submitted {handle(job)} to queue {queue_label(item.queue)}")


async def delete_job(client: Client, job: GenericJob) -> None:
    """Delete the job and its pods. The UID protects a newer job that has the same name."""
    with contextlib.suppress(NotFound, Conflict):
        await client.delete(resource_of(type(job)), key_of(job), uid=job.metadata.uid)
