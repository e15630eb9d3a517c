"""Reconciling one job: read the present, and ask the core for the next move."""

import math
from collections.abc import Callable
from functools import partial

from muster.controller.bookkeeper import Bookkeeper
from muster.controller.clerk import Clerk
from muster.controller.crews import Crews
from muster.controller.fanout import each
from muster.controller.moves import Move
from muster.controller.surveyor import Surveyor
from muster.controller.world import World
from muster.controller.writer import Writer
from muster.core import ledger, reasons, steps
from muster.core.record import Owner, Record
from muster.core.situation import Drift, Job, Motion, Situation
from muster.formats.jobs import JobObject
from muster.formats.kueue import entry
from muster.formats.kueue.workload import Workload
from muster.formats.made import MadeJob


class Jobs:
    def __init__(
        self,
        world: World,
        books: Bookkeeper,
        surveyor: Surveyor,
        writer: Writer,
        clerk: Clerk,
        crews: Crews,
        clock: Callable[[], float],
    ) -> None:
        self._world = world
        self._books = books
        self._surveyor = surveyor
        self._writer = writer
        self._clerk = clerk
        self._crews = crews
        self._clock = clock
        self._limits = world.settings.limits()

    def plan(self, job_uid: str) -> Move | float:
        """Or, with nothing to do, when to look again.

        What has happened to a job's pods is stored first, for the ledger to go by. Pods are made
        last, once the ledger has no objection.
        """
        now, job = self._clock(), self._world.job(job_uid)
        entries = sorted(self._world.workloads_by_job[job_uid], key=self._seniority)
        workload, copies = entries[0] if entries else None, entries[1:]
        record = self._books.records[workload.metadata.uid] if workload else None
        grant = self._books.scheduler.grant(record.gang.uid) if record else None
        roll_call = self._crews.roll_call
        roll = roll_call.take(job, record, grant, now) if isinstance(job, MadeJob) else None
        news = self._crews.news(roll, has_entry=record is not None) if roll else None
        if move := news or next(filter(None, map(self._discard, copies)), None):
            return move
        step = ledger.next_step(self._situation(job, workload, record, now), self._limits, now)
        entered = (
            step.until if isinstance(step, steps.Rest) else self._move(step, job, workload, record)
        )
        if isinstance(entered, Move) and not entered.chore:
            return entered
        options = [entered, self._crews.work(roll) if roll else math.inf]
        if record or roll:
            options.append(self._give_up(job_uid, now))
        moves = [option for option in options if isinstance(option, Move)]
        times = (option for option in options if not isinstance(option, Move))
        return min(moves, key=lambda move: move.chore) if moves else min(times)

    def _move(
        self,
        step: steps.Step,
        job: JobObject | None,
        workload: Workload | None,
        record: Record | None,
    ) -> Move:
        take = partial(self._clerk.take, step, job, workload, record)
        chore = isinstance(step, steps.Explain | steps.Foretell | steps.Report)
        return Move(type(step).__name__, take, chore)

    def _seniority(self, workload: Workload) -> tuple[bool, bool, object, str]:
        meta = workload.metadata
        record = self._books.records[meta.uid]
        return (
            not record.charged,
            record.defect == reasons.copied(),
            meta.creation_timestamp,
            meta.name,
        )

    def _discard(self, copy: Workload) -> Move | None:
        """A job has one entry, and a copy of it must not run it again."""
        record = self._books.records[copy.metadata.uid]
        if record.owner is Owner.FOREIGN or record.charged:
            return None
        if record.deleting and not record.guarded:
            return None
        return self._move(steps.Unguard() if record.guarded else steps.Remove(), None, copy, record)

    def _give_up(self, job_uid: str, now: float) -> Move | float:
        """A pod on a lost node would be terminating for ever, with nobody there to say it ended."""
        pods = self._world.pods_by_job[job_uid]
        fates = [(at, pod) for pod in pods if (at := self._surveyor.lost_at(pod))]
        if lost := [pod for at, pod in fates if at <= now and pod.metadata.deleting]:
            return Move("GiveUpPods", partial(each, lost, partial(self._writer.dismiss, grace=0)))
        return min((at for at, _ in fates if at > now), default=math.inf)

    def _situation(
        self, job: JobObject | None, workload: Workload | None, record: Record | None, now: float
    ) -> Situation:
        facts = self._facts(job, workload, record) if job else None
        if workload is None or record is None:
            return Situation(None, facts)
        scheduler, gang = self._books.scheduler, record.gang
        site = scheduler.books.site
        return Situation(
            record,
            facts,
            self._surveyor.census(workload.job_uid, now),
            scheduler.grant(gang.uid),
            scheduler.eviction(gang.uid),
            scheduler.reason(gang.uid),
            self._books.forecaster.outlook(gang.uid),
            frozenset(node for nodes in site.vacancies(gang).values() for node in nodes),
            scheduler.stranded(gang.uid),
            site.starved(gang) if facts and facts.making_since else None,
        )

    def _facts(self, job: JobObject, workload: Workload | None, record: Record | None) -> Job:
        progress, drift = job.progress(), Drift.NONE
        needs = progress.needs
        if workload and record and not progress.outcome:
            flexible = job.MAKES_PODS
            running = record.charged if flexible else progress.motion is Motion.RUNNING
            want = entry.wanted(job, self._books.context)
            drift = entry.drift(want, workload, running=running, flexible=flexible)
            if flexible and running and not want.spec.pod_sets:  # it cannot grow while invalid
                needs = {s.name: min(needs.get(s.name, 0), s.count) for s in workload.spec.pod_sets}
        return Job(
            progress.motion,
            needs,
            bool(job.queue_name()),
            progress.ready,
            progress.outcome,
            drift,
            progress.setback,
            progress.making_since,
            progress.leaves_pods,
        )
