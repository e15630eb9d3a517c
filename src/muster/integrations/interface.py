"""The one interface to which every kind of job is reduced."""

import contextlib
from collections.abc import Iterable
from typing import ClassVar

from muster import keys
from muster.api.errors import BadField
from muster.api.k8s.meta import Json, Meta, Object
from muster.api.k8s.patch import Patch
from muster.api.k8s.pod import Pod, TemplateMeta
from muster.api.kueue import constants as kueue
from muster.api.kueue import grants
from muster.api.kueue.queue_names import VOLCANO
from muster.api.kueue.workload import PodSet
from muster.core.model.admission import Admission
from muster.core.model.gang import Counts, PodControl
from muster.core.workload.observed import JobInfo


class GenericJob(Object):
    """A kind of job implements these, and its `Integration` lists it."""

    POD_CONTROL: ClassVar[PodControl] = PodControl.SUSPENDED
    # Its own controller's finalizer, without which a pod's failure does not count against it.
    TRACKING_FINALIZER: ClassVar[str] = ""
    # The path to the field in which it names a Volcano Queue, if it has one.
    VOLCANO_QUEUE_FIELD: ClassVar[tuple[str, ...]] = ()

    def queue_label(self) -> str:
        return self.metadata.labels.get(kueue.QUEUE, "")

    def queue_name(self) -> str:
        """Empty if it is in no queue."""
        return self.queue_label()

    def could_be_volcanos(self) -> bool:
        """Whether it is Volcano's to schedule, in a cluster that still runs Volcano."""
        return self.queue_name().startswith(VOLCANO)

    def other_manager(self) -> str:
        """The controller that it is left to, if it names one."""
        return ""

    def priority_class(self) -> str:
        """The PriorityClass of the job as a whole, if it names one apart from its pods'."""
        return ""

    def preemptable(self) -> bool:
        """By the other jobs of its queue."""
        return True

    def ignored_fields(self) -> list[str]:
        """With the labels and annotations about queues that have no effect on this job."""
        metas: list[Meta | TemplateMeta] = [self.metadata]
        with contextlib.suppress(BadField):
            metas += (pod_set.template.metadata for pod_set in self.pod_sets())
        found = {key for meta in metas for key in (*meta.labels, *meta.annotations)}
        ignored = sorted(key for key in found - kueue.UNDERSTOOD if f"{kueue.GROUP}/" in key)
        if {grants.volcano_queue(meta.annotations) for meta in metas} - {"", self.queue_name()}:
            ignored.append(grants.VOLCANO_QUEUE_ANNOTATION)  # another field has named its queue
        return [*super().ignored_fields(), *ignored]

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

    def progress(self) -> JobInfo:
        raise NotImplementedError

    def start(self, admission: Admission, labels: dict[str, str], now: float) -> Patch:
        """Let it run where it was admitted, with these labels on its pods."""
        raise NotImplementedError

    def stop(self, now: float) -> Patch:
        raise NotImplementedError

    def reset(self) -> Patch:
        """The next write towards undoing `start`."""
        raise NotImplementedError

    @classmethod
    def suspension(cls) -> Json:
        """The merge patch that keeps a new job from creating pods. Empty if it needs none."""
        return {"spec": cls().stop(now=0).body["spec"]}

    def disrupted_pods(self, pods: Iterable[Pod]) -> list[Pod]:
        """Those to take `TRACKING_FINALIZER` off, so that a machine's fault costs it no retry."""
        return []

    def pod_selector(self) -> str:
        """A label selector for its pods."""
        return f"{keys.JOB_UID}={self.metadata.uid}"

    def rank_of(self, pod: Pod) -> str:
        """What tells this pod from its peers, such as `3` or `worker-3`. Empty if nothing does."""
        return ""
