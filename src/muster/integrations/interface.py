"""The interface that every kind of job implements, like `GenericJob` in Kueue."""

import contextlib
from collections.abc import Iterable, Mapping
from typing import ClassVar, NamedTuple, Self

from msgspec.structs import replace

from muster import keys
from muster.api.errors import BadField
from muster.api.k8s.meta import Json, Meta, Object, OwnerReference
from muster.api.k8s.patch import Patch
from muster.api.k8s.pod import Pod, TemplateMeta
from muster.api.kueue import constants as kueue
from muster.api.kueue import grants
from muster.api.kueue.queue_names import VOLCANO
from muster.api.kueue.workload import PodSet
from muster.api.network_topology import NetworkTopology, read_network_topology
from muster.api.podspec.slips import slips_in
from muster.api.run_options import RunOptions, read_run_options
from muster.core.model.admission import Admission
from muster.core.model.gang import Counts, PodControl
from muster.core.model.ranks import RankLabel, Ranks
from muster.core.model.resources import Resources
from muster.core.model.wait_reason import WaitReason
from muster.core.workload.observed import JobInfo

# These change a job's pods, or how they are restarted.
_FOR_MANAGED_JOBS = (keys.RETRIES, keys.SIGNAL, keys.GRACE)


class Reference(NamedTuple):
    kind: type[Object]
    namespace: str  # empty for a kind that has none
    name: str

    def __str__(self) -> str:
        return f"{self.kind.KIND} {self.name}"


class Partitions(NamedTuple):
    """Each run of `size` ranks of a role has a network topology of its own."""

    size: int
    network_topology: NetworkTopology


