"""Writes that the API server refuses, as for a policy or a webhook of the site's.

A refused move is tried less and less often, and meanwhile the job's other moves go on.
"""

from collections.abc import Callable, Container
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from muster.api.k8s.meta import Object
from muster.controller import logs
from muster.controller.operation import Operation
from muster.controller.state.informers import subject_of
from muster.core import reasons
from muster.core.model.wait_reason import WaitReason
from muster.kube.errors import ApiError, is_refusal
from muster.kube.events import Events

LONGEST_REFUSAL = 600  # characters
# In seconds:
SHORTEST_PAUSE = 0.25
LONGEST_PAUSE = 30.0
OVERDUE_AFTER = 2.0  # a hiccup of a webhook's, or of the API server's, is over by then

_ON_THE_JOB = {
    "Start": "start it",
    "Stop": "stop it",
    "Reset": "reset it",
    "UpdateStatus": "write its status",
}
_IN_WORDS = _ON_THE_JOB | {
    "UpdateCounts": "write its status",
    "CreateWorkload": "create its Workload",
}


class Refusal(NamedTuple):
    reason: WaitReason
    since: float
    tried_at: float
    versions: tuple[str, ...]  # of the objects as they were then; an edit may have mended it

    @property
    def overdue(self) -> bool:
        return self.tried_at >= self.since + OVERDUE_AFTER

    @property
    def retry_at(self) -> float:
        return self.tried_at + min(max(self.tried_at - self.since, SHORTEST_PAUSE), LONGEST_PAUSE)


class Refusals:
    """By the job's UID, and then by what the move is. They are learnt anew in each term."""

    def __init__(self, events: Events, clock: Callable[[], float]) -> None:
        self._events = events
        self._clock = clock
        self._by_job: dict[str, dict[str, Refusal]] = {}

    def of(self, job_uid: str) -> dict[str, Refusal]:
        return self._by_job.get(job_uid, {})

    def of_the_job_itself(self, job_uid: str) -> WaitReason | None:
        """Why muster cannot write to it, if that has gone on for too long."""
        refusals = self.of(job_uid).items()
        return next((r.reason for what, r in refusals if r.overdue and what in _ON_THE_JOB), None)

    def guard(self, job_uid: str, operation: Operation, about: list[Object]) -> Operation | float:
        """The move, which now notes a refusal and raises none; or when it is due again.

        `about` has the job and its Workload, as far as they exist.
        """
        known = self.of(job_uid).get(operation.name)
        if known and known.versions == _versions(about) and self._clock() < known.retry_at:
            return known.retry_at
        return replace(operation, run=partial(self._attempt, job_uid, operation, about))

    def keep(self, job_uid: str, moves: Container[str]) -> None:
        """The job's other refusals are of moves that are no longer called for."""
        known = self._by_job.pop(job_uid, {})
        if kept := {what: refusal for what, refusal in known.items() if what in moves}:
            self._by_job[job_uid] = kept

    async def _attempt(self, job_uid: str, operation: Operation, about: list[Object]) -> None:
        try:
            await operation.run()
        except ApiError as error:
            if not is_refusal(error):
                raise
            known, now = self.of(job_uid).get(operation.name), self._clock()
            # The first words stand, or a message that is never the same would be written for ever.
            reason, since = known[:2] if known else (_reason(operation, error), now)
            refusal = Refusal(reason, since, now, _versions(about))
            self._by_job.setdefault(job_uid, {})[operation.name] = refusal
            for subject in about[:1]:
                self._events.emit(subject_of(subject), "Refused", reason.text, warning=True)
                if not known:
                    logs.log_event(subject, "Refused", reason.text, warning=True)
        else:
            self.keep(job_uid, self.of(job_uid).keys() - {operation.name})


def _versions(about: list[Object]) -> tuple[str, ...]:
    return tuple(each.metadata.resource_version for each in about)


def _reason(operation: Operation, error: ApiError) -> WaitReason:
    other = "change its pods" if operation.name.endswith("Pods") else "write its records"
    return reasons.refused(_IN_WORDS.get(operation.name, other), str(error)[:LONGEST_REFUSAL])
