"""What is said of each step, in the log and in Events. An ordinary job costs one Event."""

from muster.controller import journal
from muster.controller.world import subject_of
from muster.core import steps
from muster.core.gang import PREEMPTIONS
from muster.core.reasons import Wait, title
from muster.core.record import Outcome, Owner, Record
from muster.formats.jobs import JobObject
from muster.formats.kueue import entry, names
from muster.formats.kueue.evictions import evicted_reason
from muster.formats.kueue.status import eviction_message
from muster.formats.kueue.workload import Workload
from muster.formats.unknown import warning
from muster.kube.events import Events


def announce(
    events: Events,
    step: steps.Step,
    job: JobObject | None,
    workload: Workload | None,
    record: Record | None,
) -> None:
    def say(on: JobObject | Workload | None, reason: str, text: str, warn: bool = False) -> None:
        if on:
            events.emit(subject_of(on), reason, text, warning=warn)
            journal.note(job or on, reason, text, warning=warn)

    match step:
        case steps.Enqueue() if job and (ignored := entry.ignored_fields(job)):
            say(job, "FieldsIgnored", warning(ignored), warn=True)
        case steps.Admit(admission) if job is None:
            say(workload, "Admitted", f"Admitted by {title(admission.queue)}")
        case steps.Start(admission):
            say(job, "Started", f"Admitted by {title(admission.queue)}")
        case steps.Stop():
            why = record.evicted.value if record and record.evicted else "it is not admitted"
            say(job, "Stopped", f"Suspended because {why}")
        case steps.Evict(eviction) if workload:
            reason = evicted_reason(eviction.cause)
            reason = reason if eviction.cause in PREEMPTIONS else f"EvictedDueTo{reason}"
            say(workload, reason, eviction_message(eviction, workload.metadata.namespace))
        case steps.Explain(reason) if reason.wait is Wait.ORPHANED:
            say(workload, "Orphaned", reason.text, warn=True)
        case steps.Explain(reason):
            say(job or workload, "Pending", reason.text, warn=reason.wait.hopeless)
        case steps.Finish(Outcome.ABANDONED) if record and record.owner is Owner.ORPHANED:
            say(workload, "OwnerNotFound", "Its job and its pods are gone, so it is being removed")
        case steps.Remove() if job and not job.queue_name():
            say(job, "Dequeued", f"It has no label {names.QUEUE} any more, so muster leaves it be")
