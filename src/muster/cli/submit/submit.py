"""Submitting a command or manifests. Nothing here prints: messages go to a `Report`."""

import hashlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from muster import keys
from muster.api.schema.ignored_fields import warning
from muster.cli.connection import is_local
from muster.cli.options import Target
from muster.cli.submit import compose, host, naming, uploads
from muster.cli.submit.checks import check
from muster.cli.submit.creation import Submission
from muster.cli.submit.ignored import ignored_fields
from muster.cli.submit.manifest import Item, Resolved
from muster.cli.submit.report import QUIET, Report
from muster.cli.submit.request import Prepared, Request, prepare
from muster.cli.submit.routing import check_flavor, check_level, check_priority
from muster.cli.submit.security import PodSecurity
from muster.cli.submit.sweeps import Marks, jobs_of_sweep
from muster.integrations.interface import GenericJob
from muster.kube.client import Client
from muster.view.names import array_handle, queue_label


class Drafted(NamedTuple):
    """A command's jobs, before any is created. Only the first is checked, as all are alike."""

    first: Resolved
    others: Sequence[Marks]
    ports: Iterator[int]

    def copies(self, first: Resolved) -> Iterator[Resolved]:
        for marks in self.others:
            item = Item(marks.put_on(naming.renamed(first.item.body, marks.name)))
            yield first._replace(item=host.with_port(item, next(self.ports)))


async def submit(
    client: Client, target: Target, request: Request, report: Report = QUIET
) -> list[GenericJob]:
    """Returns the job, or an array's jobs in order. If it fails, it leaves none behind."""
    submission = Submission(client, report)
    await submit_command(submission, target, prepare(request, report))
    return submission.jobs


async def submit_command(submission: Submission, target: Target, prepared: Prepared) -> None:
    client, plan, report = submission.client, prepared.plan, submission.report
    prepared = await _with_shared_workdir(client, prepared)
    drafted = await draft_command(client, target, prepared)
    if is_local(client.access):
        await host.provide_claims(client, {mount.claim for mount in plan.mounts}, report)
    is_array = prepared.sweep.indexes is not None
    async with submission.all_or_nothing(announces=not is_array):
        await _create(submission, [drafted.first])
        (first,) = (submission.sources[job.metadata.uid] for job in submission.jobs)
        await submission.create(drafted.copies(first))
        for payload in first.item.payloads if drafted.others else ():
            await uploads.share(client, payload, submission.jobs[1:])
    if is_array:
        size, queue = len(submission.jobs), queue_label(first.item.queue)
        report.say(f"submitted {array_handle(plan.name)}, an array of {size}, to queue {queue}")


async def draft_command(client: Client, target: Target, prepared: Prepared) -> Drafted:
    request, plan, sweep = prepared
    first, *others = marks = await jobs_of_sweep(client, sweep, plan.name)
    naming.check_length(max((each.name for each in marks), key=len), plan.nodes)
    ports = await host.ports(client)
    program = request.program or plan.command[0]
    machine = host.describe(program, next(ports)) if is_local(client.access) else None
    body = first.put_on(compose.job(plan._replace(name=first.name), machine))
    item = Item(body, payloads=plan.payloads.all())
    labels = {keys.WORKDIR: digest} if (digest := _workdir_digest(plan)) else {}
    item = item.merged({"metadata": {"annotations": dict(request.annotations), "labels": labels}})
    (resolved,) = await check(client, [item], target, request.flags.queue)
    await check_flavor(client, resolved, plan.gpus.flavor)
    await check_priority(client, plan.priority)
    for word in plan.within.values():
        await check_level(client, word)
    return Drafted(resolved, others, ports)


async def submit_manifests(
    submission: Submission, target: Target, items: Sequence[Item], queue: str | None
) -> None:
    resolved = await draft_manifests(submission.client, target, items, queue, submission.report)
    await _create(submission, resolved)


async def draft_manifests(
    client: Client, target: Target, items: Sequence[Item], queue: str | None, report: Report
) -> list[Resolved]:
    if is_local(client.access):
        items = await host.with_own_ports(client, items)
    resolved = await check(client, items, target, queue)
    for each in resolved:
        for text in each.item.doubts():
            report.warn(f"{each.item}: {text}")
        if fields := await ignored_fields(client, each):
            report.warn(f"{each.item}: {warning(fields)}")
    return resolved


async def restricted(
    client: Client, resolved: Sequence[Resolved], report: Report
) -> list[Resolved]:
    """As they would be submitted, as far as Pod Security's level can be told beforehand."""
    return await PodSecurity(client, report, local=is_local(client.access)).adapt(resolved)


async def _create(submission: Submission, resolved: Sequence[Resolved]) -> None:
    client = submission.client
    security = PodSecurity(client, submission.report, local=is_local(client.access))
    await submission.create(await security.adapt(resolved))
    await security.resubmit_refused(submission)


async def _with_shared_workdir(client: Client, prepared: Prepared) -> Prepared:
    """So that a loop of `muster run` stores one copy, as an array does."""
    plan, workdir = prepared.plan, prepared.plan.payloads.workdir
    if workdir and (name := await uploads.stored_workdir(client, _workdir_digest(plan))):
        payloads = plan.payloads._replace(workdir=workdir._replace(name=name, is_stored=True))
        return prepared._replace(plan=plan._replace(payloads=payloads))
    return prepared


def _workdir_digest(plan: compose.Plan) -> str:
    if not (workdir := plan.payloads.workdir):
        return ""
    archive = b"".join(data for part in workdir.parts for data in part.values())
    return hashlib.sha224(archive).hexdigest()  # short enough for a label
