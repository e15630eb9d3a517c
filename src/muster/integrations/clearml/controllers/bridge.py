"""The loop: look at the Jobs, then at ClearML, and act on each task once."""

import asyncio
import contextlib
import logging
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from typing import NoReturn, TypeVar

from muster import keys
from muster.integrations.batch import job as batch
from muster.integrations.clearml.controllers import decide
from muster.integrations.clearml.controllers.cleanup import abandon
from muster.integrations.clearml.controllers.cluster import Cluster
from muster.integrations.clearml.controllers.decide import Action, Deadlines, Sighting
from muster.integrations.clearml.controllers.intake import Intake
from muster.integrations.clearml.controllers.runs import Run, Stage, entry_of, is_open, route_of
from muster.integrations.clearml.controllers.server import (
    UNKNOWN_QUEUE,
    CallFailed,
    Refused,
    Server,
    Unavailable,
)
from muster.integrations.clearml.task import DEVELOPMENT, FIELDS, STOPPING, Entry, Task
from muster.kube.errors import Conflict, KubeError, NotFound

log = logging.getLogger(__name__)

NEW_PER_LOOK = 200  # so that a backlog does not keep aborts waiting
TOLD_PER_LOOK = 50
SWEEP_EVERY = 60.0  # seconds between looks at the status of tasks that merely wait

