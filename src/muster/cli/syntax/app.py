"""The commands, in the order in which `--help` lists them."""

import functools
from collections.abc import Callable, Coroutine
from typing import Annotated, Any

import typer
from typer import Option

from muster.cli.completion import add_name_completion
from muster.cli.options import Target, with_target_options
from muster.cli.syntax import check, clusters, jobs, shell, simulate, submitting, ui
from muster.version import __version__

app = typer.Typer(
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,  # importing Rich would take longer than all the rest of `--help`
    context_settings={"help_option_names": ["--help", "-h"], "max_content_width": 100},
)


def _show_version(asked: bool) -> None:
    if asked:
        print(f"muster {__version__}")
        raise typer.Exit


@app.callback()
@with_target_options
def muster(
    target: Target,
    version: Annotated[
        bool, Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    """Queue and run ML batch jobs on Kubernetes. A JOB is a name, or kind/name.

    \b
    To try it, with no cluster and no Docker:
      muster run --local --nodes 2 -- sh -c 'echo rank $RANK of $WORLD_SIZE'
    """


def _add(
    command: Callable[..., Coroutine[Any, Any, int]],
    *,
    chooses_cluster: bool = True,
    **settings: bool,
) -> None:
    @functools.wraps(command)
    def executed(*target: Target, **arguments: Any) -> None:
        from muster.cli.execution import execute

        raise typer.Exit(execute(command(*target, **arguments)))

    with_options = with_target_options(executed, hidden=not chooses_cluster)
    add_name_completion(with_options)
    app.command(context_settings=settings)(with_options)


_add(submitting.run, allow_interspersed_args=False)  # what follows the program is the program's
_add(submitting.rerun)
_add(jobs.jobs)
_add(jobs.queues)
_add(jobs.usage)
_add(jobs.show)
_add(jobs.why)
_add(jobs.logs)
_add(jobs.wait)
_add(shell.exec)
_add(jobs.cancel)
_add(jobs.hold)
_add(jobs.resume)
_add(check.check)
_add(ui.ui)
_add(simulate.simulate, chooses_cluster=False)
_add(clusters.up, chooses_cluster=False)
_add(clusters.down, chooses_cluster=False)
_add(clusters.install)
_add(clusters.uninstall)
_add(clusters.controller)
