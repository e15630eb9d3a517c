"""Submitting a command or manifests. Nothing here prints: messages go to a `Report`."""

from collections.abc import Sequence

from muster.api.schema.ignored_fields import warning
from muster.cli.connection import is_local
from muster.cli.options import Target
from muster.cli.submit import compose, host
from muster.cli.submit.checks import check
from muster.cli.submit.creation import Submission
from muster.cli.submit.ignored import ignored_fields
from muster.cli.submit.manifest import Item, Resolved
from muster.cli.submit.report import QUIET, Report
from muster.cli.submit.request import Prepared, Request, prepare
from muster.cli.submit.security import PodSecurity
from muster.integrations.interface import GenericJob
from muster.kube.client import Client


async def submit(
    client: Client, target: Target, request: Request, report: Report = QUIET
) -> list[GenericJob]:
    """Returns the job, or an array's jobs in order. If it fails, it leaves none behind."""
    submission = Submission(client, report)
    await submit_command(submission, target, prepare(request, report))
    return submission.jobs


async def submit_command(submission: Submission, target: Target, prepared: Prepared) -> None:
    client, plan = submission.client, prepared.plan
    annotations = dict(prepared.request.annotations)
    machine = await host.describe(client, plan.command[0]) if is_local(client.access) else None
    items = [Item(compose.job(plan, machine)).merged({"metadata": {"annotations": annotations}})]
    await _create(submission, await check(client, items, target, prepared.request.flags.queue))


async def submit_manifests(
    submission: Submission, target: Target, items: Sequence[Item], queue: str | None
) -> None:
    client = submission.client
    if is_local(client.access):
        items = await host.with_own_ports(client, items)
    resolved = await check(client, items, target, queue)
    for each in resolved:
        if fields := await ignored_fields(client, each):
            submission.report.warn(f"{each.item}: {warning(fields)}")
    await _create(submission, resolved)


async def _create(submission: Submission, resolved: Sequence[Resolved]) -> None:
    client = submission.client
    security = PodSecurity(client, submission.report, local=is_local(client.access))
    await submission.create(await security.adapt(resolved))
    await security.resubmit_refused(submission)