class GenericJob(Object):
    """A job of any kind, as the controller sees it.

    A kind whose own controller creates its pods subclasses this, and implements `pod_sets`,
    `progress`, `start`, `stop`, `reset` and `fail`. A kind whose pods muster creates subclasses
    `ManagedJob`. The other methods have defaults. No method does I/O: those that change the job
    return a patch.
    """

    POD_CONTROL: ClassVar[PodControl] = PodControl.SUSPENDED
    # The finalizer that the kind's own controller puts on pods. A pod's failure counts against the
    # job only while the pod has it.
    TRACKING_FINALIZER: ClassVar[str] = ""
    # The path of the field in which a job of this kind names a Volcano Queue, if it has one.
    VOLCANO_QUEUE_FIELD: ClassVar[tuple[str, ...]] = ()

    @classmethod
    def is_stored(cls) -> bool:
        """Whether the API server has it as an object, to which muster can write."""
        return cls.POD_CONTROL is not PodControl.COMPOSED

    def pod_control(self) -> PodControl:
        """`GATED` for a job that `start` has given muster's scheduling gate."""
        return self.POD_CONTROL

    def has_independent_pods(self) -> bool:
        """Whether its other pods can go on while one is missing. It matters only behind a gate."""
        return False

    def create_refusal(self) -> str:
        """Why its own controller cannot create a pod, for a kind whose status says so."""
        return ""

    def vital_roles(self) -> frozenset[str]:
        """The roles without whose pods even independent ones cannot go on."""
        return frozenset()

    def is_elastic(self) -> bool:
        """Whether it may grow behind its gate. Any other such job starts again if it grows."""
        return False

    def asks_to_be_elastic(self) -> bool:
        return self.metadata.annotations.get(kueue.ELASTIC, "").lower() == "true"

    def queue_label(self) -> str:
        return self.metadata.labels.get(kueue.QUEUE, "")

    def queue_name(self) -> str:
        """The queue that the job names, by label or otherwise.

        Empty if muster does not queue it.
        """
        return self.queue_label()

    def prebuilt_workload(self) -> str:
        """The name of the Workload that somebody else makes for it, if it names one."""
        meta = self.metadata
        return meta.annotations.get(kueue.PREBUILT) or meta.labels.get(kueue.PREBUILT, "")

    def could_be_volcanos(self) -> bool:
        """Whether Volcano would schedule this job, in a cluster that still runs Volcano."""
        return self.queue_name().startswith(VOLCANO)

    def other_manager(self) -> str:
        """The other controller that the job says manages it. Empty if it is muster's to run."""
        return ""

    def unresolved(self) -> Reference | None:
        """The object that its pods are made from, for as long as it holds no snapshot of that.

        Until then `pod_sets` raises, and the job waits.
        """
        return None

    def resolved(self, source: Object) -> Self:
        """The job as it is with a snapshot of the object that `unresolved` names."""
        raise NotImplementedError

    def resolve(self, source: Object, now: float) -> Patch:
        """The patch that stores that snapshot."""
        raise NotImplementedError

    def priority_class(self) -> str:
        """The PriorityClass of the job as a whole, if it names one apart from its pods'."""
        return ""

    def preemptable(self) -> bool:
        """Whether other jobs of its own queue may preempt it."""
        return True

    def ignored_fields(self) -> list[str]:
        """Also lists the queueing labels and annotations that have no effect on this job."""
        metas: list[Meta | TemplateMeta] = [self.metadata]
        with contextlib.suppress(BadField):
            metas += (pod_set.template.metadata for pod_set in self.pod_sets())
        found = {key for meta in metas for key in (*meta.labels, *meta.annotations)}
        found -= {*kueue.TOPOLOGY_ANNOTATIONS} - self.misplaced_topology(metas)
        found -= {
            k for k in self.metadata.annotations if k.startswith(kueue.PROVISIONING_PARAMETER)
        }
        ignored = sorted(
            key + " unless it annotates a pod template" * (key in kueue.TOPOLOGY_ANNOTATIONS)
            for key in found - kueue.UNDERSTOOD
            if f"{kueue.GROUP}/" in key
        )
        for_the_job = {keys.WITHIN, keys.PREFER_WITHIN} - self.metadata.annotations.keys()
        ignored += (f"{key} unless it annotates the job" for key in sorted(for_the_job & found))
        if {grants.volcano_queue(meta.annotations) for meta in metas} - {"", self.queue_name()}:
            ignored.append(grants.VOLCANO_QUEUE_ANNOTATION)  # another field has named its queue
        is_rigid = self.POD_CONTROL is PodControl.SUSPENDED and not self.is_elastic()
        if is_rigid and self.asks_to_be_elastic():
            ignored.append(kueue.ELASTIC)
        if self.POD_CONTROL is not PodControl.MANAGED:
            ignored += (key for key in _FOR_MANAGED_JOBS if key in self.metadata.annotations)
        return [*super().ignored_fields(), *ignored]

    def misplaced_topology(self, metas: Iterable[Meta | TemplateMeta]) -> set[str]:
        """The keys among which a topology annotation has no effect. It belongs on a template."""
        return {*self.metadata.annotations, *(key for meta in metas for key in meta.labels)}

    def run_options(self) -> RunOptions:
        """The defaults if they are malformed, since a bad edit must not end a job that runs."""
        try:
            return read_run_options(self.metadata.annotations)
        except BadField:
            return RunOptions()

    def check_run_options(self) -> None:
        """Raises `BadField`."""
        options = read_run_options(self.metadata.annotations)
        is_managed = self.POD_CONTROL is PodControl.MANAGED
        if kueue.TIME_LIMIT in self.metadata.labels or (is_managed and self.stated_time()):
            return
        if options.requeues or (options.signal and is_managed):
            key = keys.REQUEUE_ON_TIMEOUT if options.requeues else keys.SIGNAL
            raise BadField(
                f"the annotation {key} needs a time limit that muster keeps; add the label"
                f" {kueue.TIME_LIMIT}"
            )

    def doubts(self) -> list[str]:
        """What it asks for that is valid, and can hardly be meant."""
        with contextlib.suppress(BadField):
            return [text for each in self.pod_sets() for text in slips_in(each.template).doubts]
        return []

    def stated_time(self) -> float | None:
        """The most seconds that it runs, if its spec says. May raise `BadField`."""
        return None

    def paused(self) -> bool:
        """Whether its spec says that it must not run for now. That has the effect of a hold."""
        return False

    def nodes_to_avoid(self, now: float) -> frozenset[str]:
        """The nodes on which its pods have recently failed."""
        return frozenset()

    def count_limits(self) -> Counts | None:
        """The most pods of each role that it can have for now, if more have been refused."""
        return None

    def ranks(self, role: str) -> Ranks | None:
        """Only if muster creates the role's pods, and all of them may run at once."""
        return None

    def wait_reason(self) -> WaitReason | None:
        """Why it stays out of line for now, though there is nothing wrong with it."""
        return None

    def explained(self, reason: WaitReason) -> WaitReason:
        """The scheduler's reason, with any remedy that only this kind of job has."""
        return reason

    def is_irreplaceable(self) -> bool:
        """Whether it ends if a pod is deleted. Such a pod is not pinned, lest it be misplaced."""
        return False

    def workload_name(self) -> str:
        return kueue.workload_name(self)

    def workload_annotations(self) -> dict[str, str]:
        """Those that its Workload gets, beyond what every job's has."""
        return {}

    def workload_owners(self) -> tuple[OwnerReference, ...]:
        """It does not block the job's deletion, which must work while muster is down."""
        return (replace(self.reference(), controller=True),)

    def min_resources(self) -> Resources:
        """The quota that it needs from the start, for pods to come. May raise `BadField`."""
        return Resources()

    def own_claims(self) -> dict[str, Json]:
        """The specs of the volume claims that are created for it once it is admitted, by name."""
        return {}

    def pod_sets(self) -> tuple[PodSet, ...]:
        """The pods that it needs, without any change made by `start`. May raise `BadField`."""
        raise NotImplementedError

    def network_topology(self, pod_sets: Iterable[PodSet]) -> NetworkTopology | None:
        """What it asks of Volcano's HyperNodes for all its pods. May raise `BadField`."""
        of_pods = (read_network_topology(each.template.metadata) for each in pod_sets)
        asked = list(filter(None, (read_network_topology(self.metadata), *of_pods)))
        if any(each != asked[0] for each in asked):
            raise BadField("its volcano.sh/network-topology annotations differ; make them alike")
        return next(iter(asked), None)

    def partitions(self) -> Mapping[str, Partitions]:
        """By role."""
        return {}

    def subgroups(self) -> Mapping[str, str | None]:
        """If its pods go in slices by their labels, and not by rank: the subgroup of each, by name.

        They are let through in this order. None is for a pod whose subgroup is not complete.
        """
        return {}

    def rank_labels(self, role: str) -> tuple[RankLabel, ...]:
        """The labels in which the pods of a role differ. May raise `BadField`."""
        return ()

    def template_name(self, pod_set: PodSet) -> str:
        """The same for pod sets that its user wrote as one. They share a domain of a topology."""
        return pod_set.name

    def why_no_slices(self) -> str:
        """Why slices cannot be kept across such pod sets, with the remedy. Empty if they can."""
        return ""

    def exclusive_level(self, role: str) -> str:
        """The node label by which its own controller has a role's pods follow their leader."""
        return ""

    def sample_pod(self, pod_set: PodSet) -> Json:
        """The `metadata` and `spec` of one pod of this pod set, for a dry run."""
        return pod_set.template.as_pod()

    def progress(self) -> JobInfo:
        """Whether it is running, ready or finished, and how many pods it still needs."""
        raise NotImplementedError

    def start(
        self, admission: Admission, labels: dict[str, str], attempt: int, now: float
    ) -> Patch:
        """The patch that lets it run where it was admitted, with these labels on its pods.

        `attempt` is the number of the attempt that this begins.
        """
        raise NotImplementedError

    def stop(self, now: float) -> Patch:
        """The patch that makes it remove its pods, as for an eviction."""
        raise NotImplementedError

    def reset(self) -> Patch:
        """The next patch towards undoing `start`, for a job that has stopped."""
        raise NotImplementedError

    def fail(self, message: str, now: float) -> Patch:
        """The patch that ends a job which has never started, because a dependency has failed."""
        raise NotImplementedError

    @classmethod
    def suspension(cls) -> Json:
        """The merge patch that keeps a new job from creating pods. Empty if it needs none."""
        return {"spec": cls().stop(now=0).body["spec"]}

    def as_submitted(self, stored: Json) -> Json:
        """Its whole object, less what the cluster has added for this job alone.

        That is for running it again. Raises `BadField` if it cannot be.
        """
        return stored

    def disrupted_pods(self, pods: Iterable[Pod]) -> list[Pod]:
        """The pods to take `TRACKING_FINALIZER` off, so that a machine's fault uses no retry."""
        return []

    def stray_pods(self, pods: Iterable[Pod]) -> list[Pod]:
        """The live pods that muster created for it, before another's CRD replaced muster's."""
        return []

    def pod_selector(self) -> str:
        """A label selector for its pods."""
        return f"{keys.JOB_UID}={self.metadata.uid}"

    def rank_of(self, pod: Pod) -> str:
        """What tells this pod from the job's others, such as `3` or `worker-3`. May be empty."""
        return ""


def as_rank(index: str) -> str:
    """Empty unless it is a number. A user can write anything, and a rank goes into the Workload."""
    return index if index.isdecimal() and len(index) <= len(str(kueue.INT32_MAX)) else ""
