"""Keeping the core's arrays and dependencies in step with the informers."""

import contextlib
from collections.abc import Iterator, Mapping

from muster import keys
from muster.api.errors import BadField
from muster.api.k8s.conditions import find_condition
from muster.api.k8s.meta import seconds
from muster.api.kueue.workload import Workload
from muster.api.kueue.workload_status import read_outcome
from muster.api.sweeps import member_of, read_dependencies
from muster.controller.state.informers import Informers
from muster.core.scheduler.scheduler import Scheduler
from muster.core.sweeps.model import Dependency, JobFacts
from muster.core.sweeps.sweeps import Sweeps
from muster.core.workload.info import Outcome, WorkloadInfo
from muster.integrations.interface import GenericJob
from muster.integrations.managed.job import ManagedJob
from muster.integrations.workload import prebuilt


class SweepSync:
    def __init__(
        self, informers: Informers, infos: Mapping[str, WorkloadInfo], scheduler: Scheduler
    ) -> None:
        self.sweeps = Sweeps(self._is_charged)
        self._informers = informers
        self._infos = infos
        self._scheduler = scheduler
        jobs = (job.metadata.uid for each in informers.jobs for job in each.values())
        of_workloads = (workload.job_uid for workload in informers.workloads.values())
        self._stale = dict.fromkeys((*jobs, *of_workloads))

    def touch(self, job_uid: str) -> None:
        self._stale[job_uid] = None

    def sync(self, now: float) -> list[str]:
        """Take in the jobs that were touched. Returns those for which something has changed."""
        stale, self._stale = self._stale, {}
        for uid in dict.fromkeys(self._update(stale)):
            if uid not in self.sweeps.jobs:
                self.sweeps.update(uid, self._read(uid))
        return self.sweeps.settle(now)

    def workload_of(self, job_uid: str) -> Workload | None:
        """Its own Workload, and not a copy that somebody has made."""
        workloads = self._informers.workloads_by_job[job_uid]
        if len(workloads) > 1 and (job := self._informers.stored_job(job_uid)):
            name = prebuilt.final_name(job)
            return min(workloads, key=lambda each: each.metadata.name != name)
        return next(iter(workloads), None)

    def _update(self, uids: Mapping[str, None]) -> Iterator[str]:
        """Yields what they wait for, which has been of no interest if nobody awaited it before."""
        for uid in uids:
            self.sweeps.update(uid, facts := self._read(uid))
            yield from (each.target for each in (facts.dependencies if facts else ()))

    def _read(self, uid: str) -> JobFacts | None:
        """None for a job that is gone without trace, or is in no array or chain."""
        stored, workload = self._informers.stored_job(uid), self.workload_of(uid)
        if (source := stored or workload) is None:
            return None
        meta, job = source.metadata, self._informers.job(uid)
        member, dependencies = member_of(meta), _dependencies(job, workload)
        if not (member or dependencies or self.sweeps.is_awaited(meta.namespace, uid)):
            return None
        info = self._infos[workload.metadata.uid] if workload else None
        outcome = stored.progress().final_outcome if stored else None
        if outcome is None and (stored is None or meta.deleting):
            outcome = _outcome_of_deleted(workload, info)
        if outcome and (info is None or info.finished):  # until then they keep it out of line
            dependencies = ()
        in_line = info.pending and not info.is_blocked if info else bool(job and job.queue_name())
        return JobFacts(
            uid,
            meta.namespace,
            workload.job_name if workload else meta.name,
            seconds(meta.creation_timestamp),
            member,
            outcome,
            dependencies,
            charged=self._is_charged(uid),
            pending=in_line and not outcome,
        )

    def _is_charged(self, job_uid: str) -> bool:
        uids = (each.metadata.uid for each in self._informers.workloads_by_job[job_uid])
        return any(u in self._scheduler.cache.workloads or self._infos[u].charged for u in uids)


def _outcome_of_deleted(workload: Workload | None, info: WorkloadInfo | None) -> Outcome | None:
    """A job that is deleted as it runs has ended once its pods are gone."""
    if workload and (recorded := read_outcome(workload)):
        return recorded
    return None if info and info.charged else Outcome.ABANDONED


def _dependencies(job: GenericJob | None, workload: Workload | None) -> tuple[Dependency, ...]:
    """They count until the job's first admission, which its Workload remembers."""
    if job is None or job.metadata.annotations.keys().isdisjoint((keys.AFTER_OK, keys.AFTER_ANY)):
        return ()
    was_admitted = workload and find_condition(workload.status.conditions, "Admitted")
    # A managed job that is resumed after an abort has a new Workload.
    has_run = isinstance(job, ManagedJob) and job.status.muster.attempt
    if job.queue_name() and not (was_admitted or has_run):
        with contextlib.suppress(BadField):  # its Workload waits as invalid
            return read_dependencies(job.metadata.annotations)
    return ()
