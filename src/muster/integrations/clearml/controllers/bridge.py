"""The polling loop: read the Jobs, then read ClearML, and take one action for each task."""

import asyncio
import contextlib
import logging
import time
from collections import defaultdict
from collections.abc import Awaitable, Callable, Sequence
from typing import NoReturn, TypeVar

from muster import keys
from muster.integrations.batch import job as batch
from muster.integrations.clearml import next_action
from muster.integrations.clearml.controllers.cleanup import abandon
from muster.integrations.clearml.controllers.client import (
    UNKNOWN_QUEUE,
    CallFailed,
    ClearmlClient,
    Refused,
    Unavailable,
)
from muster.integrations.clearml.controllers.cluster import ClusterClient
from muster.integrations.clearml.controllers.gateway import Gateway
from muster.integrations.clearml.controllers.job_creator import JobCreator
from muster.integrations.clearml.next_action import Action, ObservedTask, Timeouts
from muster.integrations.clearml.task import DEVELOPMENT, FIELDS, STOPPING, Entry, Task
from muster.integrations.clearml.task_run import RunPhase, TaskRun, entry_of, is_open, route_of
from muster.kube.errors import Conflict, KubeError, NotFound

log = logging.getLogger(__name__)

NEW_PER_POLL = 200  # so that a backlog does not keep aborts waiting
MESSAGES_PER_POLL = 50
RESYNC_EVERY = 60.0  # seconds between reads of the status of tasks that are only waiting

_Entries = dict[str, dict[str, Entry]]  # by queue, then by task
_Runs = list[tuple[batch.Job, TaskRun]]
_T = TypeVar("_T")


