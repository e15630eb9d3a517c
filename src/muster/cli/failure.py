"""Showing the last lines of whatever failed first in a job."""

from collections.abc import Sequence

from muster.api.kueue.attempts import Attempt
from muster.integrations.interface import GenericJob
from muster.kube.client import Client
from muster.view.jobs import JobView


async def failure_excerpt(
    client: Client, view: JobView, job: GenericJob | None, attempts: Sequence[Attempt]
) -> str:
    """A heading and the lines below it. Empty if nothing failed, or its log cannot be had.

    It is of the failure that ended the job, or of the one after which the job is trying again.
    """
    recent = attempts[-1:] if view.ended else attempts[-2:]
    failure = next(filter(None, (each.first_failure for each in reversed(recent))), None)
    if failure is None or view.exit_code == 0:
        return ""
    from muster.logs.find import last_lines  # a command that meets no failure need not load it

    if not (lines := await last_lines(client, view.namespace, view.uid, job, failure)):
        return ""
    who = f"rank {failure.rank}" if failure.rank else f"pod {failure.pod}"
    heading = f"the last lines of {who} of {view.handle}, which failed first"
    if len(attempts) > 1:
        heading += f" in attempt {failure.attempt}"
    return "\n".join([f"{heading}:", *(f"| {line.expandtabs()}" for line in lines)])
