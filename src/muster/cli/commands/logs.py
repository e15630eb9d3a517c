"""`muster logs`."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from muster.api.kueue.attempts import Attempt
from muster.api.logs.container_log import ContainerLog
from muster.cli.commands import observe
from muster.cli.connection import connect
from muster.cli.errors import CommandError
from muster.cli.follow import progress
from muster.cli.follow.interrupt import on_interrupt
from muster.cli.follow.logs import Selection
from muster.cli.follow.output import Output, Writer
from muster.cli.follow.tracker import track
from muster.cli.options import Target
from muster.cli.past import find_live_or_deleted
from muster.cli.terminal import counted, say, warn
from muster.integrations.interface import GenericJob
from muster.integrations.workload.attempts import attempts_of
from muster.kube.client import Client
from muster.kube.errors import Forbidden, KubeError
from muster.logs.find import FoundLogs, find_logs
from muster.view.jobs import JobView
from muster.view.phrases import numbers, some


class _Subject(NamedTuple):
    view: JobView
    job: GenericJob | None  # None if it has been deleted
    attempts: Sequence[Attempt]


async def logs(
    target: Target, reference: str, wanted: Selection, attempt: int | None, *, follow: bool
) -> int:
    """The exit code says whether the logs could be read, and not how the job ended."""
    if follow and attempt is not None:
        raise CommandError(
            "--follow goes through every attempt from now on; give it or --attempt, not both"
        )
    async with connect(target) as client:
        jobs, records = await find_live_or_deleted(client, [reference])
        async with track(client, jobs) as tracked:
            if follow and not all(each.view().ended for each in tracked):
                with on_interrupt(jobs, tracked, target, client.access.namespace):
                    views = await observe.follow_to_end(client, tracked, logs=wanted)
                return 0 if all(view.ended for view in views) else 1
            subjects = [
                _Subject(each.view(), each.job, attempts_of(each.job, each.workload))
                for each in tracked
            ]
        subjects += (_Subject(record.job, None, record.attempts) for record in records)
        printer = _Printer(client, wanted, attempt, several_jobs=len(subjects) > 1)
        for subject in subjects:
            await printer.print(subject)
        return printer.finish()


class _Printer:
    def __init__(
        self, client: Client, wanted: Selection, attempt: int | None, *, several_jobs: bool
    ) -> None:
        self._client = client
        self._wanted, self._attempt = wanted, attempt
        self._several_jobs = several_jobs
        self._output = Output()
        self._problems: dict[str, None] = {}  # each is said once, for all the jobs
        self._printed = self._unreadable = self._cut = self._unfinished = 0

    async def print(self, subject: _Subject) -> None:
        view, rank = subject.view, self._wanted.rank
        found = await find_logs(
            self._client, view.namespace, view.uid, subject.job, attempt=self._attempt, rank=rank
        )
        self._problems |= dict.fromkeys(found.problems)
        if not found.logs:
            self._explain_absence(view, found)
        elif self._attempt is None and len(found.attempts) > 1:
            others = numbers(found.attempts[:-1])
            say(f"attempt {found.attempt} of {view.handle}; --attempt N shows {others}")
        if found.logs and rank is None:
            self._problems |= dict.fromkeys(_gaps(subject, found, latest=self._attempt is None))
        pods = [list(logs) for _, logs in itertools.groupby(found.logs, lambda log: log.pod_uid)]
        several = len(pods) > 1 or (view.pods.wanted > 1 and rank is None)
        for of_pod in pods:
            has_others = len({log.container for log in of_pod if not log.init}) > 1
            for name, runs in itertools.groupby(of_pod, lambda log: log.container):
                first, *later = runs
                parts = (
                    view.handle * self._several_jobs,
                    (first.rank or first.pod.rpartition("-")[2]) * several,
                    name * (first.init or has_others),
                )
                writer = self._output.writer("/".join(filter(None, parts)))
                await self._print_runs(found, [first, *later], writer)
        self._output.end_line()

    def finish(self) -> int:
        for problem in self._problems:
            warn(problem)
        if self._cut:
            say(f"only the end was kept of {counted(self._cut, 'log')}")
        if self._unfinished:
            say(f"the last lines may be missing from {counted(self._unfinished, 'log')}")
        asked = self._attempt is not None or self._wanted.rank is not None
        return 1 if self._unreadable or (asked and not self._printed) else 0

    async def _print_runs(self, found: FoundLogs, runs: Sequence[ContainerLog], to: Writer) -> None:
        """`--tail` counts a container's lines through all its runs, so the last is read first."""
        left, texts = self._wanted.tail, list[bytes]()
        for run in reversed(runs):
            try:
                log = await found.read(run, left)
            except Forbidden:
                raise
            except KubeError as error:
                warn(f"cannot read the log of {run.container} in pod {run.pod}: {error}")
                self._unreadable += 1
                continue
            text = log.plain()
            texts.append(text + b"\n" * bool(texts and text and not text.endswith(b"\n")))
            self._printed += 1
            self._unfinished += not log.final
            if left is not None:
                left -= text[:-1].count(b"\n") + bool(text)
                if not left:
                    break
            self._cut += log.cut
        to.write(b"".join(reversed(texts)))
        to.close()

    def _explain_absence(self, view: JobView, found: FoundLogs) -> None:
        if not found.attempts:
            say(f"{view.handle} has no log; it {progress.sentence(view)}")
        elif not found.ranks:
            there_are = numbers(found.attempts)
            say(f"{view.handle} has no log of attempt {found.attempt}, only of {there_are}")
        else:
            whose = f"attempt {found.attempt} of {view.handle}"
            say(f"{whose} has no log of rank {self._wanted.rank}, only of {some(found.ranks)}")


def _gaps(subject: _Subject, found: FoundLogs, *, latest: bool) -> Iterator[str]:
    """What ran and has no log, where the logs that are printed would not show that."""
    view = subject.view
    ran = [each.number for each in subject.attempts if _ran(each)]
    earlier = ran[:-1] if subject.job else ran  # `find_logs` speaks for a live job's last
    if latest and (lost := [str(each) for each in earlier if each not in found.attempts]):
        yield f"nothing was kept of attempt{'s' * (len(lost) > 1)} {some(lost)} of {view.handle}"
    if found.attempt in ran and len(found.ranks) < view.pods.wanted:
        yield (
            f"{view.handle} has {view.pods.wanted} ranks, but attempt {found.attempt} has logs"
            f" only of {some(found.ranks)}"
        )


def _ran(attempt: Attempt) -> bool:
    failure = attempt.first_failure
    return bool(attempt.started_at or (failure and failure.exit_code is not None))
