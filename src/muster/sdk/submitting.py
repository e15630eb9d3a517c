"""`muster.submit`."""

import shlex
import warnings
from collections.abc import Callable, Sequence
from os import PathLike
from typing import Any, TypeVar, TypeVarTuple, Unpack, overload

from muster.cli.connection import is_local
from muster.cli.submit import submit as submission
from muster.cli.submit.report import QUIET
from muster.cli.submit.request import Request
from muster.kube.client import Client
from muster.sdk import functions
from muster.sdk.blocking import Cluster
from muster.sdk.job import Job
from muster.sdk.options import Options, read_options

_Command = str | Sequence[str | PathLike[str]]
_Result = TypeVar("_Result")
_Arguments = TypeVarTuple("_Arguments")


@overload
def submit(
    command: _Command, /, *, array: None = None, **options: Unpack[Options]
) -> Job[None]: ...
@overload
def submit(command: _Command, /, *, array: str, **options: Unpack[Options]) -> list[Job[None]]: ...
@overload
def submit(
    function: Callable[[*_Arguments], _Result],
    /,
    *arguments: *_Arguments,
    array: None = None,
    **options: Unpack[Options],
) -> Job[_Result]: ...
@overload
def submit(
    function: Callable[[*_Arguments], _Result],
    /,
    *arguments: *_Arguments,
    array: str,
    **options: Unpack[Options],
) -> list[Job[_Result]]: ...
def submit(  # type: ignore[misc]  # mypy matches no `*arguments` with a TypeVarTuple
    work: _Command | Callable[..., object],
    /,
    *arguments: Any,
    array: str | None = None,
    **options: Any,
) -> Job[Any] | list[Job[Any]]:
    """Queue a command, or a function with its arguments, and return its job at once.

    A command in one string is split into words as a shell would, but no shell runs it. The options
    are those of `muster run`. With `array`, this returns a job for each index.
    """
    target, flags = read_options(options)
    flags = flags._replace(array=array)
    if not callable(work):
        words = shlex.split(work) if isinstance(work, str) else [*map(str, work)]
        if arguments or not words:
            raise TypeError("give a command as one list of words, such as ['python', 'train.py']")

    def request(local: bool) -> Request:
        if callable(work):
            return functions.request_for(work, arguments, flags, local=local)
        return Request(words, flags)

    jobs = submit_request(Cluster(target), request, is_function=callable(work))
    return jobs[0] if array is None else jobs


def submit_request(
    cluster: Cluster, request: Callable[[bool], Request], *, is_function: bool = False
) -> list[Job[Any]]:
    """`request` is told whether the cluster is the local one."""
    warned: list[str] = []

    async def create(client: Client) -> list[Job[Any]]:
        wanted, report = request(is_local(client.access)), QUIET._replace(warn=warned.append)
        jobs = await submission.submit(client, cluster.target, wanted, report)
        pinned, metas = cluster.pinned(client), (job.metadata for job in jobs)
        return [Job(meta.name, meta.namespace, meta.uid, pinned, is_function) for meta in metas]

    jobs = cluster.call(create)
    for warning in warned:
        warnings.warn(warning, stacklevel=3)
    return jobs
