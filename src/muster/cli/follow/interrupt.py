"""What to tell the user when a command exits while its jobs go on."""

import asyncio
import contextlib
import sys
from collections.abc import Iterator, Sequence

from muster.cli.follow.tracker import TrackedJob
from muster.cli.lookup import command_for, common_array, handle
from muster.cli.options import Target
from muster.cli.terminal import say
from muster.integrations.interface import GenericJob
from muster.view.names import array_handle

MOST_LISTED = 5


def next_steps(
    job: GenericJob, target: Target, namespace: str, *, whole_array: bool = False
) -> str:
    follow, cancel = (
        command_for(verb, job, target, namespace, whole_array=whole_array)
        for verb in ("logs -f", "cancel")
    )
    return f"  follow it: {follow}\n  cancel it: {cancel}"


@contextlib.contextmanager
def on_interrupt(
    jobs: Sequence[GenericJob], tracked: Sequence[TrackedJob], target: Target, namespace: str
) -> Iterator[None]:
    """On Ctrl-C, list the jobs that go on, since it stops only the command.

    `jobs` and `tracked` are read only then, so the caller may still append to them.
    """
    try:
        yield
    except (asyncio.CancelledError, KeyboardInterrupt):
        if sys.stderr.isatty():
            print(file=sys.stderr)  # after the terminal's own ^C
        ended = {each.job.metadata.uid for each in tracked if each.gone or each.view().ended}
        running = [job for job in jobs if job.metadata.uid not in ended]
        if not running:
            say(f"interrupted; {'no job is left to end' if jobs else 'no job was submitted'}")
        elif array := common_array(jobs):
            steps = next_steps(running[0], target, namespace, whole_array=True)
            say(f"interrupted; {array_handle(array)} goes on\n{steps}")
            raise
        for job in running[:MOST_LISTED]:
            say(f"interrupted; {handle(job)} goes on\n{next_steps(job, target, namespace)}")
        if len(running) > MOST_LISTED:
            say(f"so do {len(running) - MOST_LISTED} more, which `muster jobs` lists")
        raise
