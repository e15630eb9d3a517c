"""The commands that submit jobs."""

from typing import Annotated

from typer import Argument, Option

from muster.cli.errors import CommandError
from muster.cli.options import ManifestFormat, Target, with_fields_as_options
from muster.cli.submit.flags import Flags

Detach = Annotated[
    bool, Option("--detach", "-d", help="Print the job's name, and do not follow it.")
]
DryRun = Annotated[bool, Option("--dry-run", help="Check the job and print it; create nothing.")]
Output = Annotated[
    ManifestFormat | None, Option("--output", "-o", help="For --dry-run.  [default: yaml]")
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
    dry_run: DryRun = False,
    output: Output = None,
) -> int:
    """Queue a job or an sbatch script, stream its logs, and exit with its code."""
    from muster.cli.commands import run

    printed = _printed(dry_run, output)
    return await run.run(target, command or [], files or [], flags, detach=detach, dry_run=printed)


async def rerun(
    target: Target,
    job: Annotated[str, Argument(metavar="JOB", hidden=True)],
    name: Annotated[
        str | None, Option("--name", metavar="NAME", help="The new job's name.")
    ] = None,
    detach: Detach = False,
    dry_run: DryRun = False,
    output: Output = None,
) -> int:
    """Run a job again, as a new one. It may be live, ended or deleted."""
    from muster.cli.commands import run

    return await run.rerun(target, job, name, detach=detach, dry_run=_printed(dry_run, output))


def _printed(dry_run: bool, output: ManifestFormat | None) -> ManifestFormat | None:
    if output and not dry_run:
        raise CommandError("-o is the format of --dry-run; add that, or leave -o out")
    return output or ManifestFormat.YAML if dry_run else None
