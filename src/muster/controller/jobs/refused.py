"""A job for which a write keeps being refused shows why, and holds no quota that it cannot use.

The job is kept out of line until the write would succeed. If that write needs an admission, it is
tried as a dry run, so that finding out takes no quota from other jobs.
"""

import math
from collections.abc import Sequence
from functools import partial

from muster import keys
from muster.api.kueue.workload import Workload
from muster.controller.jobs.writer import ActionWriter
from muster.controller.operation import Operation
from muster.controller.state.refusals import Refusal
from muster.controller.state.workloads import Blocked, WorkloadSync
from muster.core.model.wait_reason import WaitCode, WaitReason
from muster.core.workload import actions
from muster.core.workload.info import WorkloadInfo
from muster.core.workload.observed import Observed
from muster.core.workload.pod_control import rules_for
from muster.integrations.interface import GenericJob


class RefusedJobs:
    """Each method gives an operation, or infinity if there is nothing to do."""

    def __init__(self, workloads: WorkloadSync, action_writer: ActionWriter) -> None:
        self._workloads = workloads
        self._action_writer = action_writer

    def block_unstartable(self, observed: Observed) -> Operation | float:
        """Block an admitted job that cannot be started, before it is evicted and admitted again."""
        info, reason = observed.workload, observed.unwritable
        if not (reason and info and info.admission) or info.evicted or observed.pods.total:
            return math.inf
        return self._block(info, Blocked(reason, actions.Start(info.admission)))

    def free_quota(
        self, refusal: Refusal, action: actions.Action, observed: Observed
    ) -> Operation | float:
        """Free the job's quota in memory, when `action` on its Workload keeps being refused."""
        if (info := observed.workload) is None or not refusal.overdue:
            return math.inf
        if observed.assumed_admission:
            admit = action if isinstance(action, actions.Admit | actions.ReserveQuota) else None
            return self._block(info, Blocked(refusal.reason, admit))
        # Muster creates no more pods for an evicted job, even if it cannot record the stop.
        is_over = isinstance(action, actions.Finish | actions.Release) or (
            isinstance(action, actions.Stop) and rules_for(info).can_delete_pods()
        )
        uid = info.gang.uid
        if is_over and not observed.pods.total and uid in self._workloads.scheduler.cache.workloads:
            return Operation.in_memory("FreeQuota", partial(self._workloads.free_quota, uid))
        return math.inf

    def try_again(
        self,
        job: GenericJob | None,
        workload: Workload,
        info: WorkloadInfo,
        refused: Sequence[WaitReason],
    ) -> Operation | float:
        """Unblock the Workload once its write succeeds. `refused` are the job's other refusals."""
        if (blocked := self._workloads.blocked.get(info.gang.uid)) is None or info.finished:
            return math.inf
        unblock = partial(self._workloads.block, info.gang.uid, None)
        if (action := blocked.action) is None:
            return math.inf if refused else Operation.in_memory("Unblock", unblock)
        if isinstance(action, actions.Start) and info.admission:
            return math.inf

        async def dry_run() -> None:
            await self._action_writer.dry_run(action, job, workload, info)
            unblock()

        return Operation.for_action(action, dry_run)

    def annotate(
        self, job: GenericJob, info: WorkloadInfo | None, refused: Sequence[WaitReason]
    ) -> Operation | float:
        """Show the refusal on the job, since its Workload may be what cannot be written."""
        reason = info.invalid_reason if info and not info.finished else None
        if reason and reason.code is WaitCode.REFUSED:
            refused = [reason]
        text = refused[0].text if refused else None
        if text == job.metadata.annotations.get(keys.REFUSED):
            return math.inf
        write = partial(self._action_writer.annotate_refusal, job, text)
        return Operation("AnnotateRefusal", write, low_priority=not text)

    def _block(self, info: WorkloadInfo, blocked: Blocked) -> Operation | float:
        if info.gang.uid in self._workloads.blocked:
            return math.inf
        return Operation.in_memory("Block", partial(self._workloads.block, info.gang.uid, blocked))
