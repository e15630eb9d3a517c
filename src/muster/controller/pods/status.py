"""Storing a job's life, and telling its user what has happened in it."""

from muster.controller import logs
from muster.controller.metrics.recorder import Meters
from muster.controller.pods.observe import Roll
from muster.controller.state.informers import subject_of
from muster.controller.state.writer import Writer
from muster.core.lifecycle.state import FaultKind, JobState
from muster.integrations.managed.job import ManagedJob
from muster.kube.events import Events

_GOOD_NEWS = ("Policy", "Completed")


class Chronicle:
    def __init__(self, writer: Writer, events: Events, meters: Meters) -> None:
        self._writer = writer
        self._events = events
        self._meters = meters

    async def store(self, roll: Roll, state: JobState) -> None:
        job, before = roll.job, roll.stored
        await self._writer.patch(job, job.with_state(state, roll.now))
        self._meters.count_restarts(before, state)
        for incident in (new for new in state.history if new.at == roll.now):
            reason = (
                "Policy"
                if incident.fault_kind is FaultKind.NOBODY
                else f"{incident.fault_kind.value}Fault"
            )
            subject = (incident.pod or job.KIND) + (f" on {incident.node}" if incident.node else "")
            text = f"{subject}: {incident.cause}; muster {incident.action}"
            self.say(job, reason, text, role=incident.role, pod=incident.pod, node=incident.node)
        if state.message not in ("", before.message) and state.history == before.history:
            self.say(job, state.ending.value if state.ending else "PodsStuck", state.message)

    def say(self, job: ManagedJob, reason: str, text: str, **fields: str) -> None:
        warning = reason not in _GOOD_NEWS
        logs.note(job, reason, text, warning=warning, **fields)
        self._events.emit(subject_of(job), reason, text, warning=warning)
