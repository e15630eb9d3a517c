"""The command that enters a running job."""

from typing import Annotated

from typer import Argument, Option

from muster.cli.options import Target


async def exec(  # noqa: A001
    target: Target,
    job: Annotated[str, Argument(metavar="JOB", hidden=True)],
    command: Annotated[list[str] | None, Argument(metavar="-- COMMAND", hidden=True)] = None,
    rank: Annotated[
        str | None, Option(metavar="R", help="As in 3 or worker-3.  [default: the first]")
    ] = None,
) -> int:
    """Run a command, or a shell, inside a running job."""
    from muster.cli.commands.exec import execute

    return await execute(target, job, rank, command or [])
