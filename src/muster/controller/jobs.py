"""Reconciling one job: read the present, ask the core for the next step, and take it."""

from collections.abc import Callable

from msgspec import Struct

from muster.controller.announcements import announce
from muster.controller.bookkeeper import Bookkeeper
from muster.controller.world import World, subject_of
from muster.controller.writer import Writer
from muster.core import ledger, steps
from muster.core.ledger import Motion, Situation
from muster.core.record import Outcome, Owner, Record
from muster.formats.jobs import JobObject
from muster.formats.kueue import entry, names, status
from muster.formats.kueue.workload import Workload
from muster.formats.patches import conditional
from muster.kube.errors import Forbidden, Invalid
from muster.kube.events import Events
from muster.kube.resource import Key


class Move(Struct, frozen=True):
    """A step, and the objects as they were when it was chosen."""

    step: steps.Step
    job: JobObject | None = None
    workload: Workload | None = None
    record: Record | None = None


class Jobs:
    def __init__(
        self,
        world: World,
        books: Bookkeeper,
        writer: Writer,
        events: Events,
        clock: Callable[[], float],
    ) -> None:
        self._world = world
        self._books = books
        self._writer = writer
        self._events = events
        self._clock = clock
        self._limits = world.settings.limits()

    def plan(self, job_uid: str) -> Move:
        job = self._world.job(job_uid)
        workloads = sorted(self._world.workloads_by_job[job_uid], key=self._seniority)
        for copy in workloads[1:]:  # a job has one entry, and a copy must not run it again
            record = self._books.records[copy.metadata.uid]
            if record.owner is Owner.FOREIGN or record.charged:
                continue
            if record.guarded or not record.deleting:
                return Move(
                    steps.Unguard() if record.guarded else steps.Remove(), None, copy, record
                )
        workload = workloads[0] if workloads else None
        situation = self._situation(job_uid, job, workload)
        step = ledger.next_step(situation, self._limits, self._clock())
        return Move(step, job, workload, situation.record)

    async def make(self, move: Move) -> None:
        try:
            await self._write(move)
        except (Forbidden, Invalid) as error:
            if subject := move.job or move.workload:
                what = f"{type(move.step).__name__} was refused, and will be tried again: {error}"
                self._events.emit(subject_of(subject), "Refused", what, warning=True)
            raise

    def _seniority(self, workload: Workload) -> tuple[bool, object, str]:
        meta = workload.metadata
        return not self._books.records[meta.uid].charged, meta.creation_timestamp, meta.name

    def _situation(self, uid: str, job: JobObject | None, workload: Workload | None) -> Situation:
        scheduler, record = self._books.scheduler, None
        facts = self._facts(job, workload) if job else None
        if workload is None:
            return Situation(record, facts)
        gang = workload.metadata.uid
        return Situation(
            self._books.records[gang],
            facts,
            self._live_pods(uid),
            scheduler.grant(gang),
            scheduler.eviction(gang),
            scheduler.reason(gang),
        )

    def _facts(self, job: JobObject, workload: Workload | None) -> ledger.Job:
        progress, drift = job.progress(), ledger.Drift.NONE
        if workload and not progress.outcome:
            want = entry.wanted(job, self._books.context)
            drift = entry.drift(want, workload, running=progress.motion is Motion.RUNNING)
        queued = bool(job.metadata.labels.get(names.QUEUE))
        return ledger.Job(
            progress.motion, progress.needs, queued, progress.ready, progress.outcome, drift
        )

    def _live_pods(self, job_uid: str) -> int:
        return sum(pod.live for pod in self._world.pods_by_job[job_uid])

    async def _write(self, move: Move) -> None:
        step, job, workload, record = move.step, move.job, move.workload, move.record
        if job and isinstance(step, steps.Enqueue):
            key = Key(job.metadata.namespace, names.workload_name(job))
            await self._writer.create(Workload, key, entry.create(job, self._books.context))
        elif job and isinstance(step, steps.JobStep):
            await self._write_job(step, job, workload)
        elif workload and record and isinstance(step, steps.StatusStep):
            if await self._has_unseen_pods(step, workload, record):
                return
            await self._write_status(step, workload, record)
        elif workload and record:
            await self._write_entry(step, job, workload, record)
        announce(self._events, step, job, workload, record)

    async def _write_job(
        self, step: steps.JobStep, job: JobObject, workload: Workload | None
    ) -> None:
        match step:
            case steps.Start(admission) if workload:
                labels = entry.pod_labels(job, workload, admission)
                await self._writer.patch(job, job.start(admission, labels))
            case steps.Stop():
                await self._writer.patch(job, job.stop())
            case steps.Reset():
                await self._writer.patch(job, job.reset())

    async def _write_entry(
        self, step: steps.Step, job: JobObject | None, workload: Workload, record: Record
    ) -> None:
        match step:
            case steps.Amend() if job:
                want = entry.wanted(job, self._books.context)
                await self._writer.patch(
                    workload, entry.amend(want, workload, admitted=record.charged)
                )
            case steps.Hold():
                await self._writer.patch(
                    workload, conditional(workload, {"spec": {"active": False}})
                )
            case steps.Unguard():
                await self._writer.remove_finalizer(workload, names.FINALIZER)
            case steps.Remove():
                await self._writer.delete(workload)

    async def _write_status(
        self, step: steps.StatusStep, workload: Workload, record: Record
    ) -> None:
        after = status.after(step, workload, record, self._clock())
        if isinstance(step, steps.Admit):
            body = status.as_application(workload, after)
            await self._writer.apply_status(workload, body, names.ADMISSION_MANAGER)
        else:
            await self._writer.patch(workload, status.as_patch(workload, after))

    async def _has_unseen_pods(self, step: steps.Step, workload: Workload, record: Record) -> bool:
        """The pods' watch may lag, and only a job that has ended can vouch for having none."""
        frees = isinstance(step, steps.Release) or step == steps.Finish(Outcome.ABANDONED)
        if not (frees and record.charged) or record.owner is Owner.NONE:
            return False
        await self._writer.recount_pods(workload.metadata.namespace, workload.job_uid)
        return self._live_pods(workload.job_uid) > 0
