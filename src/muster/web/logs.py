"""The end of one log of a live or deleted job, read with the user's own credentials."""

import time
from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from muster.api.kueue.attempts import Attempt
from muster.api.kueue.workload import Workload
from muster.integrations.interface import GenericJob
from muster.kube.client import Client
from muster.kube.errors import KubeError
from muster.logs.find import FoundLogs, find_logs
from muster.view.log_choice import Menus, Wanted, choose, menus
from muster.view.logs import LogLine, log_lines
from muster.web.queries import Name

MOST_LINES = 1000
MOST_BYTES = 2**20
LIST_EVERY = 15.0  # seconds, unless the job changes; finding logs costs far more than reading one


class LogQuery(Wanted, frozen=True):
    namespace: Name
    uid: Name


class Log(Struct, frozen=True):
    lines: Sequence[LogLine] = ()
    cut: bool = False  # there may be earlier lines
    final: bool = False
    shown: Wanted | None = None
    menus: Menus | None = None
    problems: Sequence[str] = ()


class Subject(NamedTuple):
    job: GenericJob | None  # None if it is deleted
    workload: Workload | None
    attempts: Sequence[Attempt]
    version: object = None  # it differs once the job, its Workload or its pods have changed


class _Listed(NamedTuple):
    found: FoundLogs
    version: object
    at: float


class LogReader:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._listed: dict[tuple[str, int | None], _Listed] = {}

    async def read(self, wanted: LogQuery, subject: Subject) -> Log:
        try:
            found = await self._find(wanted, subject, wanted.attempt)
            if not found.logs and found.attempts:
                latest = await self._find(wanted, subject, None)
                problem = f"no log of attempt {wanted.attempt} is kept, so this is the latest"
                return await _read(latest, Wanted(), subject, [problem])
        except KubeError as error:
            return Log(problems=[str(error)])
        log = await _read(found, wanted, subject, found.problems)
        if wanted.run is None and log.shown and log.menus and not log.lines:
            # The first run to fail may have left nothing, where the last says why.
            last = replace(log.shown, run=int(log.menus.runs[-1][0]))
            if last != log.shown:
                return await _read(found, last, subject, found.problems)
        return log

    async def _find(self, wanted: LogQuery, subject: Subject, attempt: int | None) -> FoundLogs:
        now = time.monotonic()
        self._listed = {k: each for k, each in self._listed.items() if now < each.at + LIST_EVERY}
        listed = self._listed.get((wanted.uid, attempt))
        if listed and listed.version == subject.version:
            return listed.found
        job = (wanted.namespace, wanted.uid, subject.job)
        found = await find_logs(self._client, *job, attempt=attempt, workload=subject.workload)
        if found.logs and not found.problems:
            self._listed[wanted.uid, attempt] = _Listed(found, subject.version, time.monotonic())
        return found


async def _read(found: FoundLogs, wanted: Wanted, subject: Subject, problems: list[str]) -> Log:
    if not found.logs:
        return Log(problems=problems)
    attempt = next((each for each in subject.attempts if each.number == found.attempt), None)
    log = choose(found.logs, wanted, attempt.first_failure if attempt else None)
    shown = Wanted(attempt=found.attempt, pod=log.pod, container=log.container, run=log.run)
    offered = menus(found.attempts, found.logs, log)
    try:
        log = (await found.read(log, MOST_LINES)).last_bytes(MOST_BYTES)
    except KubeError as error:
        return Log(shown=shown, menus=offered, problems=[str(error)])
    lines = log_lines(log.text)
    return Log(lines, log.cut or len(lines) >= MOST_LINES, log.final, shown, offered, problems)
