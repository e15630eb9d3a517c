"""The command that checks manifests, or a cluster."""

from typing import Annotated

from typer import Argument, Option

from muster.cli.options import Listing, Target
from muster.cli.syntax.jobs import Rows


async def check(
    target: Target,
    files: Annotated[list[str] | None, Argument(metavar="[FILE...]", hidden=True)] = None,
    output: Rows = Listing.TABLE,
    strict: Annotated[bool, Option("--strict", help="Fail on warnings too.")] = False,
) -> int:
    """Find errors, and what muster would not act on.

    A FILE may be a folder, or - for stdin, and needs no cluster. With none, it checks the cluster.
    It exits with 1 if there is an error.
    """
    from muster.cli.commands import check

    return await check.check(target, files or [], output, strict=strict)
