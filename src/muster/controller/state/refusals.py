"""Writes that the API server refuses, for example because of an admin's policy or webhook.

A refused operation is retried less and less often, and meanwhile the job's other operations go on.
"""

from collections.abc import Callable, Container, Sequence
from functools import partial
from typing import NamedTuple

from msgspec.structs import replace

from muster.api.k8s.meta import Object
from muster.controller import logs
from muster.controller.operation import Operation, Purpose
from muster.controller.state.informers import subject_of
from muster.core import reasons
from muster.core.model.wait_reason import WaitReason
from muster.kube.errors import ApiError, is_refusal
from muster.kube.events import Events

LONGEST_REFUSAL = 600  # characters
# In seconds:
SHORTEST_PAUSE = 0.25
LONGEST_PAUSE = 30.0
OVERDUE_AFTER = 2.0  # a brief failure of a webhook or of the API server is over by then

# While one of these is refused, muster cannot start or stop the job.
_NEEDED_TO_RUN = {Purpose.START_JOB, Purpose.STOP_JOB, Purpose.RESET_JOB, Purpose.STORE_STATE}


class Refusal(NamedTuple):
    purpose: Purpose
    reason: WaitReason
    since: float
    tried_at: float
    versions: tuple[str, ...]  # of the job and its Workload then. An edit of either ends the pause

    @property
    def overdue(self) -> bool:
        return self.tried_at >= self.since + OVERDUE_AFTER

    @property
    def retry_at(self) -> float:
        return self.tried_at + min(max(self.tried_at - self.since, SHORTEST_PAUSE), LONGEST_PAUSE)


class Refusals:
    """By the job's UID, then by the operation's name. Each leader session starts with none."""

    def __init__(self, events: Events, clock: Callable[[], float]) -> None:
        self._events = events
        self._clock = clock
        self._by_job: dict[str, dict[str, Refusal]] = {}

    def of(self, job_uid: str) -> dict[str, Refusal]:
        return self._by_job.get(job_uid, {})

    def unwritable(self, job_uid: str) -> WaitReason | None:
        """Why muster cannot write to the job itself, if that has gone on for too long."""
        refusals = self.of(job_uid).values()
        return next((r.reason for r in refusals if r.overdue and r.purpose in _NEEDED_TO_RUN), None)

    def with_backoff(
        self, job_uid: str, operation: Operation, objects: Sequence[Object]
    ) -> Operation | float:
        """The operation, wrapped to record a refusal and not raise it; or when its pause ends.

        `objects` are the job and its Workload, as far as they exist.
        """
        known = self.of(job_uid).get(operation.name)
        if known and known.versions == _versions(objects) and self._clock() < known.retry_at:
            return known.retry_at
        return replace(operation, run=partial(self._attempt, job_uid, operation, objects))

    def retain(self, job_uid: str, names: Container[str]) -> None:
        """Forget the job's other refusals, since their operations are no longer needed."""
        known = self._by_job.pop(job_uid, {})
        if kept := {name: refusal for name, refusal in known.items() if name in names}:
            self._by_job[job_uid] = kept

    async def _attempt(self, job_uid: str, operation: Operation, objects: Sequence[Object]) -> None:
        try:
            await operation.run()
        except ApiError as error:
            if not is_refusal(error):
                raise
            known, now = self.of(job_uid).get(operation.name), self._clock()
            # Keep the first message. One that differs each time would be rewritten for ever.
            reason = known.reason if known else _reason(operation, error)
            since = known.since if known else now
            refusal = Refusal(operation.purpose, reason, since, now, _versions(objects))
            self._by_job.setdefault(job_uid, {})[operation.name] = refusal
            for subject in objects[:1]:
                self._events.emit(subject_of(subject), "Refused", reason.text, warning=True)
                if not known:
                    logs.log_event(subject, "Refused", reason.text, warning=True)
        else:
            self.retain(job_uid, self.of(job_uid).keys() - {operation.name})


def _versions(objects: Sequence[Object]) -> tuple[str, ...]:
    return tuple(each.metadata.resource_version for each in objects)


def _reason(operation: Operation, error: ApiError) -> WaitReason:
    return reasons.refused(_in_words(operation.purpose), str(error)[:LONGEST_REFUSAL])


def _in_words(purpose: Purpose) -> str:
    """With no default case, so that mypy asks for the words of each new purpose."""
    match purpose:
        case Purpose.START_JOB:
            return "start it"
        case Purpose.STOP_JOB:
            return "stop it"
        case Purpose.RESET_JOB:
            return "reset it"
        case Purpose.STORE_STATE | Purpose.STORE_COUNTS:
            return "write its status"
        case Purpose.CREATE_WORKLOAD:
            return "create its Workload"
        case Purpose.CHANGE_PODS:
            return "change its pods"
        case Purpose.OTHER:
            return "write its records"
