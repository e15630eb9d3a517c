"""A job for which a write keeps being refused says so, and holds no quota that it is not using.

It stays out of line until the write would go through. Where that write needs an admission, a dry
run stands in for it, so that finding out takes nothing from other jobs.
"""

import math
from collections.abc import Callable, Sequence
from functools import partial

from muster.api.kueue.workload import Workload
from muster.controller.jobs.writer import Clerk
from muster.controller.operation import Move
from muster.controller.state.refusals import Refusal
from muster.controller.state.workloads import Blocked, Bookkeeper
from muster.core.model.wait_reason import WaitCode, WaitReason
from muster.core.workload import actions
from muster.core.workload.info import Record
from muster.core.workload.observed import Situation
from muster.integrations.interface import REFUSED, JobObject


class RefusedJobs:
    """Each method gives a move or, with nothing to do, when to look again."""

    def __init__(self, workloads: Bookkeeper, clerk: Clerk) -> None:
        self._workloads = workloads
        self._clerk = clerk

    def keep_out_of_line(self, situation: Situation) -> Move | float:
        """The ledger is about to withdraw a job that cannot be started."""
        record, reason = situation.record, situation.unwritable
        if not (reason and record and record.admission) or record.evicted or situation.pods.total:
            return math.inf
        return self._block(record, Blocked(reason, actions.Start(record.admission)))

    def free_quota(
        self, refusal: Refusal, step: actions.Step, situation: Situation
    ) -> Move | float:
        """The ledger's own next step has been refused."""
        if (record := situation.record) is None or not refusal.overdue:
            return math.inf
        if situation.grant:
            admit = step if isinstance(step, actions.Admit) else None
            return self._block(record, Blocked(refusal.reason, admit))
        # Muster makes no more pods for an evicted job, even if it cannot write that it is stopped.
        is_over = isinstance(step, actions.Finish | actions.Release) or (
            isinstance(step, actions.Stop) and record.gang.resizable
        )
        uid = record.gang.uid
        if (
            is_over
            and not situation.pods.total
            and uid in self._workloads.scheduler.cache.workloads
        ):
            return _in_memory("WriteOff", partial(self._workloads.write_off, uid))
        return math.inf

    def try_again(
        self,
        job: JobObject | None,
        workload: Workload,
        record: Record,
        refused: Sequence[WaitReason],
    ) -> Move | float:
        """`refused` has the refusals of its other moves, which are tried again in any case."""
        if (blocked := self._workloads.blocked.get(record.gang.uid)) is None or record.finished:
            return math.inf
        unblock = partial(self._workloads.block, record.gang.uid, None)
        if (step := blocked.step) is None:
            return math.inf if refused else _in_memory("Unblock", unblock)
        if isinstance(step, actions.Start) and record.admission:
            return math.inf

        async def rehearse() -> None:
            await self._clerk.rehearse(step, job, workload, record)
            unblock()

        return Move(type(step).__name__, rehearse)

    def note(
        self, job: JobObject, record: Record | None, refused: Sequence[WaitReason]
    ) -> Move | float:
        """On the job, since its Workload may be what cannot be written."""
        if (
            record
            and record.defect
            and record.defect.code is WaitCode.REFUSED
            and not record.finished
        ):
            refused = [record.defect]
        text = refused[0].text if refused else None
        if text == job.metadata.annotations.get(REFUSED):
            return math.inf
        return Move("NoteRefusal", partial(self._clerk.note_refusal, job, text), chore=not text)

    def _block(self, record: Record, blocked: Blocked) -> Move | float:
        if record.gang.uid in self._workloads.blocked:
            return math.inf
        return _in_memory("Block", partial(self._workloads.block, record.gang.uid, blocked))


def _in_memory(what: str, change: Callable[[], None]) -> Move:
    async def make() -> None:
        change()

    return Move(what, make)
