"""The loop: look at the Jobs, then at ClearML, and act on each task once."""

import asyncio
import contextlib
import logging
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from typing import NoReturn

from muster.clearml import decide
from muster.clearml.cluster import Cluster, is_open
from muster.clearml.decide import Action, Deadlines, Sighting
from muster.clearml.intake import Intake
from muster.clearml.runs import Run, Stage
from muster.clearml.server import UNKNOWN_QUEUE, Refused, Server, Unavailable
from muster.formats import batch
from muster.formats.clearml import job as clearml
from muster.formats.clearml.task import STOPPING, Entry, Task
from muster.kube.errors import Conflict, KubeError, NotFound

log = logging.getLogger(__name__)

NEW_PER_LOOK = 200  # so that a backlog does not keep aborts waiting
TOLD_PER_LOOK = 50
SWEEP_EVERY = 60.0  # seconds between looks at the status of tasks that merely wait

_Entries = dict[str, dict[str, Entry]]  # by queue, then by task


class Bridge:
    def __init__(
        self,
        intakes: Sequence[Intake],
        cluster: Cluster,
        server: Server,
        deadlines: Deadlines,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._intakes = intakes
        self._cluster = cluster
        self._server = server
        self._deadlines = deadlines
        self._clock = clock
        self._since: dict[str, tuple[object, float]] = {}  # by task: its state, and since when
        self._told: dict[str, str] = {}  # by task: the reason that it is known to show
        self._swept_at = 0.0

    async def run(self, interval: float) -> NoReturn:
        failures = 0
        while True:
            busy = False
            try:
                busy, failures = await self.look(), 0
            except (Unavailable, Refused, KubeError) as error:
                failures += 1
                if failures.bit_count() == 1:
                    log.warning("ClearML's tasks are waiting: %s", error)
            except Exception:
                log.exception("the look at ClearML failed")
            await asyncio.sleep(min(interval, 0.1) if busy else interval)

    async def look(self) -> bool:
        """Returns whether it changed anything.

        The order of reading matters: a pod that is seen to have ended has said its last word by the
        time that its task is read, and an entry is older than its task's status.
        """
        by_task: dict[str, list[batch.Job]] = defaultdict(list)
        for job in self._cluster.jobs():
            by_task[job.metadata.labels[clearml.TASK]].append(job)
        runs = [
            (job, self._cluster.run_of(job))
            for jobs in by_task.values()
            for job in jobs
            if is_open(job)
        ]
        for intake in self._intakes:
            await intake.prepare()
        entries = await self._entries({run.queue for _, run in runs})
        due, new = self._due(runs, entries), self._new(entries, {run.entry.task for _, run in runs})
        ids = [run.entry.task for _, run in due] + [entry.task for _, entry in new]
        tasks = await self._server.tasks(ids)

        self._since = {task: self._since[task] for task in ids if task in self._since}
        changed, tellings = False, 0
        for job, run in due:
            seen = self._sighting(run.entry.task, tasks, entries[run.queue].get(run.entry.task))
            action = decide.decide(run, seen, self._deadlines, self._clock())
            if isinstance(action, decide.Tell) and (tellings := tellings + 1) > TOLD_PER_LOOK:
                self._told[run.entry.task] = ""
            elif action:
                changed |= await self._guarded(run.entry.task, self._act(action, job, run))
            elif run.stage is Stage.WAITING:
                self._told[run.entry.task] = run.reason
        for intake, entry in new:
            seen = self._sighting(entry.task, tasks, entry)
            changed |= await self._guarded(
                entry.task, self._take(intake, entry, seen, by_task[entry.task])
            )
        return changed

    async def _entries(self, others: set[str]) -> _Entries:
        entries: _Entries = {}
        for queue in others | {intake.queue_id for intake in self._intakes if intake.queue_id}:
            try:
                entries[queue] = {entry.task: entry for entry in await self._server.entries(queue)}
            except Refused as error:
                if error.subcode != UNKNOWN_QUEUE:
                    raise
                entries[queue] = {}
                for intake in self._intakes:
                    intake.forget(queue)
        return entries

    def _due(
        self, runs: list[tuple[batch.Job, Run]], entries: _Entries
    ) -> list[tuple[batch.Job, Run]]:
        """A waiting task whose entry is still there needs a look only if its reason changes."""
        if sweep := self._clock() >= self._swept_at + SWEEP_EVERY:
            self._swept_at = self._clock()
        self._told = {r.entry.task: self._told.get(r.entry.task, "") for _, r in runs}
        quiet: list[tuple[batch.Job, Run]] = []
        due: list[tuple[batch.Job, Run]] = []
        for job, run in runs:
            waits = (
                run.stage is Stage.WAITING and entries[run.queue].get(run.entry.task) == run.entry
            )
            (quiet if waits and not run.cancelled else due).append((job, run))
        untold = [(job, run) for job, run in quiet if self._told[run.entry.task] != run.reason]
        return due + (quiet if sweep else untold[:TOLD_PER_LOOK])

    def _new(self, entries: _Entries, busy: set[str]) -> list[tuple[Intake, Entry]]:
        """A task gets no Job while an earlier one is open, so that it never has two pods."""
        return [
            (intake, entry)
            for intake in self._intakes
            if intake.queue_id
            for entry in intake.worth_trying(
                [entry for entry in entries[intake.queue_id].values() if entry.task not in busy]
            )[:NEW_PER_LOOK]
        ]

    def _sighting(self, task_id: str, tasks: dict[str, Task], entry: Entry | None) -> Sighting:
        task, now = tasks.get(task_id), self._clock()
        state = (task and (task.status, task.status_changed), entry)
        if self._since.get(task_id, (None,))[0] != state:
            self._since[task_id] = (state, now)
        return Sighting(task, entry, now - self._since[task_id][1])

    async def _take(
        self, intake: Intake, entry: Entry, seen: Sighting, earlier: list[batch.Job]
    ) -> bool:
        if seen.task and seen.task.status == "queued":
            return await intake.take(entry, seen.task, earlier)
        if seen.age >= self._deadlines.to_steady:
            # The task has ended and left its entry behind, which would refuse its next enqueueing.
            await self._server.remove_entry(intake.queue_id, entry.task)
        return False

    async def _act(self, action: Action, job: batch.Job, run: Run) -> bool:
        task = run.entry.task
        match action:
            case decide.Move("queued") if await self._is_aborted(task):
                pass  # since it was read; the next look goes by that
            case decide.Move(status, reason, message):
                await self._server.move(task, status, reason, message[:600])
                await self._note(
                    task, f"{reason.removeprefix('muster: ')}: {message}" if message else ""
                )
            case decide.Enqueue(only_if_queued, message):
                await self._enqueue(run, only_if_queued)
                await self._note(task, message and f"back in line: {message}")
            case decide.Tell(message):
                await self._server.tell(task, message)
                self._told[task] = run.reason
            case decide.Halt():
                await self._cluster.halt(job)
            case decide.Rearm():
                await self._cluster.rearm(job)
            case decide.Close():
                await self._cluster.close(job, action, self._clock())
                log.info("ClearML task %s: %s", task, action.text.partition("\n")[0])
        return True

    async def _is_aborted(self, task: str) -> bool:
        """An abort of a running task is only a message, which no write can be conditional on."""
        found = (await self._server.tasks([task])).get(task)
        return found is not None and found.status_message == STOPPING

    async def _enqueue(self, run: Run, only_if_queued: bool) -> None:
        task = run.entry.task
        try:
            await self._server.enqueue(
                task, run.queue, decide.REQUEUED, only_if_queued=only_if_queued
            )
        except Refused as error:
            if error.subcode != UNKNOWN_QUEUE:
                raise
            await self._server.move(task, "failed", decide.FAILED, "its queue has been deleted")

    async def _note(self, task: str, text: str) -> None:
        """The status has the gist, so the log is not worth a second try."""
        if text:
            with contextlib.suppress(Refused, Unavailable):
                await self._server.log(task, text)

    async def _guarded(self, task: str, work: Awaitable[bool]) -> bool:
        """What goes wrong for one task holds up no other."""
        try:
            return await work
        except (Conflict, NotFound):
            pass  # the Job has changed since it was read
        except (Refused, KubeError) as error:
            log.warning("ClearML task %s: %s", task, error)
        return False
