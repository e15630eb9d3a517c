"""A job's history, as far as its status, its Workload and its pods still show it."""

from collections.abc import Collection, Iterator
from enum import StrEnum

from msgspec import Struct

from muster.api.k8s.conditions import Condition, find_condition
from muster.api.k8s.meta import seconds
from muster.api.k8s.pod import Pod
from muster.api.kueue.queue_names import queue_title
from muster.api.kueue.workload import Workload
from muster.core.lifecycle.state import FaultKind, Incident
from muster.integrations.interface import GenericJob
from muster.integrations.managed.job import ManagedJob
from muster.view import pods as pod_view
from muster.view.jobs import JobView, State

MOST_EVENTS = 50


class EventKind(StrEnum):
    SUBMITTED = "Submitted"
    ADMITTED = "Admitted"
    STOPPED = "Stopped"
    FAULT = "Machine fault"
    FAILURE = "Failure"
    INCIDENT = "Incident"
    SUCCEEDED = "Succeeded"
    FAILED = "Failed"


_BY_FAULT_KIND = {FaultKind.MACHINE: EventKind.FAULT, FaultKind.NOBODY: EventKind.INCIDENT}


class Event(Struct, frozen=True):
    at: float | None  # None if the cluster no longer says when
    turn: EventKind
    text: str = ""


class Attempts(Struct, frozen=True):
    count: int  # how often it has been started
    events: list[Event]  # oldest first


def view_attempts(
    job: GenericJob, workload: Workload | None, pods: Collection[Pod], view: JobView
) -> Attempts:
    status = workload.status if workload else None
    admission = status.admission if status else None
    events = [*(_incidents(job) if isinstance(job, ManagedJob) else _failures(job, pods))]
    if admission and view.admitted_at:
        queue = queue_title(admission.cluster_queue)
        events.insert(0, Event(seconds(view.admitted_at), EventKind.ADMITTED, f"by {queue}"))
    if status and (last := find_condition(status.conditions, "Evicted")):
        # Once it is admitted again, the condition's time is that of the admission.
        at = seconds(last.last_transition_time) if last.holds else None
        events.insert(0, Event(at, EventKind.STOPPED, eviction_text(last)))
    events.sort(key=lambda event: event.at or seconds(view.admitted_at))
    events = [Event(seconds(view.created_at), EventKind.SUBMITTED), *events[-MOST_EVENTS:]]
    if view.ended:
        ending = EventKind.SUCCEEDED if view.state is State.SUCCEEDED else EventKind.FAILED
        events.append(Event(seconds(view.finished_at) or None, ending, view.reason or ""))
    count = job.state().attempt if isinstance(job, ManagedJob) else _starts(workload)
    return Attempts(count, events)


def eviction_text(evicted: Condition) -> str:
    return (evicted.message or evicted.reason).removeprefix("Previously: ")


def incident_text(incident: Incident) -> str:
    where = " on ".join(filter(None, (incident.pod, incident.node)))
    what = ": ".join(filter(None, (where, incident.cause)))
    return f"{what}; {incident.action}"


def _starts(workload: Workload | None) -> int:
    if workload is None:
        return 0
    status = workload.status
    stats = status.scheduling_stats
    stops = sum(each.count for each in stats.evictions) if stats else 0
    evicted = find_condition(status.conditions, "Evicted")
    return stops + (status.admission is not None and not (evicted and evicted.holds))


def _incidents(job: ManagedJob) -> Iterator[Event]:
    for each in job.state().history:
        yield Event(
            each.at, _BY_FAULT_KIND.get(each.fault_kind, EventKind.FAILURE), incident_text(each)
        )


def _failures(job: GenericJob, pods: Collection[Pod]) -> Iterator[Event]:
    for pod in pods:
        if failure := pod_view.failure(job, pod):
            yield Event(seconds(failure.at) or None, EventKind.FAILURE, failure.reason)
