"""The commands that look at jobs and steer them."""

from typing import Annotated, Literal

from typer import Argument, Option

from muster.cli.options import Format, Listing, Target

Jobs = Annotated[list[str], Argument(metavar="JOB", hidden=True)]
Output = Annotated[Format, Option("--output", "-o", help="JSON is stable across releases.")]
Rows = Annotated[Listing, Option("--output", "-o", help="JSON and CSV are stable across releases.")]
Everywhere = Annotated[bool, Option("--all-namespaces", "-A", help="Look in every namespace.")]


async def jobs(
    target: Target,
    mine: Annotated[bool, Option("--mine", help="Only the jobs that you submitted.")] = False,
    state: Annotated[
        list[str] | None,
        Option("--state", metavar="STATE", help="Only the jobs in this state. Repeatable."),
    ] = None,
    since: Annotated[
        str | None,
        Option(metavar="TIME", help="All jobs since then, deleted ones too: 7d, or 2030-01-31."),
    ] = None,
    output: Rows = Listing.TABLE,
    everywhere: Everywhere = False,
) -> int:
    """List jobs, and what each waits for."""
    from muster.cli.commands import listings

    return await listings.jobs(target, output, state or [], since, mine=mine, everywhere=everywhere)


async def show(
    target: Target,
    job: Annotated[str, Argument(metavar="JOB", hidden=True)],
    output: Output = Format.TABLE,
) -> int:
    """Show what a job ran, its attempts and its GPU-hours."""
    from muster.cli.commands import show

    return await show.show(target, job, output)


async def usage(
    target: Target,
    by: Annotated[
        Literal["queue", "user", "namespace"], Option(help="What to sum by.", case_sensitive=False)
    ] = "queue",
    since: Annotated[
        str, Option(metavar="TIME", help="How far back to go: 7d, or 2030-01-31.")
    ] = "30d",
    output: Rows = Listing.TABLE,
    everywhere: Everywhere = False,
) -> int:
    """Sum GPU-hours: useful, starting, lost and idle."""
    from muster.cli.commands import usage

    return await usage.usage(target, by, since, output, everywhere=everywhere)


async def queues(
    target: Target, output: Rows = Listing.TABLE, everywhere: Everywhere = False
) -> int:
    """List queues, and how much of their quota is used."""
    from muster.cli.commands import listings

    return await listings.queues(target, output, everywhere=everywhere)


async def why(
    target: Target,
    job: Annotated[str, Argument(metavar="JOB", hidden=True)],
    output: Output = Format.TABLE,
) -> int:
    """Say what a job waits for and when it will start, or what happened to it."""
    from muster.cli.commands import why

    return await why.why(target, job, output)


async def logs(
    target: Target,
    job: Annotated[str, Argument(metavar="JOB", hidden=True)],
    follow: Annotated[bool, Option("--follow", "-f", help="Go on until the job ends.")] = False,
    rank: Annotated[
        str | None, Option(metavar="R", help="Only this rank, such as 3 or worker-3.")
    ] = None,
    attempt: Annotated[
        int | None, Option(metavar="N", min=1, help="This attempt, and not the latest that ran.")
    ] = None,
    tail: Annotated[
        int | None,
        Option(metavar="N", min=0, max=10**9, help="Only the last N lines of each container."),
    ] = None,
) -> int:
    """Print the logs of a job, an array or a glob, even if their pods are gone."""
    from muster.cli.commands import logs
    from muster.cli.follow.logs import Selection

    return await logs.logs(target, job, Selection(rank, tail), attempt, follow=follow)


async def wait(
    target: Target,
    jobs: Jobs,
    timeout: Annotated[
        str | None, Option(metavar="TIME", help="Exit with 124 after this long, as in 90s or 2h.")
    ] = None,
) -> int:
    """Wait for a job to end, and exit with its code."""
    from muster.cli.commands import observe

    return await observe.wait(target, jobs, timeout)


async def cancel(target: Target, jobs: Jobs) -> int:
    """Delete a job and its pods. Only a history keeps its logs."""
    from muster.cli.commands import control

    return await control.cancel(target, jobs)


async def hold(target: Target, jobs: Jobs) -> int:
    """Take a job out of line, and stop it if it runs."""
    from muster.cli.commands import control

    return await control.set_active(target, jobs, active=False)


async def resume(target: Target, jobs: Jobs) -> int:
    """Put a held or aborted job back in line."""
    from muster.cli.commands import control

    return await control.set_active(target, jobs, active=True)