class Bridge:
    def __init__(
        self,
        creators: Sequence[JobCreator],
        gateway: Gateway,
        cluster: ClusterClient,
        clearml: ClearmlClient,
        timeouts: Timeouts,
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._creators = creators
        self._gateway = gateway
        self._cluster = cluster
        self._clearml = clearml
        self._timeouts = timeouts
        self._clock = clock
        self._since: dict[str, tuple[object, float]] = {}  # by task: its state, and since when
        self._shown_reasons: dict[str, str] = {}  # by task: the wait reason that ClearML shows
        self._resynced_at = 0.0
        self._deleted_queues: set[str] = set()  # by ID, for as long as Jobs name them
        self._warnings: set[str] = set()

    async def run(self, interval: float) -> NoReturn:
        failures = 0
        while True:
            changed = False
            try:
                changed, failures = await self.poll(), 0
            except (Unavailable, CallFailed, KubeError) as error:
                failures += 1
                if failures.bit_count() == 1:  # the 1st, 2nd, 4th, 8th and so on
                    log.warning("ClearML's tasks are waiting: %s", error)
            except Exception:
                log.exception("cannot poll ClearML")
            await asyncio.sleep(min(interval, 0.1) if changed else interval)

    async def poll(self) -> bool:
        """Returns whether it changed anything.

        The order of reading matters. Jobs are read before tasks, so if a pod is seen to have ended,
        all that its agent reported is in the task. Entries are read before tasks too, so a task's
        status is never older than its entry.
        """
        creators = {(each.route.queue, each.route.namespace): each for each in self._creators}
        served: dict[str, list[batch.Job]] = defaultdict(list)  # by task
        runs: _Runs = []
        abandoned: set[Entry] = set()  # their Jobs are left to `Cleanup`, and may still have a pod
        for job in self._cluster.jobs():
            if route_of(job) in creators:
                served[entry_of(job).task].append(job)
                runs += self._run_of(job) if is_open(job) else ()
            elif is_open(job):
                abandoned.add(entry_of(job))
        for creator in self._creators:
            await creator.prepare()
        entries = await self._entries({run.queue for _, run in runs})
        busy = {task for task, jobs in served.items() if any(map(is_open, jobs))}
        await self._forget_disruptions(served, busy, entries, creators)
        runs = [
            (job, run)
            for job, run in runs
            if await self._is_followed(job, run, creators[route_of(job)], entries)
        ]
        for job, run in runs:
            await self._log_errors(run.entry.task, self._gateway.expose(job))
        due, new = self._due_runs(runs, entries), self._new_entries(entries, busy, abandoned)
        tasks = await self._clearml.tasks([run.entry.task for _, run in due])
        tasks |= await self._clearml.tasks([entry.task for _, entry in new], FIELDS)

        ids = [run.entry.task for _, run in due] + [entry.task for _, entry in new]
        self._since = {task: self._since[task] for task in ids if task in self._since}
        changed = await self._sync_runs(due, tasks, entries)
        for creator, entry in new:
            observed = self._observe(entry.task, tasks, entry)
            creating = self._create_job(creator, entry, observed, served[entry.task])
            if (created := await self._log_errors(entry.task, creating)) is None:
                creator.postpone(entry)
            changed |= bool(created)
        return changed

    async def _sync_runs(self, due: _Runs, tasks: dict[str, Task], entries: _Entries) -> bool:
        changed, messages = False, 0
        for job, run in due:
            task = run.entry.task
            observed = self._observe(task, tasks, entries[run.queue].get(task))
            action = next_action.next_action(run, observed, self._timeouts, self._clock())
            is_message = isinstance(action, next_action.SetMessage)
            messages += is_message
            if is_message and messages > MESSAGES_PER_POLL:
                self._shown_reasons[task] = ""
            elif action:
                changed |= bool(await self._log_errors(task, self._apply(action, job, run)))
            elif run.phase is RunPhase.WAITING:
                self._shown_reasons[task] = run.reason
        return changed

    def _run_of(self, job: batch.Job) -> _Runs:
        try:
            return [(job, self._cluster.run_of(job))]
        except Exception:
            log.exception("cannot read Job %s", job.metadata.name)
            return []

    async def _entries(self, others: set[str]) -> _Entries:
        """A queue that cannot be read is left out, and its tasks are left alone."""
        entries: _Entries = {}
        self._deleted_queues &= others
        for queue in others | {creator.queue_id for creator in self._creators if creator.queue_id}:
            try:
                listed = [] if queue in self._deleted_queues else await self._clearml.entries(queue)
                entries[queue] = {entry.task: entry for entry in listed}
            except CallFailed as error:
                if not isinstance(error, Refused) or error.subcode != UNKNOWN_QUEUE:
                    self._warn_once(f"ClearML queue {queue[:64]!r}: {error}")
                    continue
                entries[queue] = {}
                self._deleted_queues.add(queue)
                for creator in self._creators:
                    creator.forget(queue)
        return entries

    async def _is_followed(
        self, job: batch.Job, run: TaskRun, creator: JobCreator, entries: _Entries
    ) -> bool:
        """Only a run of the queue that is served in its namespace, or of a deleted queue, is."""
        if run.queue != creator.queue_id and run.queue not in self._deleted_queues:
            if creator.queue_id:  # the queue has been renamed, and another has its name
                await self._log_errors(run.entry.task, abandon(self._cluster, job))
            return False
        if keys.CLEARML_FINALIZER not in job.metadata.finalizers and not run.cancelled:
            await self._log_errors(run.entry.task, self._cluster.set_finalizer(job, present=True))
            return False
        return run.queue in entries

    async def _forget_disruptions(
        self,
        served: dict[str, list[batch.Job]],
        busy: set[str],
        entries: _Entries,
        creators: dict[tuple[str, str], JobCreator],
    ) -> None:
        """`Cleanup` keeps a disrupted Job until its task has a new Job, or has left the queue."""
        for task, jobs in served.items():
            for job in (job for job in jobs if keys.CLEARML_DISRUPTED in job.metadata.annotations):
                queue = entries.get(creators[route_of(job)].queue_id)
                if task in busy or (queue is not None and task not in queue):
                    await self._log_errors(task, self._cluster.forget_disruption(job))

    def _due_runs(self, runs: _Runs, entries: _Entries) -> _Runs:
        """Between resyncs, a task that waits in its queue is read only if its reason changes."""
        if resync := self._clock() >= self._resynced_at + RESYNC_EVERY:
            self._resynced_at = self._clock()
            self._warnings.clear()
        shown = {run.entry.task: self._shown_reasons.get(run.entry.task, "") for _, run in runs}
        self._shown_reasons = shown
        waiting: _Runs = []
        due: _Runs = []
        for job, run in runs:
            is_in_queue = entries[run.queue].get(run.entry.task) == run.entry
            waits = run.phase is RunPhase.WAITING and is_in_queue and not run.cancelled
            (waiting if waits else due).append((job, run))
        outdated = [(job, run) for job, run in waiting if shown[run.entry.task] != run.reason]
        return due + (waiting if resync else outdated[:MESSAGES_PER_POLL])

    def _new_entries(
        self, entries: _Entries, busy: set[str], abandoned: set[Entry]
    ) -> list[tuple[JobCreator, Entry]]:
        """A task gets no Job while an earlier one is open, so that it never has two pods."""
        new: list[tuple[JobCreator, Entry]] = []
        for creator in self._creators:
            if (queue := entries.get(creator.queue_id)) is not None:
                jobless = [e for e in queue.values() if e.task not in busy and e not in abandoned]
                new += ((creator, entry) for entry in creator.due(jobless)[:NEW_PER_POLL])
        return new

    def _observe(self, task_id: str, tasks: dict[str, Task], entry: Entry | None) -> ObservedTask:
        task, now = tasks.get(task_id), self._clock()
        state = (task and (task.status, task.status_changed), entry)
        if self._since.get(task_id, (None,))[0] != state:
            self._since[task_id] = (state, now)
        return ObservedTask(task, entry, now - self._since[task_id][1])

    async def _create_job(
        self, creator: JobCreator, entry: Entry, observed: ObservedTask, earlier: list[batch.Job]
    ) -> bool:
        if observed.task and observed.task.status == "queued":
            return await creator.create(entry, observed.task, earlier)
        if observed.task and not observed.task.status:
            raise CallFailed(observed.task.flaw or "it has no status")
        if observed.age >= self._timeouts.to_settle:
            # The task has ended, and its leftover entry would make its next enqueueing fail.
            await self._clearml.remove_entry(creator.queue_id, entry.task)
        return False

    async def _apply(self, action: Action, job: batch.Job, run: TaskRun) -> bool:
        task = run.entry.task
        match action:
            case next_action.SetStatus("queued") if not await self._may_put_back(task):
                return False  # it has changed since it was read; the next poll goes by that
            case next_action.SetStatus(status, reason, message):
                await self._clearml.set_status(task, status, reason, message[:600])
                if message:
                    await self._log_to_task(task, f"{reason.removeprefix('muster: ')}: {message}")
            case next_action.Enqueue(only_if_queued, message):
                await self._enqueue(run, only_if_queued)
                if message:
                    await self._log_to_task(task, f"back in line: {message}")
            case next_action.SetMessage() if not self._cluster.is_current(job):
                return False  # it may run by now, and then the message could erase an abort
            case next_action.SetMessage(message):
                await self._clearml.set_message(task, message)
                self._shown_reasons[task] = run.reason
            case next_action.HaltJob():
                await self._cluster.halt(job)
            case next_action.AllowRestart():
                await self._cluster.allow_restart(job)
            case next_action.CloseJob():
                await self._gateway.release_port(job)
                await self._cluster.close(job, action, self._clock())
                log.info("ClearML task %s: %s", task, action.text.partition("\n")[0])
        return True

    async def _may_put_back(self, task_id: str) -> bool:
        """Whether the task can be set to `queued` without losing a user's abort.

        ClearML aborts a running task by setting its status message, which that write would erase.
        Once the task has the development tag, an abort changes its status instead, and then the
        write does not apply. So every abort is either seen here or survives the write.
        """
        task = (await self._clearml.tasks([task_id])).get(task_id)
        if task and _is_running(task) and DEVELOPMENT not in task.system_tags:
            with contextlib.suppress(Refused):  # or the task would never run again
                await self._clearml.set_system_tags(task_id, [*task.system_tags, DEVELOPMENT])
            task = (await self._clearml.tasks([task_id])).get(task_id)
        return task is not None and _is_running(task)

    async def _enqueue(self, run: TaskRun, only_if_queued: bool) -> None:
        task = run.entry.task
        try:
            await self._clearml.enqueue(
                task, run.queue, next_action.REQUEUED, only_if_queued=only_if_queued
            )
        except Refused as error:
            if error.subcode != UNKNOWN_QUEUE:
                raise
            await self._clearml.set_status(
                task, "failed", next_action.FAILED, "its queue has been deleted"
            )

    async def _log_to_task(self, task: str, text: str) -> None:
        """A failure is not retried, since the task's status already says the same."""
        with contextlib.suppress(CallFailed, Unavailable):
            await self._clearml.log(task, text)

    async def _log_errors(self, task: str, work: Awaitable[_T]) -> _T | None:
        """Returns None if the work fails, so that one task's error holds up no other task."""
        try:
            return await work
        except (Conflict, NotFound):
            pass  # the Job has changed since it was read
        except (CallFailed, KubeError) as error:
            self._warn_once(f"ClearML task {task}: {error}")
        except Unavailable:
            raise
        except Exception:
            log.exception("ClearML task %s", task)
        return None

    def _warn_once(self, text: str) -> None:
        """Once between two resyncs, since every poll meets the same error again."""
        if text not in self._warnings:
            self._warnings.add(text)
            log.warning("%s", text)


def _is_running(task: Task) -> bool:
    return task.status == "in_progress" and task.status_message != STOPPING and not task.flaw
