"""The writes that keep an awaited job's outcome until its dependents have started."""

import math
from functools import partial

from muster import keys
from muster.api.k8s.meta import Object
from muster.api.k8s.patch import conditional, with_finalizer
from muster.api.kueue import constants as kueue
from muster.api.kueue.workload import Workload
from muster.api.kueue.workload_status import outcome_annotation, read_outcome
from muster.controller.operation import Operation
from muster.controller.state.manager import Manager
from muster.core.sweeps.outcomes import AwaitedJob, Step, next_step
from muster.core.workload.info import WorkloadInfo


class OutcomeKeeper:
    def __init__(self, manager: Manager) -> None:
        self._informers = manager.informers
        self._sweeps = manager.workloads.sweeps
        self._writer = manager.writer

    def next_operation(
        self, job_uid: str, workload: Workload | None, info: WorkloadInfo | None
    ) -> Operation | float:
        if (job := self._informers.stored_job(job_uid)) is None:
            return math.inf
        meta = job.metadata
        awaited = self._sweeps.is_awaited(meta.namespace, job_uid)
        if not ((kept := keys.AWAITED in meta.finalizers) or awaited):
            return math.inf
        outcome, queued = job.progress().final_outcome, bool(job.queue_name())
        recorded = read_outcome(workload) if workload else None
        match next_step(AwaitedJob(awaited, outcome, queued, meta.deleting, kept, info, recorded)):
            case Step.KEEP_JOB if job.is_stored():
                return self._add_finalizer("KeepJob", job, keys.AWAITED)
            case Step.RELEASE_JOB if job.is_stored():
                remove = partial(self._writer.remove_finalizer, job, keys.AWAITED)
                return Operation("ReleaseJob", remove)
            case Step.KEEP_WORKLOAD if workload:
                return self._add_finalizer("KeepWorkload", workload, kueue.FINALIZER)
            case Step.RECORD_OUTCOME if workload and outcome:
                body = {"metadata": {"annotations": outcome_annotation(outcome)}}
                record = partial(self._writer.patch, workload, conditional(workload, body))
                return Operation("RecordOutcome", record)
        return math.inf

    def _add_finalizer(self, name: str, target: Object, finalizer: str) -> Operation:
        patch = with_finalizer(target, finalizer, present=True)
        return Operation(name, partial(self._writer.patch, target, patch))
