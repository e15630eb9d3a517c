"""Showing the last lines of whatever failed first in a job."""

from muster.api.kueue.attempts import FirstFailure
from muster.integrations.interface import GenericJob
from muster.kube.client import Client
from muster.view.jobs import JobView


async def failure_excerpt(
    client: Client, view: JobView, job: GenericJob | None, failure: FirstFailure | None
) -> str:
    """A heading and the lines below it. Empty if nothing failed, or its log cannot be had."""
    if failure is None or view.exit_code == 0:
        return ""
    from muster.logs.find import last_lines  # a command that meets no failure need not load it

    if not (lines := await last_lines(client, view.namespace, view.uid, job, failure)):
        return ""
    who = f"rank {failure.rank}" if failure.rank else f"pod {failure.pod}"
    heading = f"the last lines of {who} of {view.handle}, which failed first"
    if failure.attempt > 1 or not view.ended:
        heading += f" in attempt {failure.attempt}"
    return "\n".join([f"{heading}:", *(f"| {line.expandtabs()}" for line in lines)])