_Entries = dict[str, dict[str, Entry]]  # by queue, then by task
_T = TypeVar("_T")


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
        self._deleted: set[str] = set()  # queues that Jobs still name
        self._complaints: set[str] = set()

    async def run(self, interval: float) -> NoReturn:
        failures = 0
        while True:
            busy = False
            try:
                busy, failures = await self.look(), 0
            except (Unavailable, CallFailed, KubeError) as error:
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
        intakes = {(each.route.queue, each.route.namespace): each for each in self._intakes}
        served: dict[str, list[batch.Job]] = defaultdict(list)  # by task
        runs: list[tuple[batch.Job, Run]] = []
        abandoned: set[Entry] = set()  # their Jobs are the janitor's, and may still have a pod
        for job in self._cluster.jobs():
            if route_of(job) in intakes:
                served[entry_of(job).task].append(job)
                runs += self._run_of(job) if is_open(job) else ()
            elif is_open(job):
                abandoned.add(entry_of(job))
        for intake in self._intakes:
            await intake.prepare()
        entries = await self._entries({run.queue for _, run in runs})
        busy = {task for task, its in served.items() if any(map(is_open, its))}
        await self._forget_disruptions(served, busy, entries, intakes)
        runs = [
            (job, run)
            for job, run in runs
            if await self._follows(job, run, intakes[route_of(job)], entries)
        ]
        due, new = self._due(runs, entries), self._new(entries, busy, abandoned)
        tasks = await self._server.tasks([run.entry.task for _, run in due])
        tasks |= await self._server.tasks([entry.task for _, entry in new], FIELDS)

        ids = [run.entry.task for _, run in due] + [entry.task for _, entry in new]
        self._since = {task: self._since[task] for task in ids if task in self._since}
        changed, tellings = False, 0
        for job, run in due:
            seen = self._sighting(run.entry.task, tasks, entries[run.queue].get(run.entry.task))
            action = decide.decide(run, seen, self._deadlines, self._clock())
            if isinstance(action, decide.Tell) and (tellings := tellings + 1) > TOLD_PER_LOOK:
                self._told[run.entry.task] = ""
            elif action:
                changed |= bool(await self._guarded(run.entry.task, self._act(action, job, run)))
            elif run.stage is Stage.WAITING:
                self._told[run.entry.task] = run.reason
        for intake, entry in new:
            seen = self._sighting(entry.task, tasks, entry)
            taking = self._take(intake, entry, seen, served[entry.task])
            if (taken := await self._guarded(entry.task, taking)) is None:
                intake.put_off(entry)
            changed |= bool(taken)
        return changed

    def _run_of(self, job: batch.Job) -> list[tuple[batch.Job, Run]]:
        try:
            return [(job, self._cluster.run_of(job))]
        except Exception:
            log.exception("cannot read Job %s", job.metadata.name)
            return []

    async def _entries(self, others: set[str]) -> _Entries:
        """A queue that cannot be read is left out, and its tasks are left alone."""
        entries: _Entries = {}
        self._deleted &= others
        for queue in others | {intake.queue_id for intake in self._intakes if intake.queue_id}:
            try:
                listed = [] if queue in self._deleted else await self._server.entries(queue)
                entries[queue] = {entry.task: entry for entry in listed}
            except CallFailed as error:
                if not isinstance(error, Refused) or error.subcode != UNKNOWN_QUEUE:
                    self._complain(f"ClearML queue {queue[:64]!r}: {error}")
                    continue
                entries[queue] = {}
                self._deleted.add(queue)
                for intake in self._intakes:
                    intake.forget(queue)
        return entries

    async def _follows(self, job: batch.Job, run: Run, intake: Intake, entries: _Entries) -> bool:
        """Only if its queue is the one that is served in its namespace, or was until it went."""
        if run.queue != intake.queue_id and run.queue not in self._deleted:
            if intake.queue_id:  # the queue has been renamed, and another has its name
                await self._guarded(run.entry.task, abandon(self._cluster, job))
            return False
        if keys.CLEARML_FINALIZER not in job.metadata.finalizers and not run.cancelled:
            await self._guarded(run.entry.task, self._cluster.set_finalizer(job, present=True))
            return False
        return run.queue in entries

    async def _forget_disruptions(
        self,
        served: dict[str, list[batch.Job]],
        busy: set[str],
        entries: _Entries,
        intakes: dict[tuple[str, str], Intake],
    ) -> None:
        """The janitor keeps a disrupted Job until its task has another, or has left the queue."""
        for task, jobs in served.items():
            for job in (job for job in jobs if keys.CLEARML_DISRUPTED in job.metadata.annotations):
                queue = entries.get(intakes[route_of(job)].queue_id)
                if task in busy or (queue is not None and task not in queue):
                    await self._guarded(task, self._cluster.forget_disruption(job))

    def _due(
        self, runs: list[tuple[batch.Job, Run]], entries: _Entries
    ) -> list[tuple[batch.Job, Run]]:
        """A waiting task whose entry is still there needs a look only if its reason changes."""
        if sweep := self._clock() >= self._swept_at + SWEEP_EVERY:
            self._swept_at = self._clock()
            self._complaints.clear()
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

    def _new(
        self, entries: _Entries, busy: set[str], abandoned: set[Entry]
    ) -> list[tuple[Intake, Entry]]:
        """A task gets no Job while an earlier one is open, so that it never has two pods."""
        return [
            (intake, entry)
            for intake in self._intakes
            if intake.queue_id in entries
            for entry in intake.worth_trying(
                [
                    e
                    for e in entries[intake.queue_id].values()
                    if e.task not in busy and e not in abandoned
                ]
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
        if seen.task and not seen.task.status:
            raise CallFailed(seen.task.flaw or "it has no status")
        if seen.age >= self._deadlines.to_steady:
            # The task has ended and left its entry behind, which would refuse its next enqueueing.
            await self._server.remove_entry(intake.queue_id, entry.task)
        return False

    async def _act(self, action: Action, job: batch.Job, run: Run) -> bool:
        task = run.entry.task
        match action:
            case decide.Move("queued") if not await self._may_put_back(task):
                return False  # it has changed since it was read; the next look goes by that
            case decide.Move(status, reason, message):
                await self._server.move(task, status, reason, message[:600])
                await self._note(
                    task, f"{reason.removeprefix('muster: ')}: {message}" if message else ""
                )
            case decide.Enqueue(only_if_queued, message):
                await self._enqueue(run, only_if_queued)
                await self._note(task, message and f"back in line: {message}")
            case decide.Tell() if not self._cluster.is_current(job):
                return False  # it may run by now, and then the message could erase an abort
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

    async def _may_put_back(self, task_id: str) -> bool:
        """An abort of a running task is only a message, which the write would erase.

        Once the task has the tag, an abort changes its status, and then the write does not apply.
        So every abort is either seen here or stands.
        """
        task = (await self._server.tasks([task_id])).get(task_id)
        if task and _runs_on(task) and DEVELOPMENT not in task.system_tags:
            with contextlib.suppress(Refused):  # or the task would never run again
                await self._server.set_system_tags(task_id, [*task.system_tags, DEVELOPMENT])
            task = (await self._server.tasks([task_id])).get(task_id)
        return task is not None and _runs_on(task)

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
            with contextlib.suppress(CallFailed, Unavailable):
                await self._server.log(task, text)

    async def _guarded(self, task: str, work: Awaitable[_T]) -> _T | None:
        """What goes wrong for one task holds up no other."""
        try:
            return await work
        except (Conflict, NotFound):
            pass  # the Job has changed since it was read
        except (CallFailed, KubeError) as error:
            self._complain(f"ClearML task {task}: {error}")
        except Unavailable:
            raise
        except Exception:
            log.exception("ClearML task %s", task)
        return None

    def _complain(self, text: str) -> None:
        """Once in a sweep, since every look tries again."""
        if text not in self._complaints:
            self._complaints.add(text)
            log.warning("%s", text)


def _runs_on(task: Task) -> bool:
    return task.status == "in_progress" and task.status_message != STOPPING and not task.flaw
