"""What to say on leaving a job that has not ended."""

import asyncio
import contextlib
import sys
from collections.abc import Iterator, Sequence

from muster.cli.follow.tracker import TrackedJob
from muster.cli.lookup import command_for, handle
from muster.cli.options import Target
from muster.cli.terminal import say
from muster.integrations.interface import GenericJob

MOST_LISTED = 5


def next_steps(job: GenericJob, target: Target, namespace: str) -> str:
    return (
        f"  follow it: {command_for('logs -f', job, target, namespace)}\n"
        f"  cancel it: {command_for('cancel', job, target, namespace)}"
    )


@contextlib.contextmanager
def on_interrupt(
    jobs: Sequence[GenericJob], tracked: Sequence[TrackedJob], target: Target, namespace: str
) -> Iterator[None]:
    """Ctrl-C stops the command and not its jobs. Both lists are read only when it comes."""
    try:
        yield
    except (asyncio.CancelledError, KeyboardInterrupt):
        if sys.stderr.isatty():
            print(file=sys.stderr)  # after the terminal's own ^C
        over = {each.job.metadata.uid for each in tracked if each.gone or each.view().ended}
        going = [job for job in jobs if job.metadata.uid not in over]
        if not going:
            say(f"interrupted; {'no job is left to end' if jobs else 'no job was submitted'}")
        for job in going[:MOST_LISTED]:
            say(f"interrupted; {handle(job)} goes on\n{next_steps(job, target, namespace)}")
        if len(going) > MOST_LISTED:
            say(f"so do {len(going) - MOST_LISTED} more, which `muster jobs` lists")
        raise
