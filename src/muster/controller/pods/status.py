"""Storing a job's life, and telling its user what has happened in it."""

from muster.controller import logs
from muster.controller.metrics.recorder import Recorder
from muster.controller.pods.observe import ObservedJob
from muster.controller.state.informers import subject_of
from muster.controller.state.writer import Writer
from muster.core.lifecycle.state import FaultKind, JobState
from muster.integrations.managed.job import ManagedJob
from muster.kube.events import Events

_GOOD_NEWS = ("Policy", "Completed")


class StatusWriter:
    def __init__(self, writer: Writer, events: Events, recorder: Recorder) -> None:
        self._writer = writer
        self._events = events
        self._recorder = recorder

    async def store(self, observed: ObservedJob, state: JobState) -> None:
        job, before = observed.job, observed.stored
        await self._writer.patch(job, job.with_state(state, observed.now))
        self._recorder.count_restarts(before, state)
        for incident in (new for new in state.history if new.at == observed.now):
            reason = (
                "Policy"
                if incident.fault_kind is FaultKind.NOBODY
                else f"{incident.fault_kind.value}Fault"
            )
            subject = (incident.pod or job.KIND) + (f" on {incident.node}" if incident.node else "")
            text = f"{subject}: {incident.cause}; muster {incident.action}"
            self.emit(job, reason, text, role=incident.role, pod=incident.pod, node=incident.node)
        if state.message not in ("", before.message) and state.history == before.history:
            self.emit(job, state.ending.value if state.ending else "PodsStuck", state.message)

    def emit(self, job: ManagedJob, reason: str, text: str, **fields: str) -> None:
        warning = reason not in _GOOD_NEWS
        logs.log_event(job, reason, text, warning=warning, **fields)
        self._events.emit(subject_of(job), reason, text, warning=warning)
