"""Admission checks: what a queue requires, and what each has answered about a job."""

from collections.abc import Mapping
from enum import Enum

from msgspec import Struct

from muster import defaults
from muster.core.model.constraints import Labels, Toleration

# On a pod. The cluster autoscaler adds no node for it, since its ProvisioningRequest does that.
CONSUMES = "autoscaling.x-k8s.io/consume-provisioning-request"


class Check(Struct, frozen=True):
    """One of a queue's admission checks."""

    name: str
    controller: str = ""
    timeout: float = defaults.CHECK_TIMEOUT  # seconds for which a job keeps its quota unanswered
    flavors: frozenset[str] = frozenset()  # it applies to jobs on these; with none, to every job
    elsewhere: bool = False  # its `Ready` means that the job runs in another cluster
    covers_growth: bool = True  # False if it only buys nodes, as further pods take free ones


class CheckState(Enum):
    PENDING = "Pending"
    READY = "Ready"
    RETRY = "Retry"
    REJECTED = "Rejected"


class Answer(Struct, frozen=True):
    check: str
    state: CheckState = CheckState.PENDING
    since: float = 0.0
    message: str = ""
    retry_after: int | None = None  # seconds from `since`


class PodUpdate(Struct, frozen=True):
    """What the checks add to the pods of one role."""

    labels: Labels = {}
    annotations: Labels = {}
    node_labels: Labels = {}
    tolerations: tuple[Toleration, ...] = ()

    @property
    def brings_nodes(self) -> bool:
        """Whether an autoscaler has promised room for these pods. It may not exist yet."""
        return CONSUMES in self.annotations


class Answers(Struct, frozen=True):
    """All that the checks have said about one job."""

    each: tuple[Answer, ...] = ()
    updates: Mapping[str, PodUpdate] = {}  # by role, from the checks that are ready
    conflict: str = ""  # why those cannot be applied
    timeouts: int = 0  # how often the job has had to give its quota back at a deadline
    counts: Mapping[str, int] = {}  # once it is admitted: the pods that they were last asked about

    def that_are(self, *states: CheckState) -> list[Answer]:
        return [answer for answer in self.each if answer.state in states]

    @property
    def all_ready(self) -> bool:
        return all(answer.state is CheckState.READY for answer in self.each) and not self.conflict

    @property
    def any_against(self) -> bool:
        return bool(self.each and self.that_are(CheckState.RETRY, CheckState.REJECTED))
