"""A job for which a write keeps being refused says so, and holds no quota that it is not using.

It stays out of line until the write would go through. Where that write needs an admission, a dry
run stands in for it, so that finding out takes nothing from other jobs.
"""

import math
from collections.abc import Callable, Sequence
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
    """Each method gives a move or, with nothing to do, when to look again."""

    def __init__(self, workloads: WorkloadSync, actions_writer: ActionWriter) -> None:
        self._workloads = workloads
        self._actions_writer = actions_writer

    def block_unstartable(self, observed: Observed) -> Operation | float:
        """The ledger is about to withdraw a job that cannot be started."""
        info, reason = observed.workload, observed.unwritable
        if not (reason and info and info.admission) or info.evicted or observed.pods.total:
            return math.inf
        return self._block(info, Blocked(reason, actions.Start(info.admission)))

    def free_quota(
        self, refusal: Refusal, action: actions.Action, observed: Observed
    ) -> Operation | float:
        """The ledger's own next step has been refused."""
        if (info := observed.workload) is None or not refusal.overdue:
            return math.inf
        if observed.assumed_admission:
            admit = action if isinstance(action, actions.Admit) else None
            return self._block(info, Blocked(refusal.reason, admit))
        # Muster makes no more pods for an evicted job, even if it cannot write that it is stopped.
        is_over = isinstance(action, actions.Finish | actions.Release) or (
            isinstance(action, actions.Stop) and rules_for(info).can_delete_pods()
        )
        uid = info.gang.uid
        if is_over and not observed.pods.total and uid in self._workloads.scheduler.cache.workloads:
            return _in_memory("WriteOff", partial(self._workloads.free_quota, uid))
        return math.inf

    def try_again(
        self,
        job: GenericJob | None,
        workload: Workload,
        info: WorkloadInfo,
        refused: Sequence[WaitReason],
    ) -> Operation | float:
        """`refused` has the refusals of its other moves, which are tried again in any case."""
        if (blocked := self._workloads.blocked.get(info.gang.uid)) is None or info.finished:
            return math.inf
        unblock = partial(self._workloads.block, info.gang.uid, None)
        if (action := blocked.action) is None:
            return math.inf if refused else _in_memory("Unblock", unblock)
        if isinstance(action, actions.Start) and info.admission:
            return math.inf

        async def rehearse() -> None:
            await self._actions_writer.dry_run(action, job, workload, info)
            unblock()

        return Operation(type(action).__name__, rehearse)

    def note(
        self, job: GenericJob, info: WorkloadInfo | None, refused: Sequence[WaitReason]
    ) -> Operation | float:
        """On the job, since its Workload may be what cannot be written."""
        if (
            info
            and info.invalid_reason
            and info.invalid_reason.code is WaitCode.REFUSED
            and not info.finished
        ):
            refused = [info.invalid_reason]
        text = refused[0].text if refused else None
        if text == job.metadata.annotations.get(keys.REFUSED):
            return math.inf
        return Operation(
            "NoteRefusal",
            partial(self._actions_writer.note_refusal, job, text),
            low_priority=not text,
        )

    def _block(self, info: WorkloadInfo, blocked: Blocked) -> Operation | float:
        if info.gang.uid in self._workloads.blocked:
            return math.inf
        return _in_memory("Block", partial(self._workloads.block, info.gang.uid, blocked))


def _in_memory(what: str, change: Callable[[], None]) -> Operation:
    async def make() -> None:
        change()

    return Operation(what, make)
