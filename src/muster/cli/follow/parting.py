"""What to say on leaving a job that has not ended."""

import asyncio
import contextlib
from collections.abc import Iterator, Sequence

from muster.cli.lookup import command_for, handle
from muster.cli.syntax.target import Target
from muster.cli.terminal import say
from muster.formats.jobs import JobObject

MOST_LISTED = 5


def directions(job: JobObject, target: Target, namespace: str) -> str:
    return (
        f"  follow it: {command_for('logs -f', job, target, namespace)}\n"
        f"  cancel it: {command_for('cancel', job, target, namespace)}"
    )


@contextlib.contextmanager
def on_interrupt(jobs: Sequence[JobObject], target: Target, namespace: str) -> Iterator[None]:
    """Ctrl-C stops the command and not its jobs, which is worth saying. `jobs` may still grow."""
    try:
        yield
    except (asyncio.CancelledError, KeyboardInterrupt):
        if not jobs:
            say("interrupted; no job was submitted")
        for job in jobs[:MOST_LISTED]:
            say(f"interrupted; {handle(job)} goes on\n{directions(job, target, namespace)}")
        if len(jobs) > MOST_LISTED:
            say(f"so do {len(jobs) - MOST_LISTED} more, which `muster jobs` lists")
        raise
