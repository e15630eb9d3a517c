"""The one interface to which every kind of job is reduced."""

from typing import ClassVar

from msgspec import Struct

from muster.api.k8s.meta import Object
from muster.api.k8s.patch import Patch
from muster.api.k8s.pod import JOB_UID, Pod
from muster.api.kueue import constants as kueue
from muster.api.kueue.workload import PodSet
from muster.core.model.admission import Admission, Eviction
from muster.core.model.gang import Counts
from muster.core.workload.info import Outcome
from muster.core.workload.observed import RunState

# On a job, for as long as the API server refuses what muster must write for it: why.
REFUSED = "muster/refused"


class Progress(Struct, frozen=True):
    run_state: RunState
    needs: Counts
    ready: bool
    outcome: Outcome | None = None
    ending: str = ""  # how it ended, in words
    provisional: bool = False  # its pods have ended, and somebody else has yet to say how
    eviction_request: Eviction | None = None
    creating_since: float | None = None
    leaves_pods: bool = False


class GenericJob(Object):
    """A kind of job implements these, and is listed in `kinds.JOB_KINDS`."""

    MAKES_PODS: ClassVar[bool] = False  # muster makes them, and so can move and resize the job

    def queue_name(self) -> str:
        """Empty if it is in no queue."""
        return self.metadata.labels.get(kueue.QUEUE, "")

    def other_manager(self) -> str:
        """The controller that it is left to, if it names one."""
        return ""

    def priority_class(self) -> str:
        """The PriorityClass of the job as a whole, if it names one apart from its pods'."""
        return ""

    def preemptable(self) -> bool:
        """By the other jobs of its queue."""
        return True

    def fields_without_effect(self) -> list[str]:
        """What it sets to no effect, beyond the fields that its model lacks."""
        return []

    def stated_time(self) -> float | None:
        """For how many seconds its own spec says that it runs at most. May raise `BadField`."""
        return None

    def paused(self) -> bool:
        """Whether its own spec says that it is not to run for now."""
        return False

    def nodes_to_avoid(self, now: float) -> frozenset[str]:
        """The nodes that have lately failed it."""
        return frozenset()

    def count_limits(self) -> Counts | None:
        """The most pods that it can get for now, if more have been refused."""
        return None

    def pod_sets(self) -> tuple[PodSet, ...]:
        """What it asks for, as its user wrote it. May raise `BadField`."""
        raise NotImplementedError

    def progress(self) -> Progress:
        raise NotImplementedError

    def start(self, admission: Admission, labels: dict[str, str], now: float) -> Patch:
        """Let it run where it was admitted, with these labels on its pods."""
        raise NotImplementedError

    def stop(self, now: float) -> Patch:
        raise NotImplementedError

    def reset(self) -> Patch:
        """The next write towards undoing `start`."""
        raise NotImplementedError

    def pod_selector(self) -> str:
        """A label selector for its pods."""
        return f"{JOB_UID}={self.metadata.uid}"

    def rank_of(self, pod: Pod) -> str:
        """What tells this pod from its peers, such as `3` or `worker-3`. Empty if nothing does."""
        return ""
