"""Finding a job's logs in every place, and reading each from the best that has it."""

import asyncio
import contextlib
import time
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import msgspec
from msgspec.structs import replace

from muster.api.k8s.meta import reader, seconds
from muster.api.kueue import constants as kueue
from muster.api.kueue.attempts import FirstFailure
from muster.api.kueue.workload import Workload
from muster.api.logs.container_log import ContainerLog, RunId
from muster.integrations.interface import GenericJob
from muster.integrations.workload.attempts import attempts_of
from muster.kube.client import Client
from muster.kube.errors import Forbidden, KubeError, NotFound
from muster.kube.resource import resource_of
from muster.logs import choice
from muster.logs.copies import Copy, Places
from muster.view.logs import log_lines

KEPT_WITHIN = 5.0  # seconds after an attempt's end for which its logs are waited for
POLL_EVERY = 0.5
LAST_LINES = 10  # of a failure
LAST_LINES_WITHIN = 30.0  # seconds


@dataclass(frozen=True)
class FoundLogs:
    attempts: list[int]  # those that have any log
    attempt: int | None  # the one that was asked for, or else the latest of those
    ranks: list[str]  # of that attempt; a pod with no rank is given by its name
    logs: list[ContainerLog]  # of that attempt and the rank that was asked for, with no text
    problems: list[str]  # why some may be missing
    _copies: dict[RunId, list[Copy]]

    async def read(self, log: ContainerLog, tail: int | None = None) -> ContainerLog:
        """With its text, or its last `tail` lines. Raises if no copy of it can be read.

        It is `final` unless lines that have been written by now may be missing from its end.
        """
        errors = []
        for copy in self._copies[log.id]:
            try:
                read = await copy.read(tail)
            except Forbidden:
                raise
            except KubeError as error:
                errors.append(error)
                continue
            read = replace(log, text=read.text, cut=read.cut, final=read.final)
            return read if tail is None else read.last_lines(tail)
        raise errors[0]


async def find_logs(
    client: Client,
    namespace: str,
    job_uid: str,
    job: GenericJob | None = None,
    *,
    attempt: int | None = None,
    rank: str | None = None,
    workload: Workload | None = None,
) -> FoundLogs:
    """`job` is None if it has been deleted. Only the user's own rights are used."""
    if job and not workload:
        workload = await _workload(client, namespace, job_uid)
    places = Places(client, namespace, job_uid, job, workload)
    last = next((each for each in reversed(attempts_of(job, workload)) if each.started_at), None)
    deadline = min(seconds(last.ended_at if last else None), time.time()) + KEPT_WITHIN
    while True:
        copies, problems = await _list_copies(places)
        logs = [_described(each) for each in copies.values()]
        attempts = sorted({log.attempt for log in logs})
        if last is None or last.number in attempts or attempt not in (None, last.number):
            break
        if time.time() > deadline:
            problems.append(f"nothing was kept of attempt {last.number}")
            break
        await asyncio.sleep(POLL_EVERY)
    attempt = attempt or max(attempts, default=None)
    logs = choice.of_attempt(logs, attempt) if attempt else []
    ranks = list(dict.fromkeys(log.rank or log.pod for log in logs))
    logs = logs if rank is None else choice.of_rank(logs, rank)
    return FoundLogs(attempts, attempt, ranks, logs, problems, copies)


async def last_lines(
    client: Client, namespace: str, job_uid: str, job: GenericJob | None, failure: FirstFailure
) -> list[str]:
    """The end of the log of what failed first, fit to be shown. Empty if it cannot be had."""
    with contextlib.suppress(KubeError, TimeoutError):
        async with asyncio.timeout(LAST_LINES_WITHIN):
            found = await find_logs(client, namespace, job_uid, job, attempt=failure.attempt)
            of_pod = [log for log in found.logs if log.pod == failure.pod]
            failed = failure.container, failure.run
            if runs := [log for log in of_pod if (log.container, log.run) == failed] or of_pod:
                log = await found.read(runs[-1], LAST_LINES)
                return [line.text for line in log_lines(log.text)]
    return []


async def _workload(client: Client, namespace: str, job_uid: str) -> Workload | None:
    query = {"labelSelector": f"{kueue.JOB_UID}={job_uid}"}
    with contextlib.suppress(Forbidden, NotFound):
        listed = await client.list(resource_of(Workload), msgspec.Raw, namespace, query)
        return next((reader(Workload)(bytes(each)) for each in listed), None)
    return None


async def _list_copies(places: Places) -> tuple[dict[RunId, list[Copy]], list[str]]:
    """Each run's copies, the most complete first, and what could not be listed."""
    pods, history, kept = results = await asyncio.gather(
        places.pods(), places.history(), places.kept_logs(), return_exceptions=True
    )
    errors = [each for each in results if isinstance(each, BaseException)]
    for error in errors:
        if not isinstance(error, KubeError) or (error is pods and kept in errors):
            raise error
    # The files are the user's own, but a narrower login is shown no more here than elsewhere.
    files = [] if kept in errors else list(places.local_files())
    stored = [*_listed(history), *_listed(kept)]
    stored.sort(key=lambda copy: not copy.about.final)
    copies = defaultdict[RunId, list[Copy]](list)
    for copy in sorted((*files, *_listed(pods), *stored), key=lambda copy: copy.doubtful):
        copies[copy.about.id].append(copy)
    return copies, [f"some logs may be missing: {error}" for error in errors]


def _listed(result: list[Copy] | BaseException) -> Iterable[Copy]:
    return result if isinstance(result, list) else ()


def _described(copies: list[Copy]) -> ContainerLog:
    """A copy may have been made before the run ended, or without knowing the job."""
    logs = [copy.about for copy in reversed(copies)]
    best = max(logs, key=lambda log: (log.exit_code is not None, log.stopped, log.started_at))
    return replace(best, rank=max(log.rank for log in logs), text=b"")
