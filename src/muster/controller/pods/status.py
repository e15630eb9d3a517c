"""Storing a managed job's state, with an Event for each new incident and for its ending."""

from muster.controller import logs
from muster.controller.pods.observe import ObservedJob
from muster.controller.state.informers import subject_of
from muster.controller.state.manager import Manager
from muster.core.lifecycle.state import FaultKind, JobState
from muster.integrations.managed.job import ManagedJob

_NORMAL_REASONS = ("Policy", "Completed")


class StatusWriter:
    def __init__(self, manager: Manager) -> None:
        self._writer = manager.writer
        self._events = manager.events
        self._recorder = manager.workloads.recorder

    async def store(self, observed: ObservedJob, state: JobState) -> None:
        job, before = observed.job, observed.stored
        await self._writer.patch(job, job.with_state(state, observed.now))
        self._recorder.count_restarts(before, state)
        for incident in (new for new in state.history if new.at == observed.now):
            kind = incident.fault_kind
            reason = "Policy" if kind is FaultKind.NOBODY else f"{kind.value}Fault"
            subject = (incident.pod or job.KIND) + (f" on {incident.node}" if incident.node else "")
            text = f"{subject}: {incident.cause}; muster {incident.action}"
            self.emit(job, reason, text, role=incident.role, pod=incident.pod, node=incident.node)
        if state.message not in ("", before.message) and state.history == before.history:
            self.emit(job, state.ending.value if state.ending else "PodsStuck", state.message)

    def emit(self, job: ManagedJob, reason: str, text: str, **fields: str) -> None:
        warning = reason not in _NORMAL_REASONS
        logs.log_event(job, reason, text, warning=warning, **fields)
        self._events.emit(subject_of(job), reason, text, warning=warning)
