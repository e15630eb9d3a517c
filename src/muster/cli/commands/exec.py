"""`muster exec`."""

from collections.abc import Sequence

from muster.cli.connection import connect
from muster.cli.errors import CommandError
from muster.cli.follow import progress
from muster.cli.follow.tracker import track
from muster.cli.lookup import find_jobs, handle
from muster.cli.options import Target
from muster.cli.shell import choice, console
from muster.cli.signals import orderly_exit


async def execute(target: Target, reference: str, rank: str | None, command: Sequence[str]) -> int:
    async with connect(target) as client:
        job, *others = await find_jobs(client, [reference])
        if others:
            raise CommandError(
                f"{reference!r} stands for {len(others) + 1} jobs; name one, such as {handle(job)}"
            )
        async with track(client, [job]) as (tracked,):
            if not (pods := choice.running(tracked.pods.values())):
                state = progress.sentence(tracked.view())
                raise CommandError(f"{handle(job)} has no running pod to enter; it {state}")
        pod = choice.pod_of_rank(job, pods, rank)
        container, terminal = choice.main_container(pod), console.has_terminal()
        with orderly_exit():
            return await console.run(
                client, pod, container, command or choice.SHELL, terminal=terminal
            )
