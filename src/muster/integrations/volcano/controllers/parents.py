"""Carrying out the plans of CronJobs and JobFlows."""

import contextlib
from typing import NamedTuple

import msgspec

from muster import keys
from muster.api.k8s.meta import Json
from muster.api.k8s.patch import conditional, difference
from muster.api.schema.ignored_fields import warning
from muster.controller.state.informers import subject_of
from muster.controller.state.manager import Manager
from muster.integrations.volcano.flows.cron_job import CronJob
from muster.integrations.volcano.flows.job_flow import JobFlow
from muster.integrations.volcano.flows.job_template import JobTemplate
from muster.integrations.volcano.flows.parent import (
    Obstacle,
    Parent,
    Plan,
    Situation,
    is_unrecorded,
)
from muster.integrations.volcano.job.job import Job
from muster.kube.errors import ApiError, Conflict, NotFound, is_refusal
from muster.kube.resource import Key
from muster.kube.workqueue import WorkQueue

SETTLE = 0.25  # seconds in which a Job often passes through several phases
RETRY_AFTER = 10.0  # nothing that is watched says when a refusal has ended
LONGEST_SLEEP = 300.0  # a timer does not follow the wall clock
_KINDS: dict[tuple[str, str], type[Parent]] = {
    (kind.API_VERSION, kind.KIND): kind for kind in (CronJob, JobFlow)
}


class ParentKey(NamedTuple):
    kind: type[Parent] | None  # None for the Jobs that have lost their owner
    namespace: str
    name: str = ""

    def __str__(self) -> str:
        return f"{self.kind.KIND if self.kind else 'Jobs in'} {self.namespace}/{self.name}"


def _key_of_parent(job: Job) -> ParentKey | None:
    meta = job.metadata
    if (owner := meta.controller) and (kind := _KINDS.get((owner.api_version, owner.kind))):
        return ParentKey(kind, meta.namespace, owner.name)
    return ParentKey(None, meta.namespace) if is_unrecorded(job) else None


class ParentReconciler:
    def __init__(self, manager: Manager) -> None:
        self.work = WorkQueue[ParentKey](workers=4, namespace_of=lambda key: key.namespace)
        self._informers = informers = manager.informers
        self._writer = manager.writer
        self._events = manager.events
        self._clock = manager.clock
        self._children = informers.of(Job).index(_key_of_parent)
        self._flows_in = informers.of(JobFlow).index(lambda flow: flow.metadata.namespace)
        for kind in _KINDS.values():
            informers.of(kind).listen(self._parent_changed)
            for parent in informers.of(kind).values():
                self._parent_changed(None, parent)
        for job in informers.of(Job).values():
            self._job_changed(None, job)
        informers.of(Job).listen(self._job_changed)
        informers.of(JobTemplate).listen(self._template_changed)

    async def reconcile(self, key: ParentKey) -> None:
        parent = self._informers.of(key.kind).get(key.namespace, key.name) if key.kind else None
        jobs = self._jobs_of(parent, key)
        for job in [each for each in self._children[key] if each.metadata.name not in jobs]:
            if is_unrecorded(job):  # and nothing is left to record it
                await self._release(job)
        if parent and not parent.metadata.deleting:
            await self._carry_out(parent, key)

    def _jobs_of(self, parent: Parent | None, key: ParentKey) -> dict[str, Job]:
        """Not those of an earlier parent that had its name."""
        uid = parent.metadata.uid if parent and not parent.metadata.deleting else None
        owners = ((job, job.metadata.controller) for job in self._children[key])
        return {job.metadata.name: job for job, owner in owners if owner and owner.uid == uid}

    async def _carry_out(self, parent: Parent, key: ParentKey) -> None:
        jobs = self._jobs_of(parent, key)
        templates = self._informers.of(JobTemplate)
        situation = Situation(jobs, lambda name: templates.get(key.namespace, name), self._clock())
        plan = parent.plan(situation)
        if plan.create:
            if (refusal := await self._create(parent, key, plan.create)) is None:
                self.work.add(key)
                return
            plan = parent.plan(situation._replace(refusal=refusal))
            self.work.add_after(key, RETRY_AFTER)
        if isinstance(parent, CronJob):
            self.work.add_after(key, min(plan.due_at - self._clock(), LONGEST_SLEEP))
        await self._store(parent, plan)
        for job in plan.release:
            await self._release(job)
        for job in plan.delete:
            await self._writer.delete_if_exists(job)

    async def _create(self, parent: Parent, key: ParentKey, body: Json) -> Obstacle | None:
        name = body["metadata"]["name"]
        try:
            await self._writer.create(Job, Key(key.namespace, name), body)
        except Conflict:
            taken = Obstacle("NameTaken", f"another Job has the name {name}; delete it")
            return None if name in self._jobs_of(parent, key) else taken
        except ApiError as error:
            if not is_refusal(error):
                raise
            return Obstacle.of("FailedCreate", error)
        self._events.emit(subject_of(parent), "SuccessfulCreate", f"Created the Job {name}")
        return None

    async def _store(self, parent: Parent, plan: Plan) -> None:
        changes = difference(msgspec.to_builtins(parent.status), msgspec.to_builtins(plan.status))
        if not changes:
            return
        await self._writer.patch(parent, conditional(parent, {"status": changes}, "status"))
        if plan.obstacle:
            self._events.emit(subject_of(parent), *plan.obstacle, warning=True)
        if changes.get("ignoredFields"):
            text = warning(parent.ignored_fields())
            self._events.emit(subject_of(parent), "FieldsIgnored", text, warning=True)

    async def _release(self, job: Job) -> None:
        with contextlib.suppress(NotFound):
            await self._writer.remove_finalizer(job, keys.UNRECORDED)

    def _parent_changed(self, old: Parent | None, new: Parent | None) -> None:
        for parent in filter(None, (old, new)):
            meta = parent.metadata
            self.work.add(ParentKey(type(parent), meta.namespace, meta.name))

    def _job_changed(self, old: Job | None, new: Job | None) -> None:
        for key in filter(None, map(_key_of_parent, filter(None, (old, new)))):
            self.work.add_after(key, SETTLE)

    def _template_changed(self, old: JobTemplate | None, new: JobTemplate | None) -> None:
        if new and not (old and old.spec == new.spec):
            for flow in self._flows_in[new.metadata.namespace]:
                if not flow.has_ended():
                    self._parent_changed(None, flow)
