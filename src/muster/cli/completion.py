"""Completing the names of jobs and queues in a shell. Typer completes commands and options."""

import re
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import TYPE_CHECKING

import typer

from muster.cli.options import Target

if TYPE_CHECKING:
    from muster.kube.client import Client

PATIENCE = 3.0  # seconds; a Tab key that hangs is worse than one that offers nothing


def add_name_completion(command: Callable[..., None]) -> None:
    """For each of a command's parameters that names a job or a queue."""
    completers = dict.fromkeys(("job", "jobs", "after_ok", "after_any"), job_names)
    for name, annotation in command.__annotations__.items():
        if completer := (completers | {"queue": queue_names}).get(name):
            annotation.__metadata__[0].autocompletion = completer


def job_names(ctx: typer.Context, incomplete: str) -> list[str]:
    async def names(client: "Client") -> set[str]:
        from muster.cli.lookup import all_jobs, array_of, handle

        jobs = await all_jobs(client)
        if "/" in incomplete:
            return set(map(handle, jobs))
        return {name for job in jobs for name in (job.metadata.name, array_of(job))}

    return _completed(ctx, incomplete, names)


def queue_names(ctx: typer.Context, incomplete: str) -> list[str]:
    async def names(client: "Client") -> set[str]:
        from muster.cli.submit.routing import names_to_choose_from

        return await names_to_choose_from(client)

    return _completed(ctx, incomplete, names)


def _completed(
    ctx: typer.Context, incomplete: str, names: Callable[["Client"], Awaitable[set[str]]]
) -> list[str]:
    """It never starts the local cluster, and never prints an error into the user's line."""
    import asyncio

    from muster.cli.connection import choose
    from muster.cli.errors import CommandError
    from muster.kube.client import Client
    from muster.kube.errors import KubeError

    levels = (each.params for each in (ctx.parent, ctx) if each)
    given = {name: params[name] for params in levels for name in Target._fields if params.get(name)}
    if "kubeconfig" in given:
        given["kubeconfig"] = Path(given["kubeconfig"]).expanduser()

    async def ask() -> set[str]:
        async with asyncio.timeout(PATIENCE), Client(choose(Target(**given))) as client:
            return await names(client)

    try:
        found = asyncio.run(ask())
    except (CommandError, KubeError, OSError):
        return []
    # Zsh evaluates the answer, so only plain words go into it.
    return sorted(n for n in found if n.startswith(incomplete) and re.fullmatch(r"[\w./:-]+", n))
