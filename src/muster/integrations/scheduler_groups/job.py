"""A job that is the pods of a PodGroup: it starts with its minimum, and then grows and shrinks."""

from typing import ClassVar, Self

from msgspec.structs import replace

from muster import keys
from muster.api import limits
from muster.api.errors import BadField
from muster.api.k8s.conditions import true_condition
from muster.api.k8s.meta import OwnerReference
from muster.api.k8s.pod import Pod
from muster.api.k8s.quantity import Quantity, parse_all
from muster.api.kueue import constants as kueue
from muster.core import reasons
from muster.core.model.resources import PODS, Resources
from muster.core.model.wait_reason import WaitReason
from muster.core.workload.info import Outcome
from muster.integrations.composed.headcount import is_staying
from muster.integrations.composed.job import ComposedJob, Parts
from muster.integrations.composed.key import JobKey

# Volcano also checks `minResources` against ResourceQuotas, so it may have their names too.
_NOT_REQUESTS = ("limits.", "count/")
_READ_LABELS = (kueue.QUEUE, kueue.PRIORITY_CLASS, kueue.TIME_LIMIT)


class GroupJob(ComposedJob, kw_only=True):
    """A kind implements `min_member` and `stated_resources`."""

    KIND = "PodGroup"
    PLURAL = "podgroups"
    REFERENCE: ClassVar[str]  # the label or annotation by which a pod names its PodGroup

    @classmethod
    def mark(cls, name: str) -> dict[str, str]:
        """The annotation that makes a pod a member. Its own reference may be meant for another."""
        return {keys.POD_GROUP: f"{cls.COMPOSITION}/{name[:253]}"}

    @classmethod
    def key_of(cls, pod: Pod) -> JobKey | None:
        kind, _, name = pod.metadata.annotations.get(keys.POD_GROUP, "").partition("/")
        is_member = kind == cls.COMPOSITION and name
        return JobKey(kind, pod.metadata.namespace, name, name) if is_member else None

    @classmethod
    def compose(cls, parts: Parts) -> Self | None:
        """It ends with its last pod, unless it was evicted: then it keeps its place in line."""
        conditions = parts.workload.status.conditions if parts.workload else ()
        if not (parts.pods or true_condition(conditions, "Evicted")):
            return None
        labels = parts.parent.metadata.labels if parts.parent else {}
        return cls.of(parts, {key: labels[key] for key in _READ_LABELS if key in labels})

    def min_member(self) -> int | None:
        """None if its PodGroup does not exist."""
        raise NotImplementedError

    def stated_resources(self) -> dict[str, Quantity]:
        raise NotImplementedError

    def minimum(self) -> int:
        """A minimum that rises while it runs counts from its next admission, and stops nothing."""
        wanted = max(self.min_member() or 0, 1)
        if not (self.workload and self.is_admitted()):
            return wanted
        pod_sets = self.workload.spec.pod_sets
        return min(wanted, sum(s.count if s.min_count is None else s.min_count for s in pod_sets))

    def min_resources(self) -> Resources:
        amounts = parse_all(self.stated_resources(), "its PodGroup's spec.minResources")
        return Resources(
            {
                name.removeprefix("requests."): amount
                for name, amount in amounts.items()
                if amount and name != PODS and not name.startswith(_NOT_REQUESTS)
            }
        )

    def validate(self) -> None:
        if self.parent and self.parent.unreadable:
            raise BadField(f"its PodGroup is malformed: {self.parent.unreadable}; correct it")
        limits.require_at_most(
            limits.MOST_RESOURCES, len(self.stated_resources()), "its PodGroup has", "minResources"
        )

    def wait_reason(self) -> WaitReason | None:
        if self.min_member() is None and not self.is_admitted():
            return reasons.no_pod_group(self.key.parent, self.REFERENCE)
        return super().wait_reason()

    def outcome(self) -> Outcome | None:
        if any(pod.live for pod in self.pods):
            return None
        has_failed = any(
            pod.status.phase == "Failed" and not (pod.was_disrupted or pod.metadata.deleting)
            for pod in self.pods
        )
        return super().outcome() or (Outcome.FAILED if has_failed else None)

    def is_cancelled(self) -> bool:
        deleted = [pod.metadata.deleting and not pod.was_disrupted for pod in self.pods]
        return bool(deleted) and all(deleted)

    def workload_owners(self) -> tuple[OwnerReference, ...]:
        """A pod owns it too, so that deleting the PodGroup stops no pod, as in Volcano.

        With no PodGroup the pod's controller stands in, since that pod may go while muster is down.
        """
        if not (pod := next(filter(is_staying, self.pods), None)):
            stored = self.workload.metadata.owner_references if self.workload else ()
            return stored or super().workload_owners()
        above = self.parent.reference() if self.parent else pod.metadata.controller
        return (pod.reference(), replace(above, controller=False)) if above else (pod.reference(),)

    def fields_without_effect(self) -> list[str]:
        fields = self.parent.ignored_fields() if self.parent else []
        return [f"its PodGroup's {name}" for name in fields]
