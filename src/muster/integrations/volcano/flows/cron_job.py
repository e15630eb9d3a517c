"""`batch.volcano.sh/v1alpha1` CronJobs."""

from collections.abc import Iterable
from datetime import datetime
from typing import Annotated, Literal

from msgspec import Meta, field

from muster.api.errors import BadField
from muster.api.k8s.conditions import Condition, Conditions
from muster.api.k8s.memo import per_generation
from muster.api.k8s.meta import Column, Json, Model, moment, seconds
from muster.api.k8s.pod import TemplateMeta
from muster.api.kueue.workload import Count
from muster.api.schema.ignored_fields import note_ignored
from muster.integrations.volcano.flows import schedule
from muster.integrations.volcano.flows.parent import (
    JobReader,
    Obstacle,
    Parent,
    Plan,
    Situation,
    is_unrecorded,
    read_job,
)
from muster.integrations.volcano.job.annotations import SCHEDULED_AT
from muster.integrations.volcano.job.job import Job

_SUCCEEDED, _FAILED = ("Completed",), ("Failed", "Terminated")  # an aborted Job may be resumed
_SOME_TIME = 2e9  # whose minute has as many digits as any in this century


class JobTemplateSpec(Model):
    spec: Json
    metadata: TemplateMeta = field(default_factory=TemplateMeta)


class CronJobSpec(Model):
    schedule: Annotated[str, Meta(max_length=1000)]
    job_template: JobTemplateSpec
    time_zone: Annotated[str, Meta(max_length=253)] = ""
    starting_deadline_seconds: Annotated[int, Meta(ge=0)] | None = None
    concurrency_policy: Literal["Allow", "Forbid", "Replace"] = "Allow"
    suspend: bool = False
    successful_jobs_history_limit: Count = 3
    failed_jobs_history_limit: Count = 1


class JobReference(Model):
    api_version: str = ""
    kind: str = ""
    namespace: str = ""
    name: str = ""
    uid: str = ""


class CronJobStatus(Model):
    active: tuple[JobReference, ...] = ()
    last_schedule_time: datetime | None = None
    last_successful_time: datetime | None = None
    conditions: tuple[Condition, ...] = ()  # muster's own


