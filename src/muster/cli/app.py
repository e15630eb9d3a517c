"""The command line: every command, with its options and its help."""

from collections.abc import Coroutine
from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer
from typer import Option

from muster import __version__
from muster.cli import values
from muster.cli.target import Target, targeted

app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # importing Rich would take longer than all the rest of `--help`
    context_settings={"help_option_names": ["--help", "-h"], "max_content_width": 100},
)


def _execute(command: Coroutine[Any, Any, int]) -> NoReturn:
    from muster.cli.execution import execute

    raise typer.Exit(execute(command))


def _show_version(asked: bool) -> None:
    if asked:
        print(f"muster {__version__}")
        raise typer.Exit


@app.callback()
@targeted
def muster(
    target: Target,
    version: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Queue and run ML batch jobs on Kubernetes."""


@app.command()
@targeted
def install(
    target: Target,
    crds_only: Annotated[bool, Option("--crds-only", help="Only the CRDs.")] = False,
) -> None:
    """Install muster's CRDs in a cluster."""
    from muster.cli.commands import operate

    _execute(operate.install(target, crds_only=crds_only))


@app.command()
@targeted
def controller(
    target: Target,
    config: Annotated[Path | None, Option(metavar="FILE", help="Its settings.")] = None,
    listen: Annotated[
        str | None, Option(metavar="HOST:PORT", help="Serve /healthz, /readyz and /metrics here.")
    ] = None,
    webhook: Annotated[
        str | None, Option(metavar="HOST:PORT", help="Serve the webhook here.")
    ] = None,
    no_webhook: Annotated[bool, Option("--no-webhook", help="Serve no webhook.")] = False,
    no_leader_elect: Annotated[
        bool, Option("--no-leader-elect", help="Take no Lease. Safe only for a lone controller.")
    ] = False,
) -> None:
    """Run the controller, inside a cluster or outside one."""
    from muster.cli.commands import operate

    if webhook and no_webhook:
        raise typer.BadParameter("give --webhook or --no-webhook, not both")
    _execute(
        operate.controller(
            target,
            config,
            listen=values.address(listen) if listen else None,
            webhook=values.address(webhook) if webhook else not no_webhook,
            leader_elect=not no_leader_elect,
        )
    )
