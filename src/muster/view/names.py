"""What people call kinds of job, and queues."""

from muster.api.k8s.meta import Object
from muster.api.kueue.constants import DEFAULT_QUEUE
from muster.api.kueue.queue_names import VOLCANO
from muster.api.kueue.workload import Workload
from muster.core.model.queues import ANY_DEFAULT
from muster.integrations.batch import job as batch
from muster.integrations.interface import GenericJob


def kind_word(kind: type[Object]) -> str:
    """The kind's name in commands. As in kubectl, `job` means Kubernetes' own Job."""
    is_namesake = kind.KIND == batch.Job.KIND and kind is not batch.Job
    return kind.SHORT_NAMES[0] if is_namesake else kind.KIND.lower()


def handle(kind: type[GenericJob], name: str) -> str:
    return name if kind is batch.Job else f"{kind_word(kind)}/{name}"


def array_handle(name: str) -> str:
    return f"array/{name}"


def queue_label(queue: str, workload: Workload | None = None) -> str:
    """A Volcano Queue keeps its prefix, since a LocalQueue may have the same name."""
    if queue != ANY_DEFAULT:
        return queue
    admission = workload and workload.status.admission
    by_volcano = admission and admission.cluster_queue.startswith(VOLCANO)
    return VOLCANO + DEFAULT_QUEUE if by_volcano else DEFAULT_QUEUE


def with_letter_first(name: str) -> str:
    """What `--name 7b-sft` calls a job, since a Service's name cannot begin with a digit."""
    return f"job-{name}" if name[:1].isdigit() else name
