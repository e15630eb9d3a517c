"""The command that serves the dashboard."""

from typing import Annotated

from typer import Argument, Option

from muster.cli.options import Target
from muster.defaults import LINK_PORT


async def ui(
    target: Target,
    job: Annotated[
        str,
        Argument(
            metavar="[JOB]", show_default=False, help="A job to open: its name, or a link to it."
        ),
    ] = "",
    port: Annotated[
        int,
        Option(metavar="N", min=0, max=65535, help="The port on 127.0.0.1; 0 for any free one."),
    ] = 0,
    no_open: Annotated[
        bool, Option("--no-open", help="Print the address, and open no browser.")
    ] = False,
    link_port: Annotated[
        int,
        Option(metavar="N", min=1, max=65535, help="The port in the links that colleagues share."),
    ] = LINK_PORT,
) -> int:
    """Open a live dashboard of queues, nodes and jobs."""
    from muster.cli.commands import ui

    return await ui.ui(target, port, open_browser=not no_open, job=job, link_port=link_port)
