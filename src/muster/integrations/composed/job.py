"""A job that is made of pods, like `ComposableJob` in Kueue."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from typing import ClassVar, NamedTuple, Self

import msgspec
from msgspec.structs import replace

from muster import keys
from muster.api import limits
from muster.api.k8s.memo import per_version
from muster.api.k8s.meta import Json, Meta, Object, OwnerReference
from muster.api.k8s.pod import Pod, Template, TemplateMeta
from muster.api.kueue import constants as kueue
from muster.api.kueue import grants
from muster.api.kueue.workload import MAX_POD_SETS, PodSet, Workload
from muster.api.kueue.workload_status import read_outcome
from muster.api.podspec.pod_info import role_of
from muster.core import reasons
from muster.core.model.gang import PodControl
from muster.core.model.queues import ANY_DEFAULT
from muster.core.model.wait_reason import WaitReason
from muster.core.workload.info import Outcome
from muster.core.workload.observed import JobInfo, RunState
from muster.integrations.composed.headcount import Headcount, count_heads, is_staying
from muster.integrations.composed.key import JobKey
from muster.integrations.composed.roles import role_by_shape, template_of
from muster.integrations.interface import GenericJob

NOT_ADMITTED = "NotAdmitted"  # why a pod is stopped without an eviction
MOST_OWNERS = 4  # pods that own a Workload; more would only make it larger


class Parts(NamedTuple):
    """All that one job is composed from."""

    key: JobKey
    uid: str
    pods: tuple[Pod, ...]  # oldest first; empty if only its Workload is left
    parent: Object | None
    workload: Workload | None


class ComposedJob(GenericJob, kw_only=True):
    """Somebody else creates its pods, and each waits at a gate until the job is admitted.

    By default it has as many pods as exist, starts with one, and ends when they all have. A kind
    overrides `total`, `minimum`, `is_serving`, `admits_early` and `outcome`, none of which may
    raise, and reports what is wrong with it from `validate`. Its `API_VERSION`, `KIND` and `PLURAL`
    are what users know it by, such as its parent's.
    """

    POD_CONTROL = PodControl.COMPOSED
    COMPOSITION: ClassVar[str]  # tells it from the other composed kinds; it is stored
    WHY_EXCESS: ClassVar[str] = "its group has all its pods"

    key: JobKey = JobKey("", "", "")
    pods: tuple[Pod, ...] = ()
    parent: Object | None = None
    workload: Workload | None = None

    @classmethod
    def of(
        cls,
        parts: Parts,
        labels: Mapping[str, str] | None = None,
        annotations: Mapping[str, str] | None = None,
    ) -> Self | None:
        """It has the labels and annotations of its first pod, and these, such as its parent's."""
        key, uid, pods, parent, workload = parts
        if not (source := next(filter(is_staying, pods), pods[0] if pods else parent)):
            return None
        own, stored = source.metadata, (*pods, *filter(None, (parent,)))
        created = (each.metadata.creation_timestamp for each in (*pods[:1], workload) if each)
        meta = Meta(
            key.name,
            key.namespace,
            uid,
            str(max(int(each.metadata.resource_version or 0) for each in stored)),
            creation_timestamp=min(filter(None, created), default=own.creation_timestamp),
            labels={**own.labels, **labels} if labels else own.labels,
            annotations={**own.annotations, **annotations} if annotations else own.annotations,
        )
        job = cls(metadata=meta, key=key, pods=pods, parent=parent, workload=workload)
        if job.is_cancelled():
            meta.deletion_timestamp = own.deletion_timestamp
        return job

    def total(self) -> int | None:
        """How many pods it is charged for. None if that is as many as exist."""
        return None

    def minimum(self) -> int:
        """How many pods start together. The others get room when there is some."""
        return self.total() or 1

    def is_serving(self) -> bool:
        """Whether it never finishes, and a pod that has ended is to be replaced."""
        return False

    def admits_early(self) -> bool:
        """Whether it is admitted with one pod, and each is let through as it comes."""
        return False

    def outcome(self) -> Outcome | None:
        heads = self.headcount()
        is_done = heads.counts and heads.succeeded == heads.counts
        return Outcome.SUCCEEDED if is_done else None

    def validate(self) -> None:
        """Raises `BadField` if it cannot be admitted as it is written."""

    def is_cancelled(self) -> bool:
        """Whether its user has deleted it. It is called before the job's metadata says so."""
        return False

    def is_ready(self) -> bool:
        """A readiness probe does not count: no pod is deleted for being slow to serve."""
        phases = (pod.status.phase for pod in self.headcount().members)
        return sum(phase in ("Running", "Succeeded") for phase in phases) >= self.minimum()

    def excess_pods(self) -> list[Pod]:
        """Gated pods that are to be deleted, because it will never let them through."""
        return []

    def keeps_pods(self) -> bool:
        """Whether a pod that is let through gets a finalizer, as the record of how it ended."""
        return False

    def marks_for(self, pod: Pod, labels: dict[str, str]) -> Json:
        """The metadata that a pod gets as it is let through, by which it stays in this job."""
        marks: Json = {"labels": labels | {kueue.POD_SET: role_of(pod), kueue.MANAGED: "true"}}
        if self.keeps_pods():
            marks["finalizers"] = [*dict.fromkeys((*pod.metadata.finalizers, kueue.MANAGED))]
        return marks

    def pods_by_need(self) -> Sequence[Pod]:
        """Its pods, with those first that are to make up its minimum."""
        return self.pods

    def headcount(self) -> Headcount:
        return _headcount(self)

    def is_admitted(self) -> bool:
        return self.workload is not None and self.workload.is_admitted

    def is_adopted(self) -> bool:
        return self.workload is not None and keys.ADOPTED in self.workload.metadata.labels

    def has_independent_pods(self) -> bool:
        return True

    def queue_name(self) -> str:
        """An edit moves no job that is admitted, and leaves no gated pod without a queue."""
        stored = self.workload.spec.queue_name if self.workload else ""
        return stored if self.is_admitted() else self.named_queue() or stored or ANY_DEFAULT

    def named_queue(self) -> str:
        return self.queue_label() or grants.volcano_queue(self.metadata.annotations)

    def wait_reason(self) -> WaitReason | None:
        members, needed = self.headcount().members, self.minimum()
        present, can_begin = len(members), self.admits_early() and any(p.live for p in members)
        if self.is_admitted() or present >= needed or can_begin:
            return None
        return reasons.incomplete(present, needed, len(self.pods) - present)

    def pod_sets(self) -> tuple[PodSet, ...]:
        """While it is admitted, no role goes away, since the admission still names it."""
        self.validate()
        heads, stored = self.headcount(), self._stored_pod_sets()
        roles = [role for role in stored if heads.counts[role] or self.is_admitted()]
        roles += (role for role in heads.counts if role not in stored)
        limits.require_at_most(MAX_POD_SETS, len(roles), "it has", "shapes of pods")
        templates = self.templates()
        counts = ((role, heads.counts[role], heads.minimums[role]) for role in roles)
        return tuple(
            PodSet(templates[role], role, count, least if least < count else None)
            for role, count, least in counts
        )

    def templates(self) -> dict[str, Template]:
        """A pod that was let through has its node on it, so the Workload knows better."""
        stored, by_role = self._stored_pod_sets(), defaultdict[str, list[Pod]](list)
        for pod in self.pods:
            role, waits = role_of(pod), pod.spec.is_gated and not self.is_admitted()
            if waits or role not in stored:
                by_role[role].append(pod)
        known = {role: pod_set.template for role, pod_set in stored.items()}
        return known | {role: template_of(pods) for role, pods in by_role.items()}

    def progress(self) -> JobInfo:
        return _progress(self)

    def reference(self) -> OwnerReference:
        """A real object that stands for it, to own its kept logs and to have its Events."""
        return (self.parent or self.workload or self.pods[0]).reference()

    def workload_annotations(self) -> dict[str, str]:
        key = self.key
        return {keys.COMPOSED_OF: msgspec.json.encode([key.kind, key.name, key.parent]).decode()}

    def workload_owners(self) -> tuple[OwnerReference, ...]:
        """Its parent, or else some of its pods. Those change only when one of them is going."""
        if self.parent:
            return (self.parent.reference(),)
        present = self.workload.metadata.owner_references if self.workload else ()
        staying = {pod.metadata.uid: pod for pod in self.pods if not pod.metadata.deleting}
        if present and (not staying or all(owner.uid in staying for owner in present)):
            return present
        owners = (list(staying.values()) or self.pods)[:MOST_OWNERS]
        return tuple(pod.reference() for pod in owners)

    def ignored_fields(self) -> list[str]:
        ignored = [key for key in super().ignored_fields() if key not in kueue.UNDERSTOOD_ON_PODS]
        if self.metadata.annotations.get(kueue.QUEUE, "") not in ("", self.queue_label()):
            ignored.append(f"the annotation {kueue.QUEUE}")  # only the label names a queue
        return ignored

    def misplaced_topology(self, metas: Iterable[Meta | TemplateMeta]) -> set[str]:
        """Its own annotations are its pods', and its parent's."""
        above = self.parent.metadata.annotations if self.parent else ()
        return {*above, *(key for meta in metas for key in meta.labels)}

    def template_name(self, pod_set: PodSet) -> str:
        """Pods that differ only in their volume claims are roles of their own."""
        template = pod_set.template
        meta = Meta(annotations=template.metadata.annotations)
        return role_by_shape(Pod(replace(template.pod_spec(), volumes=None), metadata=meta))

    def why_no_slices(self) -> str:
        return "its pods have volume claims of their own; remove the slices, or share one claim"

    def _stored_pod_sets(self) -> dict[str, PodSet]:
        return {each.name: each for each in self.workload.spec.pod_sets} if self.workload else {}


