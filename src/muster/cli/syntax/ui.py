"""The command that serves the dashboard."""

from typing import Annotated

from typer import Option

from muster.cli.options import Target


async def ui(
    target: Target,
    port: Annotated[
        int,
        Option(metavar="N", min=0, max=65535, help="The port on 127.0.0.1; 0 for any free one."),
    ] = 0,
    no_open: Annotated[
        bool, Option("--no-open", help="Print the address, and open no browser.")
    ] = False,
) -> int:
    """Open a live dashboard of queues, nodes and jobs."""
    from muster.cli.commands import ui

    return await ui.ui(target, port, open_browser=not no_open)
