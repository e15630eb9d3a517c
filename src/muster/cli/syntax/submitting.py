"""The commands that submit jobs."""

from typing import Annotated

from typer import Argument, Option

from muster.cli.options import Target, with_fields_as_options
from muster.cli.submit.flags import Flags

Detach = Annotated[
    bool, Option("--detach", "-d", help="Print the job's name, and do not follow it.")
]


@with_fields_as_options
async def run(
    target: Target,
    flags: Flags,
    command: Annotated[list[str] | None, Argument(metavar="-- COMMAND", hidden=True)] = None,
    files: Annotated[
        list[str] | None,
        Option("--filename", "-f", metavar="FILE", help="Run a manifest instead; - is stdin."),
    ] = None,
    detach: Detach = False,
) -> int:
    """Queue a job, stream its logs, and exit with its code."""
    from muster.cli.commands import run

    return await run.run(target, command or [], files or [], flags, detach=detach)