@per_version
def _headcount(job: ComposedJob) -> Headcount:
    before = {role: each.count for role, each in job._stored_pod_sets().items()}
    most = limits.MOST_PODS_AT_ONCE + 1  # enough for the limit to be reported
    total, minimum = job.total(), min(job.minimum(), most)
    return count_heads(
        job.pods_by_need(), total and min(total, most), minimum, before, serving=job.is_serving()
    )


@per_version
def _progress(job: ComposedJob) -> JobInfo:
    """It has no switch but its admission, and pods that it never let through are not stopped."""
    heads, recorded = job.headcount(), job.workload and read_outcome(job.workload)
    roles = [*job._stored_pod_sets(), *heads.counts] if job.is_admitted() else heads.counts
    info = JobInfo(
        RunState.RUNNING if job.is_admitted() else RunState.SUSPENDED,
        {role: heads.counts[role] - heads.succeeded[role] for role in roles},
        job.is_ready(),
        recorded or job.outcome(),
        leaves_pods=True,
        starts_singly=job.admits_early(),
        irreplaceable=job.is_irreplaceable(),
        lacks_pods=heads.vacancies > 0,
    )
    words = f"{heads.succeeded.total()} of {heads.counts.total()} pods succeeded"
    return replace(info, ending=words) if info.outcome else info