class CronJob(Parent, kw_only=True):
    API_VERSION = "batch.volcano.sh/v1alpha1"
    KIND = "CronJob"
    PLURAL = "cronjobs"
    VERSIONS = ("v1alpha1",)
    SHORT_NAMES = ("cronvcjob", "cronvj")
    COLUMNS = (
        Column("Schedule", ".spec.schedule"),
        Column("Status", '.status.conditions[?(@.type=="Ready")].reason'),
        Column("Last schedule", ".status.lastScheduleTime", "date"),
        Column("Age", ".metadata.creationTimestamp", "date"),
        Column("Message", '.status.conditions[?(@.type=="Ready")].message', wide=True),
    )

    spec: CronJobSpec = field(default_factory=lambda: CronJobSpec("", JobTemplateSpec({})))
    status: CronJobStatus = field(default_factory=CronJobStatus)

    def sample_job(self, read: JobReader = read_job) -> Job:
        """One of its Jobs. Raises `BadField` if it can have none."""
        self.require_readable()
        self._times_around(_SOME_TIME)
        try:
            return read(self._job_for(_SOME_TIME))
        except BadField as error:
            raise BadField(f"spec.jobTemplate: {error}") from None

    def plan(self, situation: Situation) -> Plan:
        """Of several times that were missed, only the latest gets a Job."""
        jobs, last = situation.jobs, self.status.last_schedule_time
        plan = Plan(self.status)
        try:
            self._check()
            times = self._times_around(situation.now)
        except BadField as error:
            plan = plan._replace(obstacle=Obstacle.of("Invalid", error))
        else:
            is_due = times.latest > self._scheduled_until()
            if is_due and self._job_name(times.latest) in jobs:
                last = moment(times.latest)
            elif is_due and not self.spec.suspend:
                plan = self._start(times.latest, situation)
            plan = plan._replace(due_at=times.next)
        return plan._replace(
            status=self._status(situation, last, plan.obstacle),
            release=[job for job in jobs.values() if is_unrecorded(job)],
            delete=[*plan.delete, *self._beyond_history(jobs.values())],
        )

    @per_generation
    def _check(self) -> None:
        self.sample_job()

    def _start(self, due: float, situation: Situation) -> Plan:
        spec, active, plan = self.spec, _active(situation.jobs.values()), Plan(self.status)
        run = f"the run of {schedule.local_time(due, spec.time_zone)}"
        deadline = spec.starting_deadline_seconds
        if deadline is not None and int(situation.now) - due > deadline:
            text = f"{run} was left out, since it could not start within startingDeadlineSeconds"
            return plan._replace(obstacle=Obstacle("MissedSchedule", text))
        if active and spec.concurrency_policy == "Forbid":
            text = f"{run} waits for {active[0].metadata.name} to end"
            return plan._replace(obstacle=Obstacle("ForbidConcurrent", text))
        if active and spec.concurrency_policy == "Replace":
            return plan._replace(delete=active)
        if situation.refusal:
            return plan._replace(obstacle=situation.refusal)
        return plan._replace(create=self._job_for(due))

    def _status(
        self, situation: Situation, last: datetime | None, obstacle: Obstacle | None
    ) -> CronJobStatus:
        jobs = situation.jobs.values()
        conditions = Conditions(self.status.conditions, self.metadata.generation, situation.now)
        if obstacle:
            conditions.set("Ready", False, *obstacle)
        elif self.spec.suspend:
            conditions.set("Ready", False, "Suspended", "spec.suspend is set")
        else:
            conditions.set("Ready", True, "Scheduled", "it creates Jobs on its schedule")
        note_ignored(conditions, self.ignored_fields())
        successes = [job.status.state.last_transition_time for job in _in(_SUCCEEDED, jobs)]
        return CronJobStatus(
            tuple(
                JobReference(Job.API_VERSION, Job.KIND, meta.namespace, meta.name, meta.uid)
                for meta in (job.metadata for job in _active(jobs))
            ),
            last,
            max([self.status.last_successful_time, *successes], key=seconds),
            conditions.done(),
        )

    def _beyond_history(self, jobs: Iterable[Job]) -> Iterable[Job]:
        for phases, limit in (
            (_SUCCEEDED, self.spec.successful_jobs_history_limit),
            (_FAILED, self.spec.failed_jobs_history_limit),
        ):
            yield from () if self.unreadable else _in(phases, jobs)[::-1][limit:]

    def _scheduled_until(self) -> float:
        return seconds(self.status.last_schedule_time or self.metadata.creation_timestamp)

    def _times_around(self, now: float) -> schedule.Times:
        spec = self.spec
        return schedule.times_around(now, spec.schedule, spec.time_zone, self._scheduled_until())

    def _job_name(self, due: float) -> str:
        return f"{self.metadata.name}-{int(due) // schedule.MINUTE}"

    def _job_for(self, due: float) -> Json:
        template = self.spec.job_template
        stamp = {SCHEDULED_AT: schedule.local_time(due, self.spec.time_zone)}
        meta = template.metadata
        return self.child(self._job_name(due), template.spec, meta.labels, meta.annotations | stamp)


def _oldest_first(jobs: Iterable[Job]) -> list[Job]:
    staying = (job for job in jobs if not job.metadata.deleting)
    return sorted(staying, key=lambda j: (seconds(j.metadata.creation_timestamp), j.metadata.name))


def _in(phases: tuple[str, ...], jobs: Iterable[Job]) -> list[Job]:
    return _oldest_first(job for job in jobs if job.status.state.phase in phases)


def _active(jobs: Iterable[Job]) -> list[Job]:
    return _oldest_first(j for j in jobs if j.status.state.phase not in _SUCCEEDED + _FAILED)
